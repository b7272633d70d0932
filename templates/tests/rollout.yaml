{{- include "modelkeel.defaults" . -}}
{{- if not .Values.karmada.apiServer -}}
{{- /*
`helm test` has the controller roll out a server of no replicas, which takes its CRDs, its
rights and its admission policy. A pod that fails is kept, and its log says why.
*/ -}}
{{- $name := printf "%s-test" (include "modelkeel.name" .) }}
{{- $hook := dict "helm.sh/hook" "test" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- /* The controller's selector must not match the pod. */}}
{{- $labels := dict "app.kubernetes.io/name" "modelkeel-test" }}
{{- $metadata := include "modelkeel.metadata" (dict "root" . "labels" $labels "annotations" $hook) | fromYaml }}
{{- $_ := merge $metadata (dict "name" $name "namespace" .Release.Namespace) -}}
apiVersion: modelkeel.dev/v1alpha1
kind: ModelServer
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  replicas: 0
  # A release's name may begin with a digit, and a Service's may not.
  service: {name: modelkeel-test}
  template:
    spec:
      {{- include "modelkeel.podSpec" . | nindent 6 }}
      containers:
        - name: server
          {{- include "modelkeel.container" . | nindent 10 }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{- toYaml $metadata | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- toYaml $metadata | nindent 2 }}
rules:
  - {apiGroups: [modelkeel.dev], resources: [modelservers], verbs: [get]}
  - {apiGroups: [apps], resources: [deployments], verbs: [list]}
  - {apiGroups: [""], resources: [pods], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name | quote }}, namespace: {{ .Release.Namespace | quote }}}
---
{{- $_ := set $metadata.annotations "helm.sh/hook-weight" "1" }}
apiVersion: v1
kind: Pod
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  restartPolicy: Never
  serviceAccountName: {{ $name | quote }}
  {{- include "modelkeel.podSpec" . | nindent 2 }}
  containers:
    - name: why
      {{- include "modelkeel.container" . | nindent 6 }}
      command: [/modelkeel/bin/kubectl-modelkeel, why, --wait=1m, {{ $name | quote }}]
{{- end }}
