# The defaults of values.yaml, written by `make generate`. templates/_defaults.tpl says why.
image:
  # -- Holds the controller, the plugin and the agent. Pods with signed models or a proxy must be able to pull it too.
  repository: localhost/modelkeel
  # -- Quote it, or YAML reads 1.10 as a number.
  # @default -- the chart's `appVersion`
  tag: ""
  # -- Pins the image, as `sha256:…`. It wins over the tag.
  digest: ""
  # -- For the controller. The agent follows Kubernetes' default.
  pullPolicy: IfNotPresent

# -- For the controller, as in a pod: `[{name: registry}]`. The agent uses those of the pod that it is in.
imagePullSecrets: []

# -- Controller pods. One leads, and the others stand by.
replicas: 1

podDisruptionBudget:
  # -- Makes one for the controller, if it has more than one replica.
  enabled: true
  # -- A number or a percentage.
  maxUnavailable: 1

# -- The controller's. Go's garbage collector is told the memory limit.
resources:
  requests:
    cpu: 50m
    memory: 128Mi
  limits:
    memory: 512Mi

# -- As in a pod, for the controller.
nodeSelector:
  kubernetes.io/os: linux
# -- As in a pod.
tolerations: []
# -- As in a pod.
affinity: {}
# -- As in a pod. One without a `labelSelector` gets the controller's.
topologySpreadConstraints: []
# -- As in a pod.
priorityClassName: ""

# -- For every object of the chart, and for its pods. They cannot replace the chart's own.
commonLabels: {}
# -- For every object of the chart.
commonAnnotations: {}
# -- For the controller's pods.
podLabels: {}
# -- For the controller's pods.
podAnnotations: {}

log:
  # -- The controller's: `debug`, `info`, `warn` or `error`.
  level: info
  # -- `json` or `text`.
  format: json

crds:
  # -- If false, something else must install and upgrade them.
  install: true
  # -- Keeps Helm and Argo CD from deleting the CRDs and the admission policies.
  # If false, an uninstall deletes every model server.
  keep: true

networkPolicy:
  # -- Makes one for the controller's pods.
  enabled: false
  # -- Its ingress rules. Nothing but a scraper has to reach the controller.
  ingress:
    - ports: [{port: metrics}]
  # -- Its egress rules. The controller calls the API server, agents, servers' metrics and scalers' webhooks.
  # @default -- anywhere
  egress:
    - {}

monitoring:
  podMonitors:
    # -- Has the Prometheus Operator scrape the controller, and the agents in all namespaces.
    enabled: false
    # -- The time between scrapes.
    interval: 30s
    # -- Those that your Prometheus selects monitors by.
    labels: {}
  alerts:
    # -- Makes a PrometheusRule.
    enabled: false
    # -- Names of alerts to leave out.
    disabled: []
    # -- Those that your Prometheus selects rules by.
    labels: {}
  dashboard:
    # -- Makes a ConfigMap that holds a Grafana dashboard.
    enabled: false
    # -- Those that Grafana's sidecar finds it by.
    labels:
      grafana_dashboard: "1"

agent:
  # -- If true, an upgrade that changes the image restarts every pod that has an agent.
  # If false, a server takes the new agent with the next change to its pods.
  rolloutOnUpgrade: false

trust:
  # -- Signers that a ModelServer can name, as `signer: {name: release}`. Each has exactly one of
  # `publicKey` (PEM), `certificateAuthority` (PEM) and `keyless: {identity or identityRegexp, issuer, trustedRoot}`.
  # A change reaches running pods within seconds and restarts none. To withdraw a signer, set its `withdrawn: true`.
  # An upgrade that leaves out a trusted signer is refused.
  signers: {}

imports:
  # -- Lets a ModelServer copy a Secret or ConfigMap from a namespace that shares it.
  # It gives the controller the right to write Secrets.
  enabled: false

referencedData:
  # -- The most that the snapshots and imports for one revision may hold together.
  maxBytes: 4194304

karmada:
  # -- Set it for the release on a Karmada API server. That release has the CRDs, the roles, the admission policies
  # and the scripts that teach Karmada about ModelServers, and no pods. See [the guide](../guides/several-clusters.md).
  apiServer: false
  hubController:
    # -- Adds a second Deployment, which writes the statuses on the hub. Set it in the release of any one cluster.
    # It takes the controller's settings, such as `replicas` and `resources`.
    enabled: false
    # -- A Secret in the release's namespace, with a kubeconfig for the Karmada API server under the key `kubeconfig`.
    kubeconfigSecret: ""
  # -- The hub's namespaces in which the hub controller may read Secrets, ConfigMaps and ServiceAccounts, to tell members
  # what the hub lacks. They must exist. Give the same list to both of those releases.
  namespaces: []

