{{/* A router's pods have another name, so that the controller's selector does not match them. It takes a list of the root and the router's name. */}}
{{- define "modelkeel.routerSelector" -}}
app.kubernetes.io/name: modelkeel-router
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
modelkeel.dev/router: {{ last . | quote }}
{{- end }}

{{/* Fails unless a router's values can work. It takes a list of its name and its values. */}}
{{- define "modelkeel.checkRouter" -}}
{{- $name := first . }}
{{- $router := last . }}
{{- if eq (empty $router.keysSecret) (empty $router.anonymous) }}
{{- fail (printf "routers.%s needs either keysSecret, which names a Secret with the callers' keys, or anonymous: true, which admits everyone" $name) }}
{{- end }}
{{- if not $router.namespaces }}
{{- fail (printf "routers.%s needs namespaces, with the names that each may claim, as in {search: [llama-3, \"org/*\"]}" $name) }}
{{- end }}
{{- $earlier := dict }}
{{- range $namespace, $grants := $router.namespaces }}
{{- range $grant := $grants }}
{{- range $other, $owner := $earlier }}
{{- if or (eq $grant $other) (and (hasSuffix "*" $grant) (hasPrefix (trimSuffix "*" $grant) $other)) (and (hasSuffix "*" $other) (hasPrefix (trimSuffix "*" $other) $grant)) }}
{{- fail (printf "routers.%s.namespaces: %q of %s overlaps %q of %s, so one team could take the other's requests" $name $grant $namespace $other $owner) }}
{{- end }}
{{- end }}
{{- end }}
{{- range $grants }}{{ $_ := set $earlier . $namespace }}{{ end }}
{{- end }}
{{- end }}
