{{- include "modelkeel.defaults" . -}}
{{- if not .Values.karmada.apiServer }}
{{- range $router, $values := .Values.routers }}
{{- include "modelkeel.checkRouter" (list $router $values) }}
{{- $name := printf "%s-router-%s" (include "modelkeel.name" $) $router }}
{{- if gt (len $name) 63 }}
{{- fail (printf "routers.%s: the name of its Service, %s, is longer than 63 characters" $router $name) }}
{{- end }}
{{- $selector := include "modelkeel.routerSelector" (list $ $router) | fromYaml }}
{{- $metadata := include "modelkeel.metadata" (dict "root" $ "labels" $selector) }}
{{- $replicas := int (dig "replicas" 2 $values) }}
{{- $resources := mergeOverwrite (fromYaml "{requests: {cpu: 100m, memory: 128Mi}, limits: {memory: 512Mi}}") ($values.resources | default dict) }}
{{- $pod := dict "Values" (mergeOverwrite (omit $.Values "resources" | deepCopy) (dict "resources" $resources)) "Chart" $.Chart }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name | quote }}
  namespace: {{ $.Release.Namespace | quote }}
  {{- $metadata | nindent 2 }}
{{- range $namespace, $_ := $values.namespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name | quote }}
  namespace: {{ $namespace | quote }}
  {{- $metadata | nindent 2 }}
rules:
  - {apiGroups: [modelkeel.dev], resources: [modelservers], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name | quote }}
  namespace: {{ $namespace | quote }}
  {{- $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name | quote }}, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name | quote }}
  namespace: {{ $.Release.Namespace | quote }}
  {{- $metadata | nindent 2 }}
spec:
  selector: {{ toJson $selector }}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name | quote }}
  namespace: {{ $.Release.Namespace | quote }}
  {{- $metadata | nindent 2 }}
spec:
  replicas: {{ $replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 100%}
  selector:
    matchLabels: {{ toJson $selector }}
  template:
    metadata:
      labels: {{- mergeOverwrite (fromYaml $metadata).labels $.Values.podLabels $selector | toYaml | nindent 8 }}
      {{- with $.Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name | quote }}
      terminationGracePeriodSeconds: {{ dig "terminationGracePeriodSeconds" 600 $values | int64 }}
      {{- include "modelkeel.podSpec" $ | nindent 6 }}
      {{- include "modelkeel.topologySpread" (dict "root" $ "selector" $selector) | nindent 6 }}
      containers:
        - name: router
          command: [/modelkeel/bin/router]
          args:
            - {{ printf "--namespaces=%s" (toJson $values.namespaces) | quote }}
            - {{ ternary "--anonymous" "--keys=/etc/modelkeel/keys" (empty $values.keysSecret) }}
            - --memory-limit=$(MEMORY_LIMIT)
          {{- include "modelkeel.container" $pod | nindent 10 }}
          env:
            - name: MEMORY_LIMIT
              valueFrom:
                resourceFieldRef: {resource: limits.memory, divisor: "1"}
          ports:
            - {name: http, containerPort: 8080}
            - {name: metrics, containerPort: 8081}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
      {{- with $values.keysSecret }}
          volumeMounts:
            - {name: keys, mountPath: /etc/modelkeel/keys, readOnly: true}
      volumes:
        - name: keys
          secret:
            secretName: {{ . | quote }}
      {{- end }}
{{- if and $.Values.podDisruptionBudget.enabled (gt $replicas 1) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name | quote }}
  namespace: {{ $.Release.Namespace | quote }}
  {{- $metadata | nindent 2 }}
spec:
  maxUnavailable: {{ toJson $.Values.podDisruptionBudget.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{ toJson $selector }}
{{- end }}
{{- with $.Values.monitoring.podMonitors }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ $name | quote }}
  namespace: {{ $.Release.Namespace | quote }}
  {{- include "modelkeel.metadata" (dict "root" $ "labels" (mergeOverwrite dict .labels $selector)) | nindent 2 }}
spec:
  selector:
    matchLabels: {{ toJson $selector }}
  podMetricsEndpoints:
    - port: metrics
      interval: {{ .interval }}
      # The namespace of an ignored name is its server's, not the router's.
      honorLabels: true
      relabelings:
        - {action: replace, targetLabel: job, replacement: modelkeel-router}
        - {action: replace, targetLabel: router, replacement: {{ $router | quote }}}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
