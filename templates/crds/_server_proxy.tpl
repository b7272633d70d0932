{{- define "modelkeel.server.proxy" -}}
description: Makes the agent an HTTP reverse proxy in front of one port of the Service.
type: object
default: {}
properties:
  enabled:
    description: Add the proxy to the pods. Unset, it is on where possible, except with hostNetwork or for a server that runs without it.
    type: boolean
  port:
    description: The name or number of a port of the Service. Defaults to the first. Only HTTP/1.1 and HTTP/2 without TLS are read as requests.
    {{- include "schemas.intOrString" (dict "min" 1 "max" 65535 "pattern" "^[-a-z0-9]{1,63}$") | nindent 4 }}
  drainTimeout:
    description: How long a stopping pod waits for its requests to end before its server gets SIGTERM. It is added to the grace period.
    default: 10m
    {{- include "schemas.duration" (dict "min" "5s" "max" "24h") | nindent 4 }}
  stopDelay:
    description: How long a stopping pod goes on taking new requests. A cloud load balancer needs about 30s.
    default: 5s
    {{- include "schemas.duration" (dict "min" "1s" "max" "10m") | nindent 4 }}
  hangTimeout:
    description: How long a request may make no progress before its pod is replaced. Keep it above the longest unstreamed reply. 0s is no limit.
    default: 0s
    {{- include "schemas.duration" (dict "min" "0s" "zeroOr" "1s") | nindent 4 }}
  ignorePaths:
    description: Requests for exactly these paths are never counted, delay no drain and wake no server.
    type: array
    maxItems: 32
    default: [/health, /healthz, /ready, /ping, /metrics]
    items:
      type: string
      maxLength: 256
      {{- include "schemas.matches" (list "^/[-A-Za-z0-9._~!$&()+,;=:@/]*$" "must be a whole path that begins with /, without a query or a wildcard") | nindent 6 }}
  digestHeader:
    description: Name the model in each reply's header Modelkeel-Digest.
    type: boolean
  accessLog:
    description: Log a line of JSON for each request, with the models' digests and no body.
    type: boolean
  balancing:
    description: >-
      Which requests go to the pod that will answer soonest: inference requests (Auto, the default), all (LeastRequests) or none (Off).
    {{- /* YAML reads Off without quotes as false. */}}
    x-kubernetes-preserve-unknown-fields: true
    maxProperties: 0
    enum: [Auto, LeastRequests, "Off", false]
  affinityHeader:
    description: Requests with the same value in this header go to the same pod.
    type: string
    maxLength: 128
    {{- include "schemas.matches" (list "^[-_A-Za-z0-9]+$" "must be the name of a header, such as X-Session") | nindent 4 }}
  maxConcurrency:
    description: How many requests a pod's server gets at once. Further ones wait. 0 is no limit.
    {{- include "schemas.int32" (dict "min" 0 "max" 10000) | nindent 4 }}
  activator:
    description: A small pod that holds requests while the server has no ready pod.
    type: object
    properties:
      enabled:
        description: Run the activator while the server has no ready pod.
        type: boolean
        default: false
      timeout:
        description: How long a request may wait before it gets 503.
        default: 10m
        {{- include "schemas.duration" (dict "min" "1s" "max" "24h") | nindent 8 }}
      maxWaiting:
        description: How many requests may wait. Further ones get 503.
        default: 1000
        {{- include "schemas.int32" (dict "min" 1 "max" 4000) | nindent 8 }}
{{- end }}
