{{- include "modelkeel.defaults" . -}}
{{- /* CEL for a path with one slash before and after each name, so that startsWith compares whole names. */ -}}
{{- define "modelkeel.cel.folder" -}}
('/' + ({{ . }}).split('/').filter(n, n != '' && n != '.').map(n, n + '/').join(''))
{{- end -}}
{{- /* CEL that is true if a folder lies on the mount m: below m, and below no mount inside m. */ -}}
{{- define "modelkeel.cel.holds" -}}
({{ . }}.startsWith(m.folder) && !variables.mounts.exists(inner, {{ . }}.startsWith(inner.folder) && size(inner.folder) > size(m.folder)))
{{- end -}}
# In a namespace labelled modelkeel.dev/verification=required, a ModelServer must have its models checked
# in full, against the platform team's signers. With the value strict, its server must also be unable to read
# unlisted files beside them. The controller holds rollbacks to the same rules. The policy stays for as long as the CRDs do.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: verification.modelkeel.dev
  {{- include "modelkeel.keptMetadata" . | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchExpressions:
        - {key: modelkeel.dev/verification, operator: In, values: [required, strict]}
    resourceRules:
      - apiGroups: [modelkeel.dev]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [modelservers]
  matchConditions:
    # A server from before the label can still be annotated and deleted.
    - name: changes-the-spec
      expression: request.operation == 'CREATE' || object.spec != oldObject.spec
  variables:
    - name: models
      expression: "has(object.spec.models) ? object.spec.models : []"
    - name: checks
      expression: object.spec.continuousValidation
    # All at once, since the API server would tell only of the first rule that fails.
    - name: faults
      expression: >-
        (size(variables.models) > 0 ? [] : ['spec.models must list a model']) +
        (variables.models.all(m, has(m.signer)) ? [] : ['no model may be unsigned']) +
        (variables.models.all(m, !has(m.signer) || has(m.signer.name)) ? [] : ['each signer must be a name from the trust.signers of the chart']) +
        (variables.models.all(m, !has(m.ignorePaths) || size(m.ignorePaths) == 0) ? [] : ['ignorePaths must be empty']) +
        (variables.models.all(m, !m.ignoreUnsignedFiles) ? [] : ['ignoreUnsignedFiles must be false']) +
        (variables.checks.enabled ? [] : ['continuousValidation.enabled must be true']) +
        (variables.checks.watch ? [] : ['continuousValidation.watch must be true']) +
        (variables.checks.recovery == 'Replace' ? [] : ['continuousValidation.recovery must be Replace']) +
        (variables.checks.failureThreshold == 1 ? [] : ['continuousValidation.failureThreshold must be 1']) +
        (duration(variables.checks.?interval.orValue('5m')) <= duration('24h') ? [] : ['continuousValidation.interval must be at most 24h'])

    - name: containers
      expression: object.spec.template.spec.containers
    - name: server
      expression: "variables.containers.filter(c, c.name == object.spec.?container.orValue('') || object.spec.?container.orValue('') == '')"
    - name: volumes
      expression: object.spec.template.spec.?volumes.orValue([])
    # What each volume shows, as a folder. Two volumes share files if one's storage contains the other's.
    - name: storages
      expression: >-
        variables.volumes.map(v, {'volume': string(v.name), 'storage': string(
          has(v.persistentVolumeClaim) ? '/claim/' + v.persistentVolumeClaim.claimName + '/' :
          has(v.hostPath) ? '/host' + {{ include "modelkeel.cel.folder" "v.hostPath.path" }} :
          has(v.nfs) ? '/nfs/' + v.nfs.server + {{ include "modelkeel.cel.folder" "v.nfs.path" }} :
          '/volume/' + v.name + '/')})
    # The server's mounts.
    - name: mounts
      expression: >-
        (size(variables.server) == 0 ? [] : variables.server[0].?volumeMounts.orValue([])).map(m, {
          'path': string(m.mountPath),
          'folder': {{ include "modelkeel.cel.folder" "m.mountPath" }},
          'volume': string(m.name),
          'storage': string((variables.storages.filter(s, s.volume == m.name).map(s, string(s.storage)) + [string('/volume/' + m.name + '/')])[0]),
          'readOnly': string(m.?readOnly.orValue(false))
        })
    - name: modelFolders
      expression: >-
        variables.models.map(m, {{ include "modelkeel.cel.folder" "m.path" }})
    - name: signatureFolders
      expression: >-
        variables.models.map(m, {{ include "modelkeel.cel.folder" "m.signature.startsWith('/') ? m.signature : m.path + '/' + m.signature" }})
    - name: modelMounts
      expression: >-
        variables.mounts.filter(m, variables.modelFolders.exists(f, m.folder.startsWith(f) || {{ include "modelkeel.cel.holds" "f" }}))
    # A cache holds models too, though the template does not mount it.
    - name: modelStorages
      expression: >-
        variables.modelMounts.map(m, string(m.storage)) +
        variables.storages.filter(s, variables.models.exists(m, m.?source.?cache.?volume.orValue('') == s.volume)).map(s, string(s.storage))
    - name: mountsOfModelVolumes
      expression: variables.mounts.filter(m, variables.modelStorages.exists(s, s.startsWith(m.storage) || m.storage.startsWith(s)))
    - name: signatureMounts
      expression: >-
        variables.mounts.filter(m, variables.signatureFolders.exists(f, f.contains('/../') || {{ include "modelkeel.cel.holds" "f" }}))
    - name: strictFaults
      expression: >-
        (variables.modelFolders.exists(f, f.contains('/../')) || variables.mounts.exists(m, m.folder.contains('/../')) ?
          ['no model path and no mountPath may contain ..'] : []) +
        variables.mountsOfModelVolumes.filter(m, m.readOnly != 'true').map(m, 'the mount at ' + m.path + ' must have readOnly: true') +
        variables.mountsOfModelVolumes.filter(m, !variables.modelFolders.exists(f, m.folder.startsWith(f)) && !(m.folder in variables.signatureFolders))
          .map(m, 'the mount at ' + m.path + ' shows more than the listed models, so mount only the model, with subPath') +
        variables.volumes.filter(v, has(v.image) && !v.image.?reference.orValue('').contains('@') &&
          (variables.modelMounts + variables.signatureMounts).exists(m, m.volume == v.name))
          .map(v, 'the image volume ' + v.name + ' must name its image by digest')
    - name: allFaults
      expression: "variables.faults + (namespaceObject.metadata.labels['modelkeel.dev/verification'] == 'strict' ? variables.strictFaults : [])"
  validations:
    - expression: size(variables.allFaults) == 0
      reason: Forbidden
      messageExpression: "'this namespace requires verification: ' + variables.allFaults.join('; ').replace('\\n', ' ')"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: verification.modelkeel.dev
  {{- include "modelkeel.keptMetadata" . | nindent 2 }}
spec:
  policyName: verification.modelkeel.dev
  validationActions: [Deny]
