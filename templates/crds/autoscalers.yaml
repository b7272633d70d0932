{{- include "modelkeel.defaults" . -}}
{{- if .Values.crds.install -}}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: autoscalers.modelkeel.dev
  {{- include "modelkeel.keptMetadata" . | nindent 2 }}
spec:
  group: modelkeel.dev
  scope: Namespaced
  names:
    kind: Autoscaler
    listKind: AutoscalerList
    plural: autoscalers
    singular: autoscaler
    categories: [modelkeel]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Target, type: string, jsonPath: .spec.scaleTargetRef.name}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
        - {name: Policy, type: string, jsonPath: .status.lastAppliedPolicy}
        - {name: Degraded, type: string, jsonPath: '.status.conditions[?(@.type=="Degraded")].status'}
        - {name: Current, type: integer, jsonPath: .status.currentReplicas}
        - {name: Desired, type: integer, jsonPath: .status.desiredReplicas}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Min, type: integer, priority: 1, jsonPath: .spec.minReplicas}
        - {name: Max, type: integer, priority: 1, jsonPath: .spec.maxReplicas}
        - {name: Message, type: string, priority: 1, jsonPath: '.status.conditions[?(@.type=="Ready")].message'}
      schema:
        openAPIV3Schema:
          description: An Autoscaler sets the replica count of a target in its namespace. If one of its policies fails, the next can take over.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec: {{- include "modelkeel.autoscaler.spec" . | nindent 14 }}
            status: {{ include "modelkeel.autoscaler.status" . | include "schemas.oneLine" }}
{{- end }}
