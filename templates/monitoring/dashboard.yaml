{{- include "modelkeel.defaults" . -}}
{{- if not .Values.karmada.apiServer -}}
{{- with .Values.monitoring.dashboard }}
{{- if .enabled }}
{{- $dashboard := $.Files.Get "files/dashboard.yaml" | fromYaml }}
{{- $panels := list }}
{{- $y := 0 }}
{{- range $row := list "panels" "routerPanels" }}
{{- if or (eq $row "panels") $.Values.routers }}
{{- if eq $row "routerPanels" }}
{{- $panels = append $panels (dict "id" (add1 (len $panels)) "type" "row" "title" "Routers" "gridPos" (dict "w" 24 "h" 1 "x" 0 "y" $y)) }}
{{- $y = add1 $y }}
{{- end }}
{{- range $i, $panel := index $dashboard $row }}
{{- $targets := list }}
{{- range $j, $query := $panel.queries }}
{{- $targets = append $targets (dict "refId" (substr $j (int (add1 $j)) "ABCD") "expr" $query.expr "legendFormat" $query.legend) }}
{{- end }}
{{- $panels = append $panels (dict
      "id" (add1 (len $panels)) "type" "timeseries" "title" $panel.title "description" $panel.description "targets" $targets
      "datasource" (dict "type" "prometheus" "uid" "${datasource}")
      "gridPos" (dict "w" 8 "h" 8 "x" (mul 8 (mod $i 3)) "y" (add $y (mul 8 (div $i 3))))
      "fieldConfig" (dict "defaults" (dict "unit" ($panel.unit | default "short") "min" 0) "overrides" list)) }}
{{- end }}
{{- $y = add $y (mul 8 (div (add 2 (len (index $dashboard $row))) 3)) }}
{{- end }}
{{- end -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ printf "%s-dashboard" (include "modelkeel.name" $) | quote }}
  namespace: {{ $.Release.Namespace | quote }}
  {{- include "modelkeel.metadata" (dict "root" $ "labels" .labels) | nindent 2 }}
data:
  modelkeel.json: | {{- set (omit $dashboard "routerPanels") "panels" $panels | toPrettyJson | nindent 4 }}
{{- end }}
{{- end }}
{{- end }}
