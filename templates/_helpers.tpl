{{/* The name of the release's objects. It leaves room for a suffix. */}}
{{- define "modelkeel.name" -}}
{{- $name := ternary .Release.Name (printf "%s-modelkeel" .Release.Name) (contains "modelkeel" .Release.Name) -}}
{{- $name | trunc 53 | trimAll "-." -}}
{{- end }}

{{- define "modelkeel.selector" -}}
app.kubernetes.io/name: modelkeel
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "modelkeel.labels" -}}
{{ include "modelkeel.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service | quote }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" | quote }}
{{- end }}

{{- define "modelkeel.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{/* Deleting a CRD deletes every model server, so neither Helm nor Argo CD may. */}}
{{- define "modelkeel.keptMetadata" -}}
labels: {{- include "modelkeel.labels" . | nindent 2 }}
annotations:
  helm.sh/resource-policy: keep
  argocd.argoproj.io/sync-options: Prune=false,Delete=false
{{- end }}

{{/* The add-ons, less those that a null has withdrawn. */}}
{{- define "modelkeel.addons" -}}
{{- $addons := dict }}
{{- range $name, $addon := .Values.addons }}
{{- if $addon }}
{{- if and (eq $addon.apiVersion "v1") (has $addon.resource (list "configmaps" "secrets" "persistentvolumeclaims")) }}
{{- fail (printf "addons.%s: an add-on cannot be a ConfigMap, Secret or claim, whose data a teardown would lose" $name) }}
{{- end }}
{{- $_ := set $addons $name $addon }}
{{- end }}
{{- end }}
{{- toYaml $addons }}
{{- end }}
