{{- define "modelkeel.autoscaler.status" -}}
description: The replica count that was decided, and the result of each policy.
type: object
default: {}
properties:
  observedGeneration:
    description: The generation that this status describes. It is -1 at first, so that Helm and Flux wait.
    default: -1
    {{- include "schemas.int64" (dict "min" -1) | nindent 4 }}
  conditions:
    description: The conditions Ready, Degraded and ScalingLimited. Stalled and WaitingForFirstPod are listed only while they are true.
    {{- include "schemas.conditions" . | nindent 4 }}
  currentReplicas:
    description: How many pods the target had when it was last read.
    {{- include "schemas.int32" (dict "min" 0) | nindent 4 }}
  desiredReplicas:
    description: The replica count that was last decided.
    {{- include "schemas.int32" (dict "min" 0) | nindent 4 }}
  lastScaleTime:
    description: When this Autoscaler last changed the count.
    {{- include "schemas.time" . | nindent 4 }}
  lastAppliedPolicy:
    description: The id of the policy that last answered.
    type: string
  policies:
    description: The result of each entry of the chain in the last round. A policy that is not a chain has one entry.
    type: array
    maxItems: 16
    items:
      type: object
      required: [id, result]
      properties:
        id:
          description: The entry's id, or its index if it has none.
          type: string
        result:
          description: The entry's result, as one word.
          type: string
          enum: [Applied, FellBack, Held, Failed, Inactive, NotReached]
        message:
          description: An explanation of the result.
          type: string
{{- end }}
