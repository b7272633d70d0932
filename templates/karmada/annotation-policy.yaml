{{- include "modelkeel.defaults" . -}}
{{- if .Values.karmada.apiServer -}}
{{- $user := printf "system:serviceaccount:%s:%s-hub" .Release.Namespace (include "modelkeel.name" .) -}}
# The hub controller patches ModelServers to write one annotation. RBAC cannot limit it to that, and
# whoever could change a spec with its token could run a pod in every member cluster.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: hub.modelkeel.dev
  {{- include "modelkeel.metadata" . | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [modelkeel.dev], apiVersions: ["*"], operations: [UPDATE], resources: [modelservers]}
  matchConditions:
    - name: is-the-hub-controller
      expression: {{ printf "request.userInfo.username == %s" (toJson $user) | quote }}
  variables:
    - {name: before, expression: "oldObject.metadata.?annotations.orValue({})"}
    - {name: after, expression: "object.metadata.?annotations.orValue({})"}
  validations:
    - expression: >-
        object.spec == oldObject.spec &&
        object.metadata.?labels == oldObject.metadata.?labels &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
        [variables.before, variables.after].all(annotations, annotations.all(key,
          key == 'modelkeel.dev/hub-references' || variables.before[?key] == variables.after[?key]))
      reason: Forbidden
      message: the hub controller may change only the annotation modelkeel.dev/hub-references
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: hub.modelkeel.dev
  {{- include "modelkeel.metadata" . | nindent 2 }}
spec:
  policyName: hub.modelkeel.dev
  validationActions: [Deny]
{{- end }}
