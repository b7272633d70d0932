{{- include "modelkeel.defaults" . -}}
{{- if not .Values.karmada.apiServer -}}
{{- $name := printf "%s-scaling" (include "modelkeel.name" .) -}}
# What Autoscalers need beyond the controller's own role, which reads pods, Services and Secrets.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name | quote }}
  {{- include "modelkeel.metadata" . | nindent 2 }}
rules:
  - apiGroups: [modelkeel.dev]
    resources: [autoscalers]
    verbs: [list, watch]
  - apiGroups: [modelkeel.dev]
    resources: [autoscalers/status]
    verbs: [update]
  {{- if .Values.autoscaler.enabled }}
  # To stand back where one has the same target.
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [list, watch]
  # To tell a target's own pods from others that match its selector.
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [get]
  {{- range include "modelkeel.scaleTargets" . | fromJsonArray }}
  # A webhook is told the target's labels and annotations.
  - apiGroups: [{{ .apiGroup | quote }}]
    resources: [{{ .resource | quote }}]
    verbs: [get]
  - apiGroups: [{{ .apiGroup | quote }}]
    resources: [{{ printf "%s/scale" .resource | quote }}]
    verbs: [get, update]
  {{- end }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name | quote }}
  {{- include "modelkeel.metadata" . | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $name | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ include "modelkeel.name" . | quote }}
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
