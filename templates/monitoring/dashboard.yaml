{{- include "modelkeel.defaults" . -}}
{{- if not .Values.karmada.apiServer -}}
{{- with .Values.monitoring.dashboard }}
{{- if .enabled }}
{{- $dashboard := $.Files.Get "files/dashboard.yaml" | fromYaml }}
{{- $panels := list }}
{{- range $i, $panel := $dashboard.panels }}
{{- $targets := list }}
{{- range $j, $query := $panel.queries }}
{{- $targets = append $targets (dict "refId" (substr $j (int (add1 $j)) "ABCD") "expr" $query.expr "legendFormat" $query.legend) }}
{{- end }}
{{- $panels = append $panels (dict
      "id" (add1 $i) "type" "timeseries" "title" $panel.title "description" $panel.description "targets" $targets
      "datasource" (dict "type" "prometheus" "uid" "${datasource}")
      "gridPos" (dict "w" 8 "h" 8 "x" (mul 8 (mod $i 3)) "y" (mul 8 (div $i 3)))
      "fieldConfig" (dict "defaults" (dict "unit" ($panel.unit | default "short") "min" 0) "overrides" list)) }}
{{- end -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ printf "%s-dashboard" (include "modelkeel.name" $) | quote }}
  namespace: {{ $.Release.Namespace | quote }}
  {{- include "modelkeel.metadata" (dict "root" $ "labels" .labels) | nindent 2 }}
data:
  modelkeel.json: | {{- set $dashboard "panels" $panels | toPrettyJson | nindent 4 }}
{{- end }}
{{- end }}
{{- end }}
