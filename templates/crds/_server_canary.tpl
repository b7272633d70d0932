{{- define "modelkeel.server.canary" -}}
description: Tries a new revision on a share of the requests first. It needs the proxy. Editing it makes no revision.
type: object
required: [steps]
properties:
  checks:
    description: Requests that each canary pod must answer with a status of 2xx before it gets traffic.
    type: array
    maxItems: 8
    x-kubernetes-list-type: map
    x-kubernetes-list-map-keys: [name]
    items:
      type: object
      required: [name, path]
      properties:
        name:
          description: Identifies the check in messages.
          {{- include "schemas.dnsLabel" . | nindent 10 }}
        path:
          description: The request's path, with or without a query.
          {{- include "schemas.urlPath" . | nindent 10 }}
        body:
          description: JSON to send with a POST. Without it, the request is a GET.
          type: string
          maxLength: 4096
        expect:
          description: A regular expression (RE2) that must match in the first MiB of the reply.
          type: string
          maxLength: 256
        timeout:
          description: How long the whole reply may take.
          default: 1m
          {{- include "schemas.duration" (dict "min" "1s" "max" "1h") | nindent 10 }}
        bearerTokenSecret:
          description: An API key to send as a bearer token.
          type: object
          required: [name, key]
          properties:
            name:
              description: The Secret's name.
              {{- include "schemas.objectName" . | nindent 14 }}
            key:
              description: The key in the Secret.
              type: string
              maxLength: 253
              pattern: '^[-._a-zA-Z0-9]+$'
  steps:
    description: The steps before the stable pods are replaced.
    type: array
    minItems: 1
    maxItems: 20
    items:
      type: object
      required: [weight]
      properties:
        weight:
          description: The canary's share of the requests, in percent.
          {{- include "schemas.int32" (dict "min" 0 "max" 100) | nindent 10 }}
        duration:
          description: How long the step lasts at least. Without it, the step lasts until `kubectl modelkeel promote`.
          {{- include "schemas.duration" (dict "min" "0s") | nindent 10 }}
  analysis:
    description: When the canary is worse than the stable pods, beyond chance.
    type: object
    default: {}
    properties:
      minRequests:
        description: How many requests the canary must answer before a step with a weight passes by itself.
        default: 20
        {{- include "schemas.int32" (dict "min" 1) | nindent 8 }}
      maxErrorPercent:
        description: By how many percentage points the canary's error rate may be higher.
        type: number
        minimum: 0
        maximum: 100
        default: 2
      maxLatencyRatio:
        description: How many times longer the canary's median time to the first byte may be. With 0, it is not judged.
        type: number
        minimum: 0
        maximum: 1000
        default: 0
        x-kubernetes-validations:
          - rule: self == 0.0 || self >= 1.0
            message: must be 1 or more, or 0 to leave latency out
{{- end }}

{{- define "modelkeel.server.canaryStatus" -}}
description: Set while a canary runs.
type: object
required: [revision, phase, step, weight]
properties:
  revision:
    description: The revision that the canary runs.
    {{- include "schemas.int64" (dict "min" 1) | nindent 4 }}
  phase:
    description: Running, Promoted after the last step, or Failed.
    type: string
  step:
    description: The number of the step, counted from 1.
    {{- include "schemas.int32" (dict "min" 1) | nindent 4 }}
  weight:
    description: The share of requests that the canary gets now, in percent.
    {{- include "schemas.int32" (dict "min" 0 "max" 100) | nindent 4 }}
  stepStartedAt:
    description: When the step's weight took effect, if it has.
    {{- include "schemas.time" . | nindent 4 }}
  {{- include "modelkeel.server.canaryCounts" "in this step" | nindent 2 }}
  carried:
    description: The part of the counts that no running pod has.
    type: object
    properties:
      {{- include "modelkeel.server.canaryCounts" "until then" | nindent 6 }}
  onlyWithBody:
    description: True if only requests with a body are counted.
    type: boolean
  checked:
    description: True once a pod of the canary has passed its checks.
    type: boolean
  unansweredSince:
    description: Set while the canary has finished none of its requests.
    {{- include "schemas.time" . | nindent 4 }}
  message:
    description: What the canary waits for, or why it has failed.
    type: string
{{- end }}

{{/* Takes the words that say when. */}}
{{- define "modelkeel.server.canaryCounts" -}}
{{- range $side := list "canary" "stable" }}
{{ $side }}:
  description: The {{ $side }} pods' requests {{ $ }}.
  type: object
  properties:
    requests:
      description: Requests that have ended.
      {{- include "schemas.int64" (dict "min" 0) | nindent 6 }}
    errors:
      description: Those that did not succeed.
      {{- include "schemas.int64" (dict "min" 0) | nindent 6 }}
    canceled:
      description: Errors in which the client left.
      {{- include "schemas.int64" (dict "min" 0) | nindent 6 }}
    overdue:
      description: Unusually long requests in flight.
      {{- include "schemas.int64" (dict "min" 0) | nindent 6 }}
{{- end }}
{{- end }}
