{{- include "modelkeel.defaults" . -}}
{{- if not .Values.karmada.apiServer -}}
{{- with .Values.monitoring.alerts }}
{{- if .enabled }}
{{- $group := first ($.Files.Get "files/alerts.yaml" | fromYaml).groups }}
{{- $disabled := .disabled }}
{{- $unknown := .disabled }}
{{- $rules := list }}
{{- range $group.rules }}
{{- $unknown = without $unknown .alert }}
{{- $rules = ternary $rules (append $rules .) (has .alert $disabled) }}
{{- end }}
{{- with $unknown }}
{{- fail (printf "monitoring.alerts.disabled: there is no alert %q" (first .)) }}
{{- end -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "modelkeel.name" $ | quote }}
  namespace: {{ $.Release.Namespace | quote }}
  {{- include "modelkeel.metadata" (dict "root" $ "labels" .labels) | nindent 2 }}
spec:
  groups: {{- set $group "rules" $rules | list | toYaml | nindent 4 }}
{{- end }}
{{- end }}
{{- end }}