revisions:
  # -- Who beside the controller may create revisions, in order to restore a backup, such as
  # `system:serviceaccount:velero:velero`. They can have the controller apply anything that its own rights allow.
  restoreUsers: []

autoscaler:
  # -- If false, counts stay as they are and each Autoscaler says `FeatureDisabled`. The CRD stays.
  enabled: true
  # -- Where a webhook's `url` may lead, from any namespace; a `service` needs no entry. A URL matches with the
  # same scheme, host and port, and a path at or below the entry's. A host may begin with `*.`.
  allowedURLs: []
  # -- Kinds with a scale subresource that any Autoscaler may scale, beside ModelServer, Deployment and StatefulSet, such as
  # `{apiGroup: leaderworkerset.x-k8s.io, kind: LeaderWorkerSet, resource: leaderworkersets}`. The controller is granted the rights for each.
  extraTargets: []

# -- [Routers](router.md) by name. Each gives the models of some namespaces one OpenAI address:
# `main: {namespaces: {search: [llama-3, "org/*"]}, keysSecret: router-keys}`. Their pods are placed and labelled like the controller's.
routers: {}

# -- Objects that a ModelServer can ask for by name. The controller is granted the rights for each.
# Set one to null to withdraw it.
# @default -- `pdb`, `networkpolicy`, `httproute`, `inferencepool` and `podmonitor`
addons:
  pdb:
    apiVersion: policy/v1
    kind: PodDisruptionBudget
    resource: poddisruptionbudgets
    phase: policies
    params:
      maxUnavailable: {pattern: '[0-9]{1,6}|([0-9]{1,2}|100)%', default: "1"}
      # If given, it takes the place of maxUnavailable.
      minAvailable: {pattern: '[0-9]{1,6}|([0-9]{1,2}|100)%', default: ""}
    template: |
      {{- if and .Groups (or .Params.minAvailable (hasSuffix "%" .Params.maxUnavailable)) }}
      {{- fail "minAvailable and percentages count pods, so they could let a drain break every group; give maxUnavailable a number" }}
      {{- end }}
      {{- $amount := .Params.minAvailable | default .Params.maxUnavailable }}
      apiVersion: policy/v1
      kind: PodDisruptionBudget
      metadata:
        name: {{ .Name }}
      spec:
        {{ ternary "maxUnavailable" "minAvailable" (empty .Params.minAvailable) }}: {{ ternary $amount (atoi $amount) (hasSuffix "%" $amount) }}
        # A revoked pod must not hold up a drain.
        unhealthyPodEvictionPolicy: AlwaysAllow
        selector:
          matchLabels: {{ .Selector }}
          {{- if .Proxy }}
          matchExpressions:
            - {key: modelkeel.dev/role, operator: NotIn, values: [activator, canary]}
          {{- end }}

  networkpolicy:
    apiVersion: networking.k8s.io/v1
    kind: NetworkPolicy
    resource: networkpolicies
    phase: policies
    params:
      # Namespaces that may reach the server, beside its own, separated by commas.
      namespaces: {pattern: '[a-z0-9-]{1,63}(, ?[a-z0-9-]{1,63})*', default: ""}
      # The chart's routers that may reach the server, separated by commas.
      routers: {pattern: '[a-z0-9-]{1,63}(, ?[a-z0-9-]{1,63})*', default: ""}
    template: |
      {{- $namespaces := .Params.namespaces | replace " " "" | splitList "," | compact | concat (list .Namespace) }}
      apiVersion: networking.k8s.io/v1
      kind: NetworkPolicy
      metadata:
        name: {{ .Name }}
      spec:
        podSelector:
          matchLabels: {{ .Selector }}
        policyTypes: [Ingress]
        ingress:
          - from:
              - namespaceSelector:
                  matchExpressions:
                    - {key: kubernetes.io/metadata.name, operator: In, values: {{ $namespaces }}}
          {{- with .Params.routers | replace " " "" | splitList "," | compact }}
          - from:
              - namespaceSelector:
                  matchLabels: {kubernetes.io/metadata.name: {{ $.ControllerNamespace }}}
                podSelector:
                  matchExpressions:
                    - {key: modelkeel.dev/router, operator: In, values: {{ . }}}
          {{- end }}
          {{- with .AgentPort }}
          - from:
              - namespaceSelector:
                  matchLabels: {kubernetes.io/metadata.name: {{ $.ControllerNamespace }}}
            ports:
              - {protocol: TCP, port: {{ . }}}
          {{- end }}

  httproute:
    apiVersion: gateway.networking.k8s.io/v1
    kind: HTTPRoute
    resource: httproutes
    phase: publish
    params:
      hostname: {pattern: '(\*\.)?[a-z0-9]([a-z0-9.-]{0,250}[a-z0-9])?'}
      gateway: {pattern: '[a-z0-9.-]{1,253}', default: gateway}
      # By default the server's own.
      gatewayNamespace: {pattern: '[a-z0-9-]{1,63}', default: ""}
      path: {pattern: '/[A-Za-z0-9._~/-]{0,255}', default: /}
      # How long a request may take with its whole reply, such as 10m, or 0s for no limit.
      # Without it a server with a proxy has no limit. For others the gateway's own holds, which may cut a streamed reply.
      # The template checks it, to say in words what is wrong.
      timeout: {pattern: '(?s).*', default: ""}
    template: |
      {{- if not .Service }}{{ fail "a route needs a Service, and service.type is None" }}{{ end }}
      {{- if not (regexMatch "^([0-9]{1,5}(h|m|s|ms)){0,4}$" .Params.timeout) }}
      {{- fail (printf `the param "timeout" is %.100q, but must be a duration in whole h, m, s or ms, such as 90s or 1h30m, or 0s for no limit` .Params.timeout) }}
      {{- end }}
      apiVersion: gateway.networking.k8s.io/v1
      kind: HTTPRoute
      metadata:
        name: {{ .Name }}
      spec:
        parentRefs:
          - name: {{ .Params.gateway }}
            namespace: {{ .Params.gatewayNamespace | default .Namespace }}
        hostnames:
          - {{ .Params.hostname }}
        rules:
          - matches:
              - path: {type: PathPrefix, value: {{ .Params.path }}}
            backendRefs:
              - name: {{ .Service }}
                port: {{ (first .Ports).Port }}
            {{- with .Params.timeout | default (ternary "0s" "" .Proxy) }}
            timeouts: {request: {{ . }}}
            {{- end }}

  inferencepool:
    apiVersion: inference.networking.k8s.io/v1
    kind: InferencePool
    resource: inferencepools
    phase: publish
    params:
      # The Service of the endpoint picker, in the server's namespace, and its port.
      endpointPicker: {pattern: '[a-z]([a-z0-9-]{0,61}[a-z0-9])?'}
      endpointPickerPort: {pattern: '[1-9][0-9]{0,4}', default: "9002"}
      failureMode: {pattern: 'FailOpen|FailClose', default: FailOpen}
    template: |
      {{- if not .ProxyPort }}{{ fail "a pool needs the proxy, since the server's own port bypasses draining, canaries and revocation; set proxy.enabled: true" }}{{ end }}
      apiVersion: inference.networking.k8s.io/v1
      kind: InferencePool
      metadata:
        name: {{ .Name }}
      spec:
        selector:
          matchLabels: {{ .ServiceSelector }}
        targetPorts:
          - number: {{ .ProxyPort }}
        endpointPickerRef:
          name: {{ .Params.endpointPicker }}
          port: {number: {{ atoi .Params.endpointPickerPort }}}
          failureMode: {{ .Params.failureMode }}

  podmonitor:
    apiVersion: monitoring.coreos.com/v1
    kind: PodMonitor
    resource: podmonitors
    phase: publish
    params:
      # A port's name on the pods. By default the one behind the Service's first port.
      port: {pattern: '[a-z0-9-]{1,15}', default: ""}
      path: {pattern: '/[A-Za-z0-9._~/-]{0,255}', default: /metrics}
      interval: {pattern: '[1-9][0-9]{0,3}[smh]', default: 30s}
    template: |
      {{- if not (or .Params.port .Ports) }}{{ fail "without a Service, the param port is required" }}{{ end }}
      apiVersion: monitoring.coreos.com/v1
      kind: PodMonitor
      metadata:
        name: {{ .Name }}
      spec:
        selector:
          matchLabels: {{ .Selector }}
        podMetricsEndpoints:
          - port: {{ or .Params.port (first .Ports).TargetPort }}
            path: {{ .Params.path }}
            interval: {{ .Params.interval }}
          {{- if .AgentPort }}
          - port: modelkeel-agent
            interval: {{ .Params.interval }}
          {{- end }}
