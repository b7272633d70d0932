{{/*
Kubernetes' own types come from _kubernetes.gen.tpl. This renders one of them
on a few lines, as indented YAML would triple its size. Takes the type's name.
*/}}
{{- define "schemas.kubernetes" -}}
{{- $schema := include (printf "schemas.k8s.%s" .) dict | fromYaml }}
{{- with $schema.Error }}{{ fail . }}{{ end -}}
type: object
properties: {{ toJson $schema.properties }}
{{- with $schema.required }}
required: {{ toJson . }}
{{- end }}
{{- end }}

{{/* The metadata of a template. `kubectl create -o yaml` and Go clients send a name and a time. */}}
{{- define "schemas.templateMetadata" -}}
type: object
properties:
  name: {type: string}
  generateName: {type: string}
  namespace: {type: string}
  creationTimestamp: {{- include "schemas.time" . | nindent 4 }}
  labels: {{- include "schemas.stringMap" . | nindent 4 }}
  annotations: {{- include "schemas.stringMap" . | nindent 4 }}
  finalizers: {type: array, items: {type: string}}
{{- end }}
