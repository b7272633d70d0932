{{- define "schemas.conditions" -}}
type: array
maxItems: 32
x-kubernetes-list-type: map
x-kubernetes-list-map-keys: [type]
items:
  type: object
  required: [type, status, reason, message, lastTransitionTime]
  properties:
    type:
      description: The condition's name.
      type: string
      maxLength: 316
    status:
      description: Whether the condition is true.
      type: string
      enum: ["True", "False", "Unknown"]
    reason:
      description: The reason for the status, as one CamelCase word.
      type: string
      maxLength: 1024
    message:
      description: An explanation of the status.
      type: string
      maxLength: 32768
    observedGeneration:
      description: The generation that the condition describes.
      {{- include "schemas.int64" (dict "min" 0) | nindent 6 }}
    lastTransitionTime:
      description: When the status last changed.
      {{- include "schemas.time" . | nindent 6 }}
{{- end }}
