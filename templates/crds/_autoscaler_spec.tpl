{{- define "modelkeel.autoscaler.spec" -}}
{{- $root := dict "at" "self.policy" "nest" (list "chain" "schedule" "fallback") }}
{{- $readsLoad := "has(@.buffer) || has(@.counter)" }}
{{- $isPercentage := "has(@.buffer) && type(@.buffer.bufferSize) == string || has(@.counter) && type(@.counter.bufferSize) == string" -}}
description: What to scale, within which limits, and how.
type: object
required: [scaleTargetRef, maxReplicas, policy]
properties:
  scaleTargetRef:
    description: The object to scale, in this namespace. It is a ModelServer, a Deployment, a StatefulSet, or of a kind in the chart's autoscaler.extraTargets.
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
    description: The lowest replica count. If it is above 0 and someone scales the target to zero by hand, the Autoscaler leaves it at zero.
    default: 1
    {{- include "schemas.int32" (dict "min" 0) | nindent 4 }}
  maxReplicas:
    description: The highest replica count.
    {{- include "schemas.int32" (dict "min" 1) | nindent 4 }}
  interval:
    description: How often the policy is evaluated.
    default: 15s
    {{- include "schemas.duration" (dict "min" "1s") | nindent 4 }}
  scaleDownDelay:
    description: How long to wait before scaling down. The count goes down only to the highest count that the policy asked for during this time.
    default: 5m
    {{- include "schemas.duration" (dict "min" "0s") | nindent 4 }}
  load: {{ include "modelkeel.autoscaler.load" . | include "schemas.oneLine" }}
  policy:
    description: The policy that decides the replica count.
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
description: How to measure the load, which is a sum over the target's ready pods. The Buffer and Counter policies need the load, and it is sent to webhooks.
type: object
required: [capacityPerReplica]
properties:
  metrics:
    description: >-
      The names of Prometheus metrics. All their series are added up. Every pod must serve every metric.
      Without them the target must be a ModelServer with a proxy, and the load is its requests in flight.
    type: array
    minItems: 1
    maxItems: 16
    x-kubernetes-list-type: set
    items:
      type: string
      maxLength: 256
      {{- include "schemas.matches" (list "^[A-Za-z_:][A-Za-z0-9_:]*$" "must be a metric's name, without labels") | nindent 6 }}
  path:
    description: The HTTP path at which the pods serve their metrics.
    default: /metrics
    {{- include "schemas.urlPath" . | nindent 4 }}
  port:
    description: The port of the metrics, by number or name. Defaults to the first TCP port of the pod's regular containers.
    {{- include "schemas.intOrString" (dict "min" 1 "max" 65535 "pattern" "^[-a-z0-9]{1,15}$") | nindent 4 }}
  capacityPerReplica:
    description: The load that keeps one replica busy.
    {{- include "schemas.int32" (dict "min" 1) | nindent 4 }}
  timeout:
    description: How long to wait for each pod's metrics.
    default: 5s
    {{- include "schemas.callTimeout" . | nindent 4 }}
  bearerTokenSecret:
    description: The Secret with a bearer token to send when reading the metrics.
    type: object
    required: [name, key]
    properties:
      name:
        description: The name of a Secret in this namespace.
        {{- include "schemas.objectName" . | nindent 8 }}
      key:
        description: The key that holds the token.
        type: string
        maxLength: 253
        pattern: '^[-._A-Za-z0-9]+$'
{{- end }}
