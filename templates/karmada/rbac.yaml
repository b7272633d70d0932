{{- include "modelkeel.defaults" . -}}
{{- if .Values.karmada.apiServer -}}
{{- $name := printf "%s-hub" (include "modelkeel.name" .) -}}
# The hub controller's identity and rights, on the Karmada API server.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  {{- include "modelkeel.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name | quote }}
  {{- include "modelkeel.metadata" . | nindent 2 }}
rules:
  # The admission policy hub.modelkeel.dev limits the patch to one annotation.
  - apiGroups: [modelkeel.dev]
    resources: [modelservers]
    verbs: [list, watch, patch]
  - apiGroups: [modelkeel.dev]
    resources: [modelservers/status]
    verbs: [update]
  - apiGroups: [work.karmada.io]
    resources: [resourcebindings]
    verbs: [list, watch]
  - apiGroups: [cluster.karmada.io]
    resources: [clusters]
    verbs: [list, watch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
---
# This is bound only in karmada.namespaces, since other Secrets on a hub hold the members' admin tokens.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ printf "%s-sources" $name | quote }}
  {{- include "modelkeel.metadata" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [configmaps, secrets, serviceaccounts]
    verbs: [get, list, watch]
---
# Leader election. Every hub has this namespace, and Karmada does not copy it to the members.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name | quote }}
  namespace: kube-system
  {{- include "modelkeel.metadata" . | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [modelkeel-hub]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
---
# The chart creates the lease, since the right to create one cannot be limited to a name.
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: modelkeel-hub
  namespace: kube-system
  {{- include "modelkeel.metadata" . | nindent 2 }}
{{- $bindings := list (dict "kind" "ClusterRole" "role" $name) (dict "kind" "Role" "role" $name "namespace" "kube-system") }}
{{- range .Values.karmada.namespaces }}
{{- $bindings = append $bindings (dict "kind" "ClusterRole" "role" (printf "%s-sources" $name) "namespace" .) }}
{{- end }}
{{- range $bindings }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ empty .namespace | ternary "ClusterRoleBinding" "RoleBinding" }}
metadata:
  name: {{ .role | quote }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  {{- include "modelkeel.metadata" $ | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ .kind }}
  name: {{ .role | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ $name | quote }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
{{- end }}
