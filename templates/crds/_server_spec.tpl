{{- define "modelkeel.server.spec" -}}
description: A Deployment's spec, with a Service and the models to verify. Only the template is required.
type: object
required: [template]
properties:
  template:
    description: The pod template, as in a Deployment, except that enableServiceLinks defaults to false.
    {{- include "schemas.kubernetes" "PodTemplateSpec" | nindent 4 }}
    x-kubernetes-validations:
      - rule: "!has(self.metadata) || !has(self.metadata.labels) || self.metadata.labels.all(key, !key.startsWith('modelkeel.dev/'))"
        fieldPath: .metadata.labels
        message: the prefix modelkeel.dev/ is reserved
      - rule: size(self.spec.containers) > 0
        fieldPath: .spec.containers
        message: needs at least one container
  replicas:
    description: How many pods or groups to run. Changing it makes no revision.
    default: 1
    {{- include "schemas.int32" (dict "min" 0) | nindent 4 }}
  suspend:
    description: Stops all pods for maintenance, whatever replicas says. Changing it makes no revision.
    type: boolean
  strategy: {{- include "modelkeel.server.strategy" . | nindent 4 }}
  minReadySeconds:
    description: How long a new pod must be ready before it counts as available.
    default: 0
    {{- include "schemas.int32" (dict "min" 0) | nindent 4 }}
  progressDeadlineSeconds:
    description: How long a rollout may make no progress before the server is Stalled.
    default: 1800
    {{- include "schemas.int32" (dict "min" 1) | nindent 4 }}
  revisionHistoryLimit:
    description: How many revisions before the latest are kept.
    default: 5
    {{- include "schemas.int32" (dict "min" 0) | nindent 4 }}
  selector:
    description: Ignored. It is accepted so that a Deployment's spec can be copied unchanged.
    {{- include "schemas.kubernetes" "LabelSelector" | nindent 4 }}
  container:
    description: The name of the container that runs the model server. Defaults to the first container.
    {{- include "schemas.dnsLabel" . | nindent 4 }}
  port:
    description: The port that the server listens on. Defaults to its container's first port, or to 8080 if that declares none.
    {{- include "schemas.port" . | nindent 4 }}
  service: {{- include "modelkeel.server.service" . | nindent 4 }}
  models: {{- include "modelkeel.server.models" . | nindent 4 }}
  servedModels:
    description: The names under which routers offer the server. Editing them makes no revision.
    type: array
    maxItems: 64
    x-kubernetes-list-type: set
    items: {type: string, maxLength: 256, pattern: '^[-A-Za-z0-9._:/@+]+$'}
  continuousValidation: {{- include "modelkeel.server.continuousValidation" . | nindent 4 }}
  proxy: {{- include "modelkeel.server.proxy" . | nindent 4 }}
  agent: {{- include "modelkeel.server.agent" . | nindent 4 }}
  placements: {{- include "modelkeel.server.placements" . | nindent 4 }}
  group: {{- include "modelkeel.server.group" . | nindent 4 }}
  imports: {{- include "modelkeel.server.imports" . | nindent 4 }}
  addons: {{- include "modelkeel.server.addons" . | nindent 4 }}
  rollout: {{- include "modelkeel.server.rollout" . | nindent 4 }}
x-kubernetes-validations:
  {{- include "schemas.wholeNumbers" . | nindent 2 }}
  - rule: self.progressDeadlineSeconds > self.minReadySeconds
    fieldPath: .progressDeadlineSeconds
    message: must be greater than minReadySeconds
  - rule: "!self.continuousValidation.?cutConnections.orValue(false) || !(self.service.type in ['Headless', 'None'])"
    fieldPath: .continuousValidation.cutConnections
    message: needs a Service with a cluster IP, because a client that connects to the pod directly would bypass the agent
  - rule: "!self.proxy.?enabled.orValue(false) || !(self.service.type in ['Headless', 'None'])"
    fieldPath: .proxy.enabled
    message: needs a Service with a cluster IP, because a client that connects to the pod directly would bypass the proxy
  {{- $proxied := "self.proxy.?enabled.orValue(!(self.service.type in ['Headless', 'None']))" }}
  - rule: "!has(self.proxy.activator) || !self.proxy.activator.enabled || {{ $proxied }}"
    fieldPath: .proxy.activator.enabled
    message: needs proxy.enabled
  - rule: "!has(self.rollout.canary) || {{ $proxied }}"
    fieldPath: .rollout.canary
    message: needs proxy.enabled, because the stable pods' proxies forward the canary's requests
  {{- range $rule, $message := dict
    $proxied "needs proxy.enabled and a Service with a cluster IP, since the proxy stops a leader's answers when a worker fails"
    "!has(self.rollout.canary)" "cannot have a canary, which runs as a Deployment"
    "self.?strategy.?type.orValue('') != 'Recreate'" "LeaderWorkerSet has no strategy Recreate; set strategy.rollingUpdate.maxSurge to 0"
    "self.minReadySeconds == 0" "LeaderWorkerSet has no minReadySeconds"
    "!has(self.placements) || self.placements.all(p, !has(p.fallbackFor))" "cannot have a fallback, since a half-placed group would keep its GPUs"
  }}
  - rule: "!has(self.group) || {{ $rule }}"
    fieldPath: .group
    message: {{ $message }}
  {{- end }}
{{- end }}

