{{- define "modelkeel.server.placements" -}}
description: Groups of nodes to divide the replicas among, each with a Deployment of its own.
type: array
maxItems: 16
x-kubernetes-list-type: map
x-kubernetes-list-map-keys: [name]
items:
  type: object
  required: [name]
  properties:
    name:
      description: The placement's name. Its pods have it in the label modelkeel.dev/placement.
      {{- include "schemas.dnsLabel" . | nindent 6 }}
    weight:
      description: The placement's share of the replicas. Weights of 3 and 1 divide 8 into 6 and 2.
      default: 1
      {{- include "schemas.int32" (dict "min" 1 "max" 1000000) | nindent 6 }}
    nodeSelector:
      description: Added to the pod template's nodeSelector.
      {{- include "schemas.stringMap" . | nindent 6 }}
    tolerations:
      description: Added to the pod template's tolerations.
      type: array
      items: {{- include "schemas.kubernetes" "Toleration" | nindent 8 }}
    resources:
      description: If set, these replace the resources of the server's container in this placement.
      {{- include "schemas.kubernetes" "ResourceRequirements" | nindent 6 }}
{{- end }}
