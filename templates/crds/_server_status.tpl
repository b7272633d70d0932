{{- define "modelkeel.server.status" -}}
description: What is running, and what keeps the server from being ready.
type: object
default: {}
properties:
  observedGeneration:
    description: The generation that this status describes. It is -1 until the controller first writes the status, so that Helm and Flux wait.
    default: -1
    {{- include "schemas.int64" (dict "min" -1) | nindent 4 }}
  conditions:
    description: Ready, Available, Reconciling, Stalled, ReferencedDataReady, QuotaGranted and, with models, ModelVerified.
    {{- include "schemas.conditions" . | nindent 4 }}
  blockers:
    description: Every cause that keeps the server from being ready. The one to act on first comes first.
    type: array
    maxItems: 20
    items:
      type: object
      required: [reason, message, since]
      properties:
        reason:
          description: The cause as one CamelCase word, such as ModelTampered.
          type: string
        message:
          description: What is wrong, and what to do about it.
          type: string
        subject:
          description: What is at fault, where the reason can have several causes that must be told apart.
          type: string
        cluster:
          description: The member cluster that has the cause. Only a Karmada hub sets it.
          type: string
        placement:
          description: The placement that is blocked, if the cause affects only one.
          type: string
        revision:
          description: The revision that is blocked, if the cause affects only one.
          {{- include "schemas.int64" (dict "min" 0) | nindent 10 }}
        since:
          description: When the cause was first seen.
          {{- include "schemas.time" . | nindent 10 }}
        pods:
          description: How many pods have this cause.
          {{- include "schemas.int32" (dict "min" 0) | nindent 10 }}
        podNames:
          description: The names of up to five pods that have this cause.
          type: array
          maxItems: 5
          items: {type: string}
  placements:
    description: The status of each placement.
    type: array
    items:
      type: object
      required: [name]
      properties:
        name:
          description: The placement's name.
          type: string
        replicas:
          description: How many of the replicas this placement is to run.
          {{- include "schemas.int32" (dict "min" 0) | nindent 10 }}
        readyReplicas:
          description: How many of the placement's pods are ready.
          {{- include "schemas.int32" (dict "min" 0) | nindent 10 }}
        available:
          description: Whether at least one of the placement's pods serves.
          type: boolean
        reason:
          description: The reason of the placement's first blocker, if it has one.
          type: string
        message:
          description: The message of the placement's first blocker.
          type: string
        fallbackFor:
          description: The placement that this one is the fallback for.
          type: string
        standsInSince:
          description: Since when this fallback has run pods.
          {{- include "schemas.time" . | nindent 10 }}
  shortfalls:
    description: The pods that a quota refuses in placements that have a fallback.
    type: array
    items:
      type: object
      required: [workload, pods, since]
      properties:
        workload:
          description: The name of the object that lacks the pods.
          type: string
        pods:
          description: How many pods it lacks.
          {{- include "schemas.int32" (dict "min" 0) | nindent 10 }}
        since:
          description: When they were first refused.
          {{- include "schemas.time" . | nindent 10 }}
  crashes: {{- include "modelkeel.server.crashes" . | nindent 4 }}
  clusters:
    description: The status of each member cluster that Karmada has chosen. Only a hub has it.
    type: array
    items:
      type: object
      required: [name]
      properties:
        name:
          description: The cluster's name.
          type: string
        replicas:
          description: How many pods the cluster is to run.
          {{- include "schemas.int32" (dict "min" 0) | nindent 10 }}
        readyReplicas:
          description: How many of the cluster's pods are ready. It is 0 while the cluster is unreachable.
          {{- include "schemas.int32" (dict "min" 0) | nindent 10 }}
        available:
          description: Whether at least one of the cluster's pods serves.
          type: boolean
        reason:
          description: Why the server is ready in this cluster or is not, as one CamelCase word.
          type: string
        message:
          description: Why the server is ready in this cluster or is not, as a sentence.
          type: string
  warnings:
    description: What deserves a look, but does not keep the server from being ready.
    type: array
    items:
      type: object
      required: [reason, message]
      properties:
        reason:
          description: The kind of warning, as one word for programs.
          type: string
        message:
          description: What was found, and what to do.
          type: string
  models:
    description: The verified models, once for each revision and digest. Those that serve come first.
    type: array
    items:
      type: object
      required: [path, digest]
      properties:
        path:
          description: The model's path.
          type: string
        digest:
          description: The model's digest. Copy it to spec.models[].digest to pin the model.
          type: string
        revision:
          description: The revision of the pods that have this model.
          {{- include "schemas.int64" (dict "min" 0) | nindent 10 }}
        signer:
          description: A signer's name, a certificate's subject, a keyless identity, a key's fingerprint, or none if unsigned.
          type: string
        readyPods:
          description: How many of those pods serve.
          {{- include "schemas.int32" (dict "min" 0) | nindent 10 }}
        clusterNames:
          description: The member clusters that serve the model. Only a Karmada hub sets them, and it sets no revision.
          type: array
          items:
            type: string
        certificate:
          description: The chain's first certificate to expire. The model then stops verifying.
          type: object
          required: [subject, notAfter]
          properties:
            subject:
              description: The certificate's subject.
              type: string
            notAfter:
              description: When the certificate expires.
              {{- include "schemas.time" . | nindent 14 }}
            expiring:
              description: True from 14 days before notAfter.
              type: boolean
  record:
    description: The periods in which the pods could answer with each model, the oldest first. A Karmada hub has none.
    type: array
    maxItems: 100
    items:
      type: object
      required: [from]
      properties:
        path:
          description: The model's path. It is absent for pods that list no models.
          type: string
        digest:
          description: The model's digest. It is absent if the entry is unverified, or if no agent could be asked for it.
          type: string
        signer:
          description: Who signed the model, as in status.models.
          type: string
        from:
          description: The start of the period.
          {{- include "schemas.time" . | nindent 10 }}
        until:
          description: When the last such pod had stopped. It is absent until then.
          {{- include "schemas.time" . | nindent 10 }}
        unverified:
          description: True if a pod could answer though its check had failed or was unknown.
          type: boolean
  recordedSince:
    description: The time from which the record is complete.
    {{- include "schemas.time" . | nindent 4 }}
  servesBodies:
    description: True once the server has answered a request with a body.
    type: boolean
  canary: {{- include "modelkeel.server.canaryStatus" . | nindent 4 }}
  rollback:
    description: Set while a rollback is in effect. An earlier revision then runs in place of the spec.
    type: object
    required: [to, from, inputHash, reason, message]
    properties:
      to:
        description: The revision that the server went back to.
        {{- include "schemas.int64" (dict "min" 1) | nindent 8 }}
      from:
        description: The revision that was the latest before the rollback.
        {{- include "schemas.int64" dict | nindent 8 }}
      inputHash:
        description: A hash of the spec and its ConfigMaps. The rollback ends when they change.
        type: string
      reason:
        description: Why the server was rolled back, as one CamelCase word.
        type: string
      message:
        description: Why the server was rolled back, as a sentence.
        type: string
  replicas:
    description: How many pods the server has.
    {{- include "schemas.int32" (dict "min" 0) | nindent 4 }}
  readyReplicas:
    description: How many pods are ready.
    {{- include "schemas.int32" (dict "min" 0) | nindent 4 }}
  replicaSummary:
    description: The ready and the desired pods, such as 2/3, for kubectl's table.
    type: string
  selector:
    description: The label selector of the server's pods, for the scale subresource.
    type: string
  url:
    description: The Service's address inside the cluster.
    type: string
  latestRevision:
    description: The number of the newest revision.
    {{- include "schemas.int64" (dict "min" 0) | nindent 4 }}
  currentRevision:
    description: The number of the last revision that succeeded.
    {{- include "schemas.int64" (dict "min" 0) | nindent 4 }}
{{- end }}
