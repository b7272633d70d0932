{{/*
One object that the API server admits and Go cannot decode stops the
controller's informer for every tenant. So each scalar here admits only what
decodes, which is less than its OpenAPI format does.
*/}}

{{/* `format: int32` is not enforced. Takes a dict with the optional keys min and max. */}}
{{- define "schemas.int32" -}}
type: integer
format: int32
minimum: {{ dig "min" -2147483648 . }}
maximum: {{ dig "max" 2147483647 . }}
{{- end }}

{{/* Bounds are floats, which are exact up to 2^53. Takes a dict with the optional key min. */}}
{{- define "schemas.int64" -}}
type: integer
format: int64
minimum: {{ dig "min" -9007199254740991 . }}
maximum: 9007199254740991
{{- end }}

{{/*
A rule for a whole spec. The API server takes 1.0000000001 for an integer, and
no keyword stops it; CEL does, as it must read every number to compare it.
*/}}
{{- define "schemas.wholeNumbers" -}}
- rule: self == self
  message: every count, port and number of seconds must be a whole number
{{- end }}

{{- define "schemas.port" -}}
{{ include "schemas.int32" (dict "min" 1 "max" 65535) }}
{{- end }}

{{/* Takes a dict with the optional keys min, max and pattern. */}}
{{- define "schemas.intOrString" -}}
x-kubernetes-int-or-string: true
minimum: {{ dig "min" -2147483648 . }}
maximum: {{ dig "max" 2147483647 . }}
{{- with .pattern }}
pattern: {{ squote . }}
{{- end }}
{{- end }}

{{/*
A Deployment takes `cpu: 0.5`, which int-or-string does not, so there is no
type: the impossible bounds shut out maps and lists. The usual pattern would
admit 1e-999999999, which hangs the decoder.
*/}}
{{- define "schemas.quantity" -}}
x-kubernetes-preserve-unknown-fields: true
pattern: '^\+?(\d{1,19}(\.\d{0,9})?|\.\d{1,9})([KMGTPE]i|[numkMGTPE]|[eE][+-]?\d{1,2})?$'
minimum: 0
maximum: 1000000000000000000
not: {anyOf: [{enum: [true, false]}]}
minProperties: 1
maxProperties: 0
minItems: 1
maxItems: 0
{{- end }}

{{/*
A quantity of bytes, which is 0 or not absurdly small. Go writes 1.1Gi as
1181116006400m, so a long number may have any suffix. CEL cannot read a value
without a type, so the message is a branch of the pattern that never matches.
*/}}
{{- define "schemas.bytes" -}}
{{ include "schemas.quantity" . }}
allOf:
  - pattern: '^$ a size needs a unit, as in 500M or 500Mi; 500m is half a byte |[kMGTPEi]$|[eE]\+?[0-9]|^\+?[0-9]{7}|^0$'
anyOf: [{minimum: 1000000}, {maximum: 0}]
{{- end }}

{{/* The format alone admits more than Go parses. */}}
{{- define "schemas.time" -}}
type: string
format: date-time
pattern: '^2\d{3}-\d{2}-\d{2}T\d{2}:\d{2}:\d{2}(\.\d{1,9})?(Z|[+-](0\d|1[0-4]):[0-5]\d)$'
{{- end }}

{{/*
`format: duration` admits 1d, which Go refuses. Takes a dict with the key min, and optionally max and zeroOr.
zeroOr is the least value above 0s. A stored value below it may stay, however a
client spells it. The rule says so itself, as Kubernetes 1.30 would otherwise refuse status writes.
*/}}
{{- define "schemas.duration" -}}
type: string
maxLength: 44
pattern: '^([0-9]{1,5}(\.[0-9]{1,3})?(ms|s|m|h)){1,4}$'
x-kubernetes-validations:
  - rule: duration(self) >= duration('{{ .min }}')
    message: must be at least {{ .min }}, in the units ms, s, m and h, such as 90s or 1h30m
  {{- with .zeroOr }}
  - rule: duration(self) == duration('0s') || duration(self) >= duration('{{ . }}') || oldSelf.hasValue() && duration(oldSelf.value()) == duration(self)
    optionalOldSelf: true
    message: must be 0s, for no limit, or at least {{ . }}; ms means milliseconds, and m minutes
  {{- end }}
  {{- with .max }}
  - rule: duration(self) <= duration('{{ . }}')
    message: must be at most {{ . }}
  {{- end }}
{{- end }}

{{/*
How long to wait for a call over the network. The pattern refuses 1ms to 9ms,
which may be stored: Kubernetes 1.30 checks CEL rules on each status write,
even for a value that has not changed, but not patterns.
*/}}
{{- define "schemas.callTimeout" -}}
{{ include "schemas.duration" (dict "min" "1ms" "max" "1m") }}
allOf:
  - pattern: '^$ must be at least 10ms; ms means milliseconds |^[0-9]{2}|[0-9][smh]($|[0-9])'
{{- end }}

{{/* As `pattern`, whose refusal would show only the expression. Takes a list of that and a message, and needs a maxLength. */}}
{{- define "schemas.matches" -}}
x-kubernetes-validations:
  - rule: self.matches(r'{{ first . }}')
    message: {{ last . }}
{{- end }}

{{- define "schemas.dnsLabel" -}}
type: string
maxLength: 63
pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$'
{{- end }}

{{- define "schemas.objectName" -}}
type: string
maxLength: 253
pattern: '^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$'
{{- end }}

{{/* A URL's path, with or without a query. */}}
{{- define "schemas.urlPath" -}}
type: string
maxLength: 1024
{{ include "schemas.matches" (list "^/([-A-Za-z0-9._~!$&()*+,;=:@/?]|%[0-9A-Fa-f]{2})*$" "must begin with /, and have spaces and the like escaped as in %20") }}
{{- end }}

{{- define "schemas.stringMap" -}}
type: object
additionalProperties: {type: string}
{{- end }}

{{/*
Takes a schema as YAML, and gives it on one line. Deep in a CRD, indentation would be over a third of its size.
The line is JSON with two savings that YAML allows: a probe's schema is written once and then aliased, and keys, types and formats have no quotes.
Inside a string every quote is escaped, so no string changes.
*/}}
{{- define "schemas.oneLine" -}}
{{- $schema := fromYaml . }}
{{- with $schema.Error }}{{ fail . }}{{ end }}
{{- $line := toRawJson $schema }}
{{- range $name := list "readinessProbe" "livenessProbe" }}
  {{- $probe := include "schemas.probe" $name | fromYaml | toRawJson }}
  {{- $parts := splitList $probe $line }}
  {{- if rest $parts }}
    {{- $line = printf "%s&%s %s%s" (first $parts) $name $probe (join (printf "*%s" $name) (rest $parts)) }}
  {{- end }}
{{- end }}
{{- $line = regexReplaceAll `([{,])"([A-Za-z][-A-Za-z0-9]{2,})":` $line "${1}${2}: " }}
{{- regexReplaceAll `\b(type|format): "([a-z][-a-z0-9]{2,})"` $line "${1}: ${2}" }}
{{- end }}
