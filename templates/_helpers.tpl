{{/* The name of the release's objects. It leaves room for a suffix. */}}
{{- define "modelkeel.name" -}}
{{- $name := ternary .Release.Name (printf "%s-modelkeel" .Release.Name) (contains "modelkeel" .Release.Name) -}}
{{- $name | replace "." "-" | trunc 53 | trimAll "-" -}}
{{- end }}

{{- define "modelkeel.selector" -}}
app.kubernetes.io/name: modelkeel
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/*
The labels and annotations of an object. It takes the root, or a dict of
"root" and further "labels" and "annotations". The chart's own always win.
*/}}
{{- define "modelkeel.metadata" -}}
{{- $root := .root | default . }}
{{- $own := dict
      "app.kubernetes.io/version" $root.Chart.AppVersion
      "app.kubernetes.io/managed-by" $root.Release.Service
      "helm.sh/chart" (printf "%s-%s" $root.Chart.Name $root.Chart.Version | replace "+" "_" | trunc 63 | trimAll "-._") }}
{{- $selector := include "modelkeel.selector" $root | fromYaml -}}
labels: {{- mergeOverwrite dict $root.Values.commonLabels $selector (.labels | default dict) $own | toYaml | nindent 2 }}
{{- with mergeOverwrite dict $root.Values.commonAnnotations (.annotations | default dict) }}
annotations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* Deleting a CRD deletes every model server, so neither Helm nor Argo CD may. */}}
{{- define "modelkeel.keptMetadata" -}}
{{- $keep := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false" }}
{{- include "modelkeel.metadata" (dict "root" . "annotations" (ternary $keep dict .Values.crds.keep)) }}
{{- end }}

{{/* The hub controller's pods have another name, so that the controller's selector does not match them. */}}
{{- define "modelkeel.hubSelector" -}}
app.kubernetes.io/name: modelkeel-hub
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* The selector of each of the release's Deployments by its name, as JSON. */}}
{{- define "modelkeel.deployments" -}}
{{- $name := include "modelkeel.name" . }}
{{- $all := dict }}
{{- if not .Values.karmada.apiServer }}
{{- $_ := set $all $name (include "modelkeel.selector" . | fromYaml) }}
{{- end }}
{{- if .Values.karmada.hubController.enabled }}
{{- $_ := set $all (printf "%s-hub" $name) (include "modelkeel.hubSelector" . | fromYaml) }}
{{- end }}
{{- toJson $all }}
{{- end }}

{{- define "modelkeel.image" -}}
{{- with .Values.image }}
{{- .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end }}
{{- end }}

{{/* The kinds that an Autoscaler may scale, as JSON. */}}
{{- define "modelkeel.scaleTargets" -}}
{{- concat (list
      (dict "apiGroup" "modelkeel.dev" "kind" "ModelServer" "resource" "modelservers")
      (dict "apiGroup" "apps" "kind" "Deployment" "resource" "deployments")
      (dict "apiGroup" "apps" "kind" "StatefulSet" "resource" "statefulsets")) .Values.autoscaler.extraTargets | toJson }}
{{- end }}

{{- /*
Takes a PEM block from after its "-----BEGIN ". It is not empty if the block ends, and has as
many bytes as its DER header says: in one byte below 128, or else in the next one or two.
*/}}
{{- define "modelkeel.isWholeBlock" -}}
{{- $der := regexReplaceAll `^[A-Z ]*-----|-----END (?s:.*)|\s` . "" | b64dec -}}
{{- if and (contains "-----END " .) (gt (len $der) 3) -}}
{{- $length := add 2 (index $der 1) -}}
{{- if eq (int (index $der 1)) 129 }}{{ $length = add 3 (index $der 2) }}{{ end -}}
{{- if eq (int (index $der 1)) 130 }}{{ $length = add 4 (mul 256 (index $der 2)) (index $der 3) }}{{ end -}}
{{- if eq $length (len $der) }}true{{ end -}}
{{- end -}}
{{- end }}
