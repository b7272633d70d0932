{{- include "modelkeel.defaults" . -}}
# A misspelt value of the namespace label modelkeel.dev/verification would enforce nothing, in
# silence. This policy warns whoever writes such a namespace, or a ModelServer in one.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: verification-label.modelkeel.dev
  {{- include "modelkeel.keptMetadata" . | nindent 2 }}
spec:
  failurePolicy: Ignore
  matchConstraints:
    namespaceSelector:
      matchExpressions:
        - {key: modelkeel.dev/verification, operator: Exists}
        - {key: modelkeel.dev/verification, operator: NotIn, values: [required, strict]}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [namespaces]}
      - {apiGroups: [modelkeel.dev], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [modelservers]}
  validations:
    - expression: "false"
      message: the namespace's label modelkeel.dev/verification has no effect, as its value is neither required nor strict
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: verification-label.modelkeel.dev
  {{- include "modelkeel.keptMetadata" . | nindent 2 }}
spec:
  policyName: verification-label.modelkeel.dev
  validationActions: [Warn]
