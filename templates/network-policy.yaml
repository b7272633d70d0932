{{- include "modelkeel.defaults" . -}}
{{- if .Values.networkPolicy.enabled }}
{{- range $name, $selector := include "modelkeel.deployments" . | fromJson }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name | quote }}
  namespace: {{ $.Release.Namespace | quote }}
  {{- include "modelkeel.metadata" $ | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{ toJson $selector }}
  policyTypes: [Ingress, Egress]
  ingress: {{ toJson $.Values.networkPolicy.ingress }}
  egress: {{ toJson $.Values.networkPolicy.egress }}
{{- end }}
{{- end }}
