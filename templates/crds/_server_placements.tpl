{{- define "modelkeel.server.placements" -}}
description: The kinds of node that replicas are shared out over. By default there is one, named default.
type: array
maxItems: 16
x-kubernetes-list-type: map
x-kubernetes-list-map-keys: [name]
items:
  type: object
  required: [name]
  properties:
    name:
      description: The placement's name.
      {{- include "schemas.dnsLabel" . | nindent 6 }}
    weight:
      description: Its part of the replicas.
      default: 1
      {{- include "schemas.int32" (dict "min" 1 "max" 1000000) | nindent 6 }}
    nodeSelector:
      description: Added to the template's.
      {{- include "schemas.stringMap" . | nindent 6 }}
    tolerations:
      description: Added to the template's.
      type: array
      items: {{- include "schemas.kubernetes" "Toleration" | nindent 8 }}
    resources:
      description: Unless empty, these replace the server's.
      {{- include "schemas.kubernetes" "ResourceRequirements" | nindent 6 }}
{{- end }}
