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
    description: The entry's name in the status and in metrics. It must begin with a letter. Defaults to the entry's index.
    type: string
    maxLength: 63
    {{- include "schemas.matches" (list "^[A-Za-z][-A-Za-z0-9_.]*$" "must begin with a letter, and hold only letters, digits, -, _ and .") | nindent 4 }}
  {{- end }}
  type:
    description: The type of policy. The field of the same name must be set. Policies nest only in the order Chain, Schedule, Webhook, fallback.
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
description: Runs the replicas that the load keeps busy, and a buffer of spare replicas.
{{ include "schemas.policy.headroom" "replicas" }}
{{- end }}

{{- define "schemas.policy.counter" -}}
description: Runs enough replicas for the load and a buffer of spare capacity, in the units of the load.
{{ include "schemas.policy.headroom" "capacity" }}
{{- end }}

{{- define "schemas.policy.headroom" -}}
type: object
required: [bufferSize]
properties:
  bufferSize:
    description: The spare {{ . }}, as a number or as a percentage of the total, from 1% to 99%.
    {{- include "schemas.intOrString" (dict "min" 0 "pattern" "^[1-9][0-9]?%$") | nindent 4 }}
    {{- /* Only for its message. A match on a string of unknown length would exceed the budget of CEL. */}}
    x-kubernetes-validations:
      - rule: type(self) == int || self.endsWith('%') && size(self) <= 3 && !self.startsWith('0')
        message: must be a number without quotes, or a percentage from 1% to 99%
{{- end }}

{{- define "schemas.policy.fixed" -}}
description: Asks for a fixed replica count. It never fails, so it suits the end of a chain.
type: object
required: [replicas]
properties:
  replicas:
    description: The replica count.
    {{- include "schemas.int32" (dict "min" 0) | nindent 4 }}
  atLeast:
    description: If true, the policy only scales up. A higher current count is kept.
    type: boolean
{{- end }}

{{- define "schemas.policy.webhook" -}}
description: Asks an HTTP service of yours for the replica count. The protocol is Agones' FleetAutoscaleReview.
type: object
properties:
  url:
    description: The URL to call, in place of service. It must match the chart's autoscaler.allowedURLs.
    type: string
    maxLength: 2048
    {{- include "schemas.matches" (list `^https?://[^\s]+$` "must begin with http:// or https://, and hold no spaces") | nindent 4 }}
  service:
    description: The Service to call. It must be in this namespace, and have a selector and a cluster IP.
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
    description: The only CAs to trust, as PEM or PEM in base64. If it is set, a Service is called over https, as <name>.<namespace>.svc.
    type: string
    maxLength: 65536
  timeout:
    description: How long to wait for the reply.
    default: 5s
    {{- include "schemas.callTimeout" . | nindent 4 }}
  failureThreshold:
    description: How many calls in a row must fail before the fallback or the next policy takes over. Until then, the replica count stays as it is.
    default: 1
    {{- include "schemas.int32" (dict "min" 1) | nindent 4 }}
  fallback:
    type: object
    {{- if has "fallback" .nest }}
    description: What decides the replica count while the webhook fails.
    required: [policy]
    properties:
      policy:
        description: The policy to use in place of the webhook.
        {{- include "schemas.policy" (dict "nest" list) | nindent 8 }}
    {{- else }}
    {{- /* Left undeclared, it would be dropped in silence for a client that is not strict. */}}
    description: Not allowed. A fallback cannot have a fallback of its own.
    x-kubernetes-validations:
      - rule: "false"
        message: a fallback cannot have a fallback; use a Chain
    {{- end }}
x-kubernetes-validations:
  - rule: has(self.url) != has(self.service)
    message: needs exactly one of url and service
{{- end }}

{{- define "schemas.policy.schedule" -}}
description: Uses another policy at certain times, and is inactive at all other times.
type: object
required: [policy]
properties:
  between:
    description: The dates between which the schedule can be active.
    type: object
    properties:
      start:
        description: The schedule is inactive before this time. By default there is no such limit.
        {{- include "schemas.time" . | nindent 8 }}
      end:
        description: The schedule is inactive from this time on. By default there is no such limit.
        {{- include "schemas.time" . | nindent 8 }}
    x-kubernetes-validations:
      - rule: "!has(self.start) || !has(self.end) || self.start < self.end"
        fieldPath: .end
        message: must be after start
  activePeriod:
    description: The recurring periods in which the schedule is active. Without it, the schedule is active for the whole of between.
    type: object
    required: [startCron, duration]
    properties:
      timezone:
        description: The IANA time zone in which startCron is read.
        type: string
        maxLength: 64
        default: UTC
      startCron:
        description: When each period starts, as a cron line of minute, hour, day of the month, month and day of the week.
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
description: Policies to try in order. The first one that is active and does not fail decides the replica count.
type: array
minItems: 1
maxItems: 16
items: {{- include "schemas.policy" (dict "id" true "nest" (without .nest "chain")) | nindent 2 }}
x-kubernetes-validations:
  - rule: self.all(a, !has(a.id) || self.exists_one(b, has(b.id) && b.id == a.id))
    message: each id must be unique
{{- end }}
