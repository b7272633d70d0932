{{- define "modelkeel.server.placements" -}}
description: Sets of nodes to divide the replicas among, each with a workload of its own.
type: array
maxItems: 16
x-kubernetes-list-type: map
x-kubernetes-list-map-keys: [name]
items:
  type: object
  required: [name]
  properties:
    name:
      description: The placement's name. Its pods have it in the label modelkeel.dev/placement.
      {{- include "schemas.dnsLabel" . | nindent 6 }}
    weight:
      description: The placement's share of the replicas. Weights of 3 and 1 divide 8 into 6 and 2. Defaults to 1.
      {{- include "schemas.int32" (dict "min" 1 "max" 1000000) | nindent 6 }}
    fallbackFor:
      description: Another placement. This one runs a pod for each pod there that finds no room.
      {{- include "schemas.dnsLabel" . | nindent 6 }}
    fallbackAfter:
      description: How long such a pod must have been unschedulable, or refused by a quota. Defaults to 2m.
      {{- include "schemas.duration" (dict "min" "0s") | nindent 6 }}
    nodeSelector:
      description: Added to the pod template's nodeSelector.
      {{- include "schemas.stringMap" . | nindent 6 }}
    tolerations:
      description: Added to the pod template's tolerations.
      type: array
      items: {{- include "schemas.kubernetes" "Toleration" | nindent 8 }}
    resources:
      description: If set, these replace the resources of the server's container in this placement.
      {{- include "schemas.kubernetes" "ResourceRequirements" | nindent 6 }}
    image:
      description: Replaces the image of the server's container.
      type: string
      minLength: 1
    args:
      description: Replaces all arguments of the server's container.
      type: array
      minItems: 1
      items: {type: string}
    env:
      description: Added to the environment of the server's container. A variable replaces one of the same name.
      type: array
      x-kubernetes-list-type: map
      x-kubernetes-list-map-keys: [name]
      items:
        {{- include "schemas.kubernetes" "EnvVar" | nindent 8 }}
        required: [name]
  x-kubernetes-validations:
    - rule: "!has(self.fallbackFor) || !has(self.weight)"
      fieldPath: .weight
      message: a fallback gets no share of the replicas; remove its weight
    - rule: has(self.fallbackFor) || !has(self.fallbackAfter)
      fieldPath: .fallbackAfter
      message: needs fallbackFor
x-kubernetes-validations:
  - rule: self.all(p, !has(p.fallbackFor) || self.exists(q, q.name == p.fallbackFor))
    messageExpression: >-
      'the placement "%s" falls back for "%s", which is not among the placements'.format(
      self.filter(p, has(p.fallbackFor) && !self.exists(q, q.name == p.fallbackFor)).map(p, [p.name, p.fallbackFor])[0])
  - rule: self.all(p, !has(p.fallbackFor) || self.exists_one(q, has(q.fallbackFor) && q.fallbackFor == p.fallbackFor))
    message: a placement can have only one fallback; make the second a fallback for the first
  {{- /* CEL has no loop that could follow a chain. So a[i] is the number of the placement that number i falls back for, or 0, and 16 steps must reach 0. */}}
  - rule: >-
      [[0] + self.map(p, self.map(q, has(p.fallbackFor) && q.name == p.fallbackFor).indexOf(true) + 1)].all(a,
      self.all(p, {{ repeat 16 "a[" }}self.map(q, q.name == p.name).indexOf(true) + 1{{ repeat 16 "]" }} == 0))
    message: fallbackFor leads in a circle; the first choice must have no fallbackFor
{{- end }}
