{{- define "modelkeel.autoscaler.spec" -}}
{{- $root := dict "at" "self.policy" "nest" (list "chain" "schedule" "fallback") }}
{{- $readsLoad := "has(@.buffer) || has(@.counter)" }}
{{- $isPercentage := "has(@.buffer) && type(@.buffer.bufferSize) == string || has(@.counter) && type(@.counter.bufferSize) == string" -}}
description: What to scale, within which limits, and how.
type: object
required: [scaleTargetRef, maxReplicas, policy]
properties:
  scaleTargetRef:
    description: A ModelServer, a Deployment, a StatefulSet or one of the chart's autoscaler.extraTargets, in this namespace.
    type: object
    required: [apiVersion, kind, name]
    properties:
      apiVersion:
        description: The target's API group and version.
        type: string
        maxLength: 317
        pattern: '^([a-z0-9][-a-z0-9.]*/)?[a-z0-9]+$'
      kind:
        description: The target's kind.
        type: string
        maxLength: 63
        pattern: '^[A-Za-z0-9]+$'
      name:
        description: The target's name.
        {{- include "schemas.objectName" . | nindent 8 }}
  minReplicas:
    description: The least count. Unless it is 0, a target that was scaled to zero by hand stays there.
    default: 1
    {{- include "schemas.int32" (dict "min" 0) | nindent 4 }}
  maxReplicas:
    description: The highest count.
    {{- include "schemas.int32" (dict "min" 1) | nindent 4 }}
  interval:
    description: The policy is asked at least this often.
    default: 15s
    {{- include "schemas.duration" (dict "min" "1s") | nindent 4 }}
  scaleDownDelay:
    description: The count goes down only to the highest answer of this window.
    default: 5m
    {{- include "schemas.duration" (dict "min" "0s") | nindent 4 }}
  load: {{- include "modelkeel.autoscaler.load" . | nindent 4 }}
  policy:
    description: What decides the count.
    {{- include "schemas.policy" $root | nindent 4 }}
x-kubernetes-validations:
  {{- include "schemas.wholeNumbers" . | nindent 2 }}
  - rule: self.minReplicas <= self.maxReplicas
    fieldPath: .minReplicas
    message: must not be over maxReplicas
  - rule: has(self.load) || !({{ include "schemas.policy.any" (merge (dict "test" $readsLoad) $root) }})
    fieldPath: .load
    message: is needed by a Buffer or Counter policy
  - rule: self.minReplicas > 0 || !({{ include "schemas.policy.any" (merge (dict "test" $isPercentage) $root) }})
    fieldPath: .minReplicas
    message: must be 1 or more where a bufferSize is a percentage, since a percentage of no load never starts a pod
{{- end }}

{{- define "modelkeel.autoscaler.load" -}}
description: Prometheus metrics, summed over the target's ready pods. Buffer and Counter need it, and webhooks are told it.
type: object
required: [metrics, capacityPerReplica]
properties:
  metrics:
    description: Names of metrics. All series of each are summed, and every pod must have each.
    type: array
    minItems: 1
    maxItems: 16
    x-kubernetes-list-type: set
    items:
      type: string
      maxLength: 256
      {{- include "schemas.matches" (list "^[A-Za-z_:][A-Za-z0-9_:]*$" "must be a metric's name, without labels") | nindent 6 }}
  path:
    description: Where the pods serve their metrics, over http.
    default: /metrics
    {{- include "schemas.urlPath" . | nindent 4 }}
  port:
    description: A number or a name. By default the pod's first declared port, never the agent's.
    {{- include "schemas.intOrString" (dict "min" 1 "max" 65535 "pattern" "^[-a-z0-9]{1,15}$") | nindent 4 }}
  capacityPerReplica:
    description: The load that keeps one replica busy.
    {{- include "schemas.int32" (dict "min" 1) | nindent 4 }}
  timeout:
    description: How long to wait for each pod.
    default: 5s
    {{- include "schemas.duration" (dict "min" "1ms" "max" "1m") | nindent 4 }}
  bearerTokenSecret:
    description: A token to send to the pods.
    type: object
    required: [name, key]
    properties:
      name:
        description: A Secret in this namespace.
        {{- include "schemas.objectName" . | nindent 8 }}
      key:
        description: The key that holds the token.
        type: string
        maxLength: 253
        pattern: '^[-._A-Za-z0-9]+$'
{{- end }}
