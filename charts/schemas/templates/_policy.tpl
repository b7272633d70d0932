{{/*
An Autoscaler's policy. A schema cannot refer to itself, so the include does,
and its argument ends the recursion: `nest` lists which of chain, schedule and
fallback may still appear, and each passes on only those that follow it.
With the key `id`, the policy is a chain's entry.

A new type is a name in $blocks and an include "schemas.policy.<name>".
*/}}
{{- define "schemas.policy" -}}
{{- $blocks := concat (list "buffer" "counter" "fixed" "webhook") (without .nest "fallback") -}}
type: object
required: [type]
properties:
  {{- if .id }}
  id:
    description: The entry's name in the status and in metrics. It begins with a letter; by default it is the entry's index.
    type: string
    maxLength: 63
    {{- include "schemas.matches" (list "^[A-Za-z][-A-Za-z0-9_.]*$" "must begin with a letter, and hold only letters, digits, -, _ and .") | nindent 4 }}
  {{- end }}
  type:
    description: Which block is set. Chain, Schedule, Webhook and fallback nest in that order only.
    type: string
    enum:
      {{- range $blocks }}
      - {{ title . }}
      {{- end }}
  {{- range $blocks }}
  {{ . }}: {{- include (print "schemas.policy." .) $ | nindent 4 }}
  {{- end }}
x-kubernetes-validations:
  {{- range $blocks }}
  - rule: (self.type == '{{ title . }}') == has(self.{{ . }})
    fieldPath: .{{ . }}
    message: must be set if, and only if, type is {{ title . }}
  {{- end }}
{{- end }}

{{/*
A CEL expression that is true if `test` holds for the policy `at` or any inside
it. In `test`, @ stands for the policy. `nest` is as above.
*/}}
{{- define "schemas.policy.any" -}}
{{ replace "@" .at .test }}
{{- if has "chain" .nest }} || has({{ .at }}.chain) && {{ .at }}.chain.exists(entry, {{
  include "schemas.policy.any" (dict "test" .test "at" "entry" "nest" (without .nest "chain")) }})
{{- end }}
{{- if has "schedule" .nest }} || has({{ .at }}.schedule) && ({{
  include "schemas.policy.any" (dict "test" .test "at" (print .at ".schedule.policy") "nest" (list "fallback")) }})
{{- end }}
{{- if has "fallback" .nest }} || has({{ .at }}.webhook) && has({{ .at }}.webhook.fallback) && ({{
  include "schemas.policy.any" (dict "test" .test "at" (print .at ".webhook.fallback.policy") "nest" list) }})
{{- end }}
{{- end }}

{{- define "schemas.policy.buffer" -}}
description: Keeps spare replicas over those that the load keeps busy.
{{ include "schemas.policy.headroom" "replicas" }}
{{- end }}

{{- define "schemas.policy.counter" -}}
description: Keeps spare capacity over the load.
{{ include "schemas.policy.headroom" "capacity" }}
{{- end }}

{{- define "schemas.policy.headroom" -}}
type: object
required: [bufferSize]
properties:
  bufferSize:
    description: The spare {{ . }}, as a number or as 1% to 99% of the total.
    {{- include "schemas.intOrString" (dict "min" 0 "pattern" "^[1-9][0-9]?%$") | nindent 4 }}
    {{- /* Only for its message. A match on a string of unknown length would exceed the budget of CEL. */}}
    x-kubernetes-validations:
      - rule: type(self) == int || self.endsWith('%') && size(self) <= 3 && !self.startsWith('0')
        message: must be a number without quotes, or a percentage from 1% to 99%
{{- end }}

{{- define "schemas.policy.fixed" -}}
description: Always answers, so it suits the end of a chain.
type: object
required: [replicas]
properties:
  replicas:
    description: The count.
    {{- include "schemas.int32" (dict "min" 0) | nindent 4 }}
  atLeast:
    description: Keeps a current count that is higher.
    type: boolean
{{- end }}

{{- define "schemas.policy.webhook" -}}
description: Asks a scaler that speaks Agones' FleetAutoscaleReview.
type: object
properties:
  url:
    description: Where to call. It must match the chart's autoscaler.allowedURLs.
    type: string
    maxLength: 2048
    {{- include "schemas.matches" (list `^https?://[^\s]+$` "must begin with http:// or https://, and hold no spaces") | nindent 4 }}
  service:
    description: A Service in this namespace, with a selector and a cluster IP.
    type: object
    required: [name]
    properties:
      name:
        description: The Service's name.
        {{- include "schemas.dnsLabel" . | nindent 8 }}
      port:
        description: One of the Service's ports.
        default: 8000
        {{- include "schemas.port" . | nindent 8 }}
      path:
        description: The path to call.
        default: /
        {{- include "schemas.urlPath" . | nindent 8 }}
  caBundle:
    description: The only CAs to trust, as PEM or PEM in base64. With it a Service is called over https, as <name>.<namespace>.svc.
    type: string
    maxLength: 65536
  timeout:
    description: How long to wait for the reply.
    default: 5s
    {{- include "schemas.duration" (dict "min" "1ms" "max" "1m") | nindent 4 }}
  failureThreshold:
    description: The failure in a row from which the next policy decides. Below it the count is held.
    default: 1
    {{- include "schemas.int32" (dict "min" 1) | nindent 4 }}
  fallback:
    type: object
    {{- if has "fallback" .nest }}
    description: Decides while the webhook fails.
    required: [policy]
    properties:
      policy:
        description: The policy that stands in.
        {{- include "schemas.policy" (dict "nest" list) | nindent 8 }}
    {{- else }}
    {{- /* Left undeclared, it would be dropped in silence for a client that is not strict. */}}
    description: Not allowed here.
    x-kubernetes-validations:
      - rule: "false"
        message: a fallback cannot have a fallback; use a Chain
    {{- end }}
x-kubernetes-validations:
  - rule: has(self.url) != has(self.service)
    message: needs exactly one of url and service
{{- end }}

{{- define "schemas.policy.schedule" -}}
description: Is another policy at some times, and inactive at all others.
type: object
required: [policy]
properties:
  between:
    description: The span outside which the schedule is inactive.
    type: object
    properties:
      start:
        description: The first moment; by default there is none.
        {{- include "schemas.time" . | nindent 8 }}
      end:
        description: The moment after the last; by default there is none.
        {{- include "schemas.time" . | nindent 8 }}
    x-kubernetes-validations:
      - rule: "!has(self.start) || !has(self.end) || self.start < self.end"
        fieldPath: .end
        message: must be after start
  activePeriod:
    description: The recurring times at which it is active; by default, all.
    type: object
    required: [startCron, duration]
    properties:
      timezone:
        description: The IANA time zone in which startCron is read.
        type: string
        maxLength: 64
        default: UTC
      startCron:
        description: When each period starts, as minute, hour, day of the month, month and day of the week.
        type: string
        maxLength: 256
      duration:
        description: How long each period lasts.
        {{- include "schemas.duration" (dict "min" "1s") | nindent 8 }}
  policy:
    description: The policy that decides while the schedule is active.
    {{- include "schemas.policy" (dict "nest" (list "fallback")) | nindent 4 }}
{{- end }}

{{- define "schemas.policy.chain" -}}
description: Policies in order. The first that neither fails nor is inactive decides.
type: array
minItems: 1
maxItems: 16
items: {{- include "schemas.policy" (dict "id" true "nest" (without .nest "chain")) | nindent 2 }}
x-kubernetes-validations:
  - rule: self.all(a, !has(a.id) || self.exists_one(b, has(b.id) && b.id == a.id))
    message: each id must be unique
{{- end }}
