{{- include "modelkeel.defaults" . -}}
{{- if .Values.karmada.hubController.enabled -}}
{{- $selector := include "modelkeel.hubSelector" . | fromYaml }}
{{- $metadata := include "modelkeel.metadata" (dict "root" . "labels" $selector) -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ printf "%s-hub" (include "modelkeel.name" .) | quote }}
  namespace: {{ .Release.Namespace | quote }}
  {{- $metadata | nindent 2 }}
spec:
  replicas: {{ int .Values.replicas }}
  selector:
    matchLabels: {{ toJson $selector }}
  template:
    metadata:
      labels: {{- mergeOverwrite (fromYaml $metadata).labels .Values.podLabels $selector | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      # It needs nothing of the cluster that it runs in.
      automountServiceAccountToken: false
      {{- include "modelkeel.podSpec" . | nindent 6 }}
      {{- include "modelkeel.topologySpread" (dict "root" . "selector" $selector) | nindent 6 }}
      containers:
        - name: controller
          args:
            - --hub
            - --kubeconfig=/etc/karmada/kubeconfig
            {{- range .Values.karmada.namespaces }}
            - {{ printf "--hub-namespace=%s" . | quote }}
            {{- end }}
            - --log-level={{ .Values.log.level }}
            - --log-format={{ .Values.log.format }}
            - --leader-elect
          {{- include "modelkeel.controllerContainer" . | nindent 10 }}
          volumeMounts:
            - {name: kubeconfig, mountPath: /etc/karmada, readOnly: true}
      volumes:
        - name: kubeconfig
          secret:
            secretName: {{ .Values.karmada.hubController.kubeconfigSecret | quote }}
            # The controller then starts without it, and says what is missing.
            optional: true
{{- end }}
