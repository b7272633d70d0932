{{- include "modelkeel.defaults" . -}}
{{- if not .Values.karmada.apiServer -}}
{{- range $name, $addon := .Values.addons }}
{{- if and (eq $addon.apiVersion "v1") (has $addon.resource (list "configmaps" "secrets" "persistentvolumeclaims")) }}
{{- fail (printf "addons.%s: an add-on cannot be a ConfigMap, Secret or claim, whose data a teardown would lose" $name) }}
{{- end }}
{{- end -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ printf "%s-addons" (include "modelkeel.name" .) | quote }}
  namespace: {{ .Release.Namespace | quote }}
  {{- include "modelkeel.metadata" . | nindent 2 }}
data:
  addons.yaml: {{ toYaml .Values.addons | quote }}
{{- end }}
