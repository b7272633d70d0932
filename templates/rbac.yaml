{{- include "modelkeel.defaults" . -}}
{{- if not .Values.karmada.apiServer -}}
{{- $name := include "modelkeel.name" . -}}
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
  - apiGroups: [modelkeel.dev]
    resources: [modelservers]
    verbs: [get, list, watch]
  - apiGroups: [modelkeel.dev]
    resources: [modelservers/status, modelserverrevisions/status]
    verbs: [update]
  # Some clusters, such as OpenShift, demand this for an owner reference with blockOwnerDeletion. No finalizer is set.
  - apiGroups: [modelkeel.dev]
    resources: [modelservers/finalizers]
    verbs: [update]
  - apiGroups: [modelkeel.dev]
    resources: [modelserverrevisions]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [apps]
    resources: [deployments/scale]
    verbs: [update]
  # For servers with `group`. The CRD need not exist.
  - apiGroups: [leaderworkerset.x-k8s.io]
    resources: [leaderworkersets]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [leaderworkerset.x-k8s.io]
    resources: [leaderworkersets/scale]
    verbs: [update]
  - apiGroups: [""]
    resources: [services]
    verbs: [get, list, watch, create, update, patch, delete]
  # Snapshots, what they are made from, and each server's copies of its named signers and its pins.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, update, patch, delete]
  # Whether a rollback has to meet the namespace's rule on verification.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  # To say what is missing, and why a pod does not start. No Secret's value is kept.
  - apiGroups: [""]
    resources: [secrets, persistentvolumeclaims, serviceaccounts]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [list, watch]
  # Whether a policy admits the server's port, and not the agent's in front of it.
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [watch]
  - apiGroups: [k8s.cni.cncf.io]
    resources: [network-attachment-definitions]
    verbs: [get]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims, resourceclaimtemplates]
    verbs: [get]
  {{- if .Values.imports.enabled }}
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, update, patch, delete]
  {{- end }}
  # A pod is only ever created as a dry run, to hear why it would be refused.
  # One that hangs is deleted, and so is one that was revoked for changed files.
  # Annotations hand over signers, pins and a proxy's settings, and say which pods are idle.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  {{- range $addon := .Values.addons }}
  - apiGroups: [{{ regexReplaceAll "/?[^/]*$" $addon.apiVersion "" | quote }}]
    resources: [{{ $addon.resource | quote }}]
    verbs: [get, list, watch, create, patch, delete]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  {{- include "modelkeel.metadata" . | nindent 2 }}
rules:
  # Leader election.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [modelkeel]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
{{- range $kind := list "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $name | quote }}
  {{- if eq $kind "Role" }}
  namespace: {{ $.Release.Namespace | quote }}
  {{- end }}
  {{- include "modelkeel.metadata" $ | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ $name | quote }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
{{- end }}
