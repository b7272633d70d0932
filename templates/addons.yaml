apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ printf "%s-addons" (include "modelkeel.name" .) | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "modelkeel.labels" . | nindent 4 }}
data:
  addons.yaml: {{ include "modelkeel.addons" . | quote }}
