{{- include "modelkeel.defaults" . -}}
{{- with .Values.karmada }}
{{- if and .apiServer .hubController.enabled }}
{{- fail "karmada.apiServer and karmada.hubController.enabled belong to different releases: a Karmada API server runs no pods" }}
{{- end }}
{{- if and .hubController.enabled (not .hubController.kubeconfigSecret) }}
{{- fail "karmada.hubController.kubeconfigSecret must name a Secret that has the hub's kubeconfig under the key kubeconfig" }}
{{- end }}
{{- range .namespaces }}
{{- if has . (list "karmada-cluster" "karmada-system" "kube-system") }}
{{- fail (printf "karmada.namespaces cannot list %s, where Karmada keeps its own credentials and those of its members" .) }}
{{- end }}
{{- end }}
{{- end }}
