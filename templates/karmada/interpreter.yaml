{{- include "modelkeel.defaults" . -}}
{{- if .Values.karmada.apiServer -}}
# There is no statusAggregation, so Karmada leaves the hub's status to the hub controller.
# This stays for as long as the CRDs do: without it, Karmada would give each member all of a server's replicas.
apiVersion: config.karmada.io/v1alpha1
kind: ResourceInterpreterCustomization
metadata:
  name: modelservers.modelkeel.dev
  {{- include "modelkeel.keptMetadata" . | nindent 2 }}
spec:
  target:
    apiVersion: modelkeel.dev/v1alpha1
    kind: ModelServer
  customizations:
    {{- range $operation, $script := dict
          "replicaResource" "replicas" "replicaRevision" "revise" "retention" "retain"
          "dependencyInterpretation" "dependencies" "healthInterpretation" "health" "statusReflection" "status" }}
    {{ $operation }}:
      luaScript: |
        {{- if eq $script "revise" }}
        local listedNamespaces = { {{- range $.Values.karmada.namespaces }}[{{ quote . }}] = true, {{ end -}} }
        {{- end }}
        {{- $.Files.Get (printf "files/karmada/%s.lua" $script) | trim | nindent 8 }}
    {{- end }}
{{- end }}
