{{- include "modelkeel.defaults" . -}}
{{- if .Values.crds.install -}}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: modelserverrevisions.modelkeel.dev
  {{- include "modelkeel.keptMetadata" . | nindent 2 }}
spec:
  group: modelkeel.dev
  scope: Namespaced
  names:
    kind: ModelServerRevision
    listKind: ModelServerRevisionList
    plural: modelserverrevisions
    singular: modelserverrevision
    shortNames: [msrev]
    categories: [modelkeel]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Revision, type: integer, jsonPath: .spec.revision}
        - {name: State, type: string, jsonPath: .spec.lifecycleState}
        - {name: Available, type: string, jsonPath: '.status.conditions[?(@.type=="Available")].status'}
        - {name: Succeeded, type: string, jsonPath: '.status.conditions[?(@.type=="Succeeded")].status'}
        - {name: Rollback-Of, type: integer, jsonPath: .spec.rollbackOf}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: >-
            A ModelServerRevision is an immutable record of all objects that one version of a ModelServer
            consists of. Only the controller creates revisions.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: The revision's content. Only lifecycleState can change, and an absent server can be added.
              type: object
              # A rule does not run on a field that is removed.
              required: [revision, inputHash, phases]
              x-kubernetes-validations:
                - rule: has(self.rollbackOf) == has(oldSelf.rollbackOf)
                  fieldPath: .rollbackOf
                  message: is immutable
                - rule: has(self.server) || !has(oldSelf.server)
                  fieldPath: .server
                  message: is immutable
              properties:
                revision:
                  description: The revision's number. Each new revision has a higher number than all before it.
                  {{- include "schemas.int64" (dict "min" 1) | nindent 18 }}
                  x-kubernetes-validations: [{rule: self == oldSelf, message: is immutable}]
                inputHash:
                  description: A hash of the inputs that the revision was made from, such as the server's spec and its ConfigMaps.
                  type: string
                  maxLength: 64
                  x-kubernetes-validations: [{rule: self == oldSelf, message: is immutable}]
                rollbackOf:
                  description: If this revision is a rollback, the number of the revision that it copies.
                  {{- include "schemas.int64" (dict "min" 1) | nindent 18 }}
                  x-kubernetes-validations: [{rule: self == oldSelf, message: is immutable}]
                server:
                  description: >-
                    The ModelServer's spec that the objects were made from, with the names of the ConfigMaps' snapshots,
                    and without the fields that make no revision. It may be absent.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-validations: [{rule: self == oldSelf, message: is immutable}]
                phases:
                  description: The objects, in groups that are applied in order. Each phase waits until the one before it is ready.
                  type: array
                  maxItems: 5
                  items:
                    type: object
                    required: [name, objects]
                    properties:
                      name:
                        description: The phase's name.
                        type: string
                        enum: [policies, identity, configuration, deploy, publish]
                      objects:
                        description: The manifests of the phase's objects.
                        type: array
                        maxItems: 64
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-validations: [{rule: self == oldSelf, message: is immutable}]
                lifecycleState:
                  description: Active while any of the revision's pods may still run, and Archived afterwards.
                  type: string
                  enum: [Active, Archived]
                  default: Active
                  x-kubernetes-validations:
                    - rule: oldSelf == 'Active' || self == 'Archived'
                      message: an archived revision cannot become active again
            status:
              description: How far the revision's rollout got, and what the revision has served.
              type: object
              properties:
                conditions:
                  description: The conditions Progressing, Available and Succeeded.
                  {{- include "schemas.conditions" . | nindent 18 }}
                pins:
                  description: The model that each source that is unsigned or has no digest gave at its first fetch. All of the revision's pods get that model.
                  type: array
                  items:
                    type: object
                    required: [name, digest]
                    properties:
                      name:
                        description: The pin's name in the pods' annotation modelkeel.dev/pins.
                        type: string
                      digest:
                        description: The model's digest.
                        type: string
                      version:
                        description: The commit or the manifest's digest that the model came from, if the source has those.
                        type: string
                      names:
                        description: A hash of the files' names, for an unsigned model.
                        type: string
                models:
                  description: The periods in which the revision's pods served each model, the oldest first. At most 64 are kept.
                  type: array
                  items:
                    type: object
                    required: [path, digest, servedFrom]
                    properties:
                      path:
                        description: The model's path.
                        type: string
                      digest:
                        description: The model's digest.
                        type: string
                      signer:
                        description: Who signed the model, as in the ModelServer's status.models.
                        type: string
                      servedFrom:
                        description: The start of the period.
                        {{- include "schemas.time" . | nindent 24 }}
                      servedUntil:
                        description: The end of the period. It is absent while the period lasts.
                        {{- include "schemas.time" . | nindent 24 }}
                recordedSince:
                  description: If set, models may lack periods before this time, because they were dropped or never recorded.
                  {{- include "schemas.time" . | nindent 18 }}
{{- end }}
