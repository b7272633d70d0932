{{- define "modelkeel.server.service" -}}
description: The Service in front of the pods.
type: object
default: {}
properties:
  name:
    description: The Service's name. Defaults to the ModelServer's name, with dots replaced by dashes.
    type: string
    maxLength: 63
    pattern: '^[a-z]([-a-z0-9]*[a-z0-9])?$'
  type:
    description: The Service's type. Headless makes a Service without a cluster IP, and None makes no Service at all.
    type: string
    enum: [ClusterIP, NodePort, LoadBalancer, Headless, None]
    maxLength: 12
    default: ClusterIP
  ports:
    description: Defaults to the ports that the server's container declares, or else to spec.port.
    type: array
    maxItems: 64
    x-kubernetes-list-type: map
    x-kubernetes-list-map-keys: [port, protocol]
    items:
      type: object
      required: [port]
      properties:
        name:
          description: The port's name. It is required if there is more than one port.
          {{- include "schemas.dnsLabel" . | nindent 10 }}
        port:
          description: The port that clients connect to.
          {{- include "schemas.port" . | nindent 10 }}
        targetPort:
          description: The container's port, by number or name. Defaults to port if a container declares that, else to spec.port.
          {{- include "schemas.intOrString" (dict "min" 1 "max" 65535 "pattern" "^[-a-z0-9]{1,15}$") | nindent 10 }}
        protocol:
          description: The port's IP protocol.
          type: string
          enum: [TCP, UDP, SCTP]
          default: TCP
        appProtocol:
          description: The application protocol, such as http or kubernetes.io/h2c, as in a Service.
          type: string
          maxLength: 317
        nodePort:
          description: The port on each node, for the types NodePort and LoadBalancer. Defaults to a free port.
          {{- include "schemas.port" . | nindent 10 }}
    x-kubernetes-validations:
      - rule: size(self) < 2 || self.all(p, has(p.name) && self.exists_one(q, has(q.name) && q.name == p.name))
        message: with more than one port, each needs a name of its own
  labels:
    description: Labels for the Service.
    {{- include "schemas.stringMap" . | nindent 4 }}
    x-kubernetes-validations:
      - rule: self.all(key, !key.startsWith('modelkeel.dev/'))
        message: the prefix modelkeel.dev/ is reserved
  annotations:
    description: Annotations for the Service.
    {{- include "schemas.stringMap" . | nindent 4 }}
  sessionAffinity:
    description: ClientIP sends each client's connections to the same pod, as in a Service.
    type: string
    enum: [None, ClientIP]
  externalTrafficPolicy:
    description: As in a Service. Only for the types NodePort and LoadBalancer.
    type: string
    enum: [Cluster, Local]
  loadBalancerSourceRanges:
    description: As in a Service. Only for the type LoadBalancer.
    type: array
    items: {type: string}
x-kubernetes-validations:
  - rule: self.type in ['NodePort', 'LoadBalancer'] || !has(self.ports) || self.ports.all(p, !has(p.nodePort))
    fieldPath: .ports
    message: a nodePort needs the type NodePort or LoadBalancer
  - rule: self.type in ['NodePort', 'LoadBalancer'] || !has(self.externalTrafficPolicy)
    fieldPath: .externalTrafficPolicy
    message: needs the type NodePort or LoadBalancer
  - rule: self.type == 'LoadBalancer' || !has(self.loadBalancerSourceRanges) || size(self.loadBalancerSourceRanges) == 0
    fieldPath: .loadBalancerSourceRanges
    message: needs the type LoadBalancer
{{- end }}
