{{- include "modelkeel.defaults" . -}}
{{- if not .Values.karmada.apiServer -}}
{{- with .Values.monitoring.podMonitors }}
{{- if .enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "modelkeel.name" $ | quote }}
  namespace: {{ $.Release.Namespace | quote }}
  {{- include "modelkeel.metadata" (dict "root" $ "labels" .labels) | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "modelkeel.selector" $ | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      interval: {{ .interval }}
      # A series' namespace is its server's, not the controller's.
      honorLabels: true
      relabelings:
        - {action: replace, targetLabel: job, replacement: modelkeel-controller}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ printf "%s-agents" (include "modelkeel.name" $) | quote }}
  namespace: {{ $.Release.Namespace | quote }}
  {{- include "modelkeel.metadata" (dict "root" $ "labels" .labels) | nindent 2 }}
spec:
  namespaceSelector:
    any: true
  selector:
    matchExpressions:
      - {key: modelkeel.dev/server, operator: Exists}
  # A tenant chooses what answers at that port, so its labels are not honoured and its series are counted.
  sampleLimit: 500
  podMetricsEndpoints:
    - port: modelkeel-agent
      interval: {{ .interval }}
      relabelings:
        - {action: replace, targetLabel: job, replacement: modelkeel-agent}
        - {action: replace, targetLabel: server, sourceLabels: [__meta_kubernetes_pod_label_modelkeel_dev_server]}
        - {action: replace, targetLabel: role, sourceLabels: [__meta_kubernetes_pod_label_modelkeel_dev_role]}
{{- end }}
{{- end }}
{{- end }}
