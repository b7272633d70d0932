{{/*
Kubernetes' probe, with its rules enforced at admission and its port optional.
Takes the field's name: readinessProbe, livenessProbe or startupProbe.
*/}}
{{- define "schemas.probe" -}}
{{- $probe := include "schemas.k8s.Probe" dict | fromYaml }}
{{- $fields := $probe.properties }}
{{- $port := include "schemas.intOrString" (dict "min" 1 "max" 65535 "pattern" "^[-a-z0-9]{1,15}$") | fromYaml }}
{{- $_ := set $fields.httpGet.properties "port" $port }}
{{- $_ := set $fields.tcpSocket.properties "port" $port }}
{{- $_ := set $fields.grpc.properties "port" (include "schemas.port" dict | fromYaml) }}
{{- $_ := set $fields.httpGet.properties.scheme "enum" (list "HTTP" "HTTPS") }}
{{- $_ := set $fields.exec "required" (list "command") }}
{{- $_ := set $fields.exec.properties.command "minItems" 1 }}
{{- $_ := set $fields.initialDelaySeconds "minimum" 0 }}
{{- range list "timeoutSeconds" "periodSeconds" "successThreshold" "failureThreshold" "terminationGracePeriodSeconds" }}
{{- $_ := set (get $fields .) "minimum" 1 }}
{{- end }}
{{- if ne . "readinessProbe" }}{{ $_ := set $fields.successThreshold "maximum" 1 }}{{ end -}}
type: object
properties: {{ toJson $fields }}
x-kubernetes-validations:
  - rule: (has(self.httpGet)?1:0) + (has(self.exec)?1:0) + (has(self.tcpSocket)?1:0) + (has(self.grpc)?1:0) == 1
    message: needs exactly one of httpGet, exec, tcpSocket and grpc
  {{- if eq . "readinessProbe" }}
  - rule: "!has(self.terminationGracePeriodSeconds)"
    message: a readiness probe kills nothing, so it has no terminationGracePeriodSeconds
  {{- end }}
{{- end }}

{{/* Continues the schema of an init container. */}}
{{- define "schemas.initContainerRules" -}}
x-kubernetes-validations:
  - rule: has(self.restartPolicy) || !has(self.readinessProbe) && !has(self.livenessProbe) && !has(self.startupProbe)
    message: an init container has a readinessProbe, livenessProbe or startupProbe only with restartPolicy Always
{{- end }}
