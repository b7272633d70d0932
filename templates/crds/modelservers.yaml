{{- include "modelkeel.defaults" . -}}
{{- if .Values.crds.install -}}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: modelservers.modelkeel.dev
  {{- include "modelkeel.keptMetadata" . | nindent 2 }}
spec:
  group: modelkeel.dev
  scope: Namespaced
  names:
    kind: ModelServer
    listKind: ModelServerList
    plural: modelservers
    singular: modelserver
    shortNames: [msrv]
    categories: [modelkeel]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
        scale:
          specReplicasPath: .spec.replicas
          statusReplicasPath: .status.replicas
          labelSelectorPath: .status.selector
      additionalPrinterColumns:
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
        - {name: Replicas, type: string, jsonPath: .status.replicaSummary}
        - {name: Revision, type: integer, jsonPath: .status.latestRevision}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: URL, type: string, priority: 1, jsonPath: .status.url}
        - {name: Message, type: string, priority: 1, jsonPath: '.status.conditions[?(@.type=="Ready")].message'}
      schema:
        openAPIV3Schema:
          description: A ModelServer runs a model server behind a Service, and verifies its models.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata:
              type: object
              properties:
                # The name is also a label's value.
                name: {type: string, maxLength: 63}
            spec: {{ include "modelkeel.server.spec" . | include "schemas.oneLine" }}
            status: {{ include "modelkeel.server.status" . | include "schemas.oneLine" }}
          x-kubernetes-validations:
            # A Service's cluster IP is immutable, so the other kind needs another Service.
            - rule: >-
                (self.spec.service.type == 'Headless') == (oldSelf.spec.service.type == 'Headless') ||
                self.spec.service.type == 'None' || oldSelf.spec.service.type == 'None' ||
                (has(self.spec.service.name) ? self.spec.service.name : self.metadata.name.replace('.', '-')) !=
                (has(oldSelf.spec.service.name) ? oldSelf.spec.service.name : self.metadata.name.replace('.', '-'))
              fieldPath: .spec.service.type
              message: a Service cannot change between Headless and another type; change service.name with it
{{- end }}
