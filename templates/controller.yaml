{{- include "modelkeel.defaults" . -}}
{{- if not .Values.karmada.apiServer -}}
{{- $name := include "modelkeel.name" . }}
{{- $selector := include "modelkeel.selector" . | fromYaml -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  {{- include "modelkeel.metadata" . | nindent 2 }}
spec:
  replicas: {{ int .Values.replicas }}
  selector:
    matchLabels: {{ toJson $selector }}
  template:
    metadata:
      {{- $labels := (include "modelkeel.metadata" . | fromYaml).labels }}
      labels: {{- mergeOverwrite $labels .Values.podLabels $selector | toYaml | nindent 8 }}
      {{- $checksum := dict "checksum/addons" (toYaml .Values.addons | sha256sum) }}
      annotations: {{- mergeOverwrite dict .Values.podAnnotations $checksum | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ $name | quote }}
      {{- include "modelkeel.podSpec" . | nindent 6 }}
      {{- include "modelkeel.topologySpread" (dict "root" . "selector" $selector) | nindent 6 }}
      containers:
        - name: controller
          args:
            - {{ printf "--agent-image=%s" (include "modelkeel.image" .) | quote }}
            - --agent-rollout-on-upgrade={{ .Values.agent.rolloutOnUpgrade }}
            - --imports={{ .Values.imports.enabled }}
            - --referenced-data-max-bytes={{ int64 .Values.referencedData.maxBytes }}
            - --addons=/etc/modelkeel/addons.yaml
            - {{ printf "--namespace=%s" .Release.Namespace | quote }}
            - {{ printf "--signers=%s-signers" $name | quote }}
            - --autoscaler={{ .Values.autoscaler.enabled }}
            {{- range include "modelkeel.scaleTargets" . | fromJsonArray }}
            - {{ printf "--autoscaler-target=%s.%s=%s" .kind .apiGroup .resource | quote }}
            {{- end }}
            {{- range .Values.autoscaler.allowedURLs }}
            - {{ printf "--autoscaler-allowed-url=%s" . | quote }}
            {{- end }}
            - --log-level={{ .Values.log.level }}
            - --log-format={{ .Values.log.format }}
            - --leader-elect
          {{- include "modelkeel.controllerContainer" . | nindent 10 }}
          volumeMounts:
            - {name: addons, mountPath: /etc/modelkeel, readOnly: true}
      volumes:
        - name: addons
          configMap:
            name: {{ printf "%s-addons" $name | quote }}
{{- end }}