{{- define "modelkeel.server.strategy" -}}
description: How old pods are replaced by new ones, as in a Deployment.
type: object
properties:
  type:
    description: RollingUpdate, the default, or Recreate, which stops all old pods first.
    type: string
    enum: [RollingUpdate, Recreate]
  rollingUpdate:
    description: The pace of a rolling update.
    type: object
    properties:
      maxSurge:
        description: How many pods may exist above spec.replicas, as a number or a percentage. Defaults to 25%.
        {{- include "schemas.intOrString" (dict "min" 0 "pattern" "^[0-9]{1,9}%$") | nindent 8 }}
      maxUnavailable:
        description: How many of spec.replicas may be unavailable, as a number or a percentage. Defaults to 25%.
        {{- include "schemas.intOrString" (dict "min" 0 "pattern" "^0*([0-9]{1,2}|100)%$") | nindent 8 }}
x-kubernetes-validations:
  - rule: "!has(self.rollingUpdate) || !has(self.type) || self.type == 'RollingUpdate'"
    fieldPath: .rollingUpdate
    message: may not be set when the type is Recreate
{{- end }}

{{- define "modelkeel.server.rollout" -}}
description: How revisions are applied.
type: object
default: {}
properties:
  onFailure:
    description: What follows when a new revision has had a serious blocker for 60 s, or exceeds progressDeadlineSeconds. Rollback returns to the last good one.
    type: string
    enum: [Halt, Rollback]
    default: Halt
  collisionProtection:
    description: Whether to adopt a Service or workload of the same name. Prevent never does, IfNoController unless another controller owns it, None always.
    type: string
    enum: [Prevent, IfNoController, None]
    default: Prevent
  liveConfigMaps:
    description: ConfigMaps that the pods use directly, and not as a copy. Editing one makes no revision.
    type: array
    maxItems: 256
    items: {type: string, maxLength: 253}
  canary: {{- include "modelkeel.server.canary" . | nindent 4 }}
{{- end }}

{{- define "modelkeel.server.addons" -}}
description: Extra objects, such as a PodDisruptionBudget. The chart's value addons defines them.
type: array
maxItems: 16
x-kubernetes-list-type: map
x-kubernetes-list-map-keys: [name]
items:
  type: object
  required: [name]
  properties:
    name:
      description: The add-on's name. The chart comes with pdb, networkpolicy, httproute, inferencepool and podmonitor.
      {{- include "schemas.dnsLabel" . | nindent 6 }}
    params:
      description: Values for the add-on's template, as text.
      type: object
      maxProperties: 32
      additionalProperties: {type: string, maxLength: 4096}
{{- end }}

{{- define "modelkeel.server.imports" -}}
description: Secrets and ConfigMaps to copy from namespaces that allow it with the annotation modelkeel.dev/share-with.
type: array
maxItems: 32
x-kubernetes-list-type: map
x-kubernetes-list-map-keys: [kind, name]
items:
  type: object
  required: [kind, namespace, name]
  properties:
    kind:
      description: The source's kind.
      type: string
      enum: [Secret, ConfigMap]
    namespace:
      description: The source's namespace.
      {{- include "schemas.dnsLabel" . | nindent 6 }}
    name:
      description: The name of both the source and the copy.
      type: string
      maxLength: 253
      pattern: '^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$'
{{- end }}
