{{- define "modelkeel.server.group" -}}
description: Makes each replica a group of pods, run by a LeaderWorkerSet.
type: object
required: [size]
properties:
  size:
    description: How many pods a replica has, with its leader.
    {{- include "schemas.int32" (dict "min" 2 "max" 256) | nindent 4 }}
  worker:
    description: Replaces fields of the server's container in the workers, who get no probe but these.
    type: object
    properties:
      {{- range list "command" "args" }}
      {{ . }}: {type: array, minItems: 1, items: {type: string}}
      {{- end }}
      resources: {{- include "schemas.kubernetes" "ResourceRequirements" | nindent 8 }}
      {{- range list "readinessProbe" "livenessProbe" "startupProbe" }}
      {{ . }}: {{- include "schemas.probe" . | nindent 8 }}
      {{- end }}
{{- end }}

{{- define "modelkeel.server.crashes" -}}
description: The first crash of each group that has crashed lately.
type: array
items:
  type: object
  required: [group, leaderUID, revision, container, reason, message, time]
  properties:
    group: {description: The name of the leader's pod., type: string}
    leaderUID: {description: Its UID at that time., type: string}
    revision:
      description: The group's revision.
      {{- include "schemas.int64" (dict "min" 0) | nindent 6 }}
    container: {description: The pod and its container., type: string}
    reason: {description: As in a blocker., type: string}
    message: {description: What ended and the end of its log., type: string}
    inARow:
      description: How often the group has crashed since it last served.
      {{- include "schemas.int32" (dict "min" 0) | nindent 6 }}
    time:
      description: When it ended.
      {{- include "schemas.time" . | nindent 6 }}
{{- end }}
