{{/* What all of the chart's pods have in common. The image sets the user, so OpenShift can choose another. */}}
{{- define "modelkeel.podSpec" -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
{{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- with index $.Values $field }}
{{ $field }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}

{{- define "modelkeel.container" -}}
image: {{ include "modelkeel.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
resources: {{ toJson .Values.resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}

{{/* What the controller's container and the hub controller's have in common. */}}
{{- define "modelkeel.controllerContainer" -}}
{{ include "modelkeel.container" . }}
{{- if (.Values.resources.limits).memory }}
env:
  - name: GOMEMLIMIT
    valueFrom:
      # The divisor is spelt out, or Argo CD would see the API server's default as drift.
      resourceFieldRef: {resource: limits.memory, divisor: "1"}
{{- end }}
ports:
  - name: metrics
    containerPort: 8080
  - name: health
    containerPort: 8081
livenessProbe:
  httpGet: {path: /healthz, port: health}
  timeoutSeconds: 5
readinessProbe:
  httpGet: {path: /readyz, port: health}
  periodSeconds: 2
  timeoutSeconds: 5
{{- end }}

{{/* It takes a dict of "root" and the pods' "selector". */}}
{{- define "modelkeel.topologySpread" -}}
{{- $selector := dict "matchLabels" .selector }}
{{- with .root.Values.topologySpreadConstraints -}}
topologySpreadConstraints:
  {{- range . }}
  - {{ ternary . (set (deepCopy .) "labelSelector" $selector) (hasKey . "labelSelector") | toJson }}
  {{- end }}
{{- end }}
{{- end }}
