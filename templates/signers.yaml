{{- include "modelkeel.defaults" . -}}
{{- if not .Values.karmada.apiServer -}}
{{- /*
A damaged signer would take every pod that uses it out of service, so as much
as a template can judge fails the install. The controller watches this
ConfigMap, and is not restarted for it.

A withdrawn signer's entry is empty, not absent: Helm 3 removes only the keys
of its last successful upgrade, but it overwrites any.
*/ -}}
{{- $armour := "^(?s:.*?)-----BEGIN %[1]s-----[ \\t\\r]*\\n[A-Za-z0-9+/=\\s]+\\n[ \\t]*-----END %[1]s-----" }}
{{- $data := dict }}
{{- range $name, $signer := .Values.trust.signers }}
{{- if $signer.withdrawn }}
{{- $_ := set $data $name "" }}
{{- continue }}
{{- end }}
{{- if ne 1 (list $signer.publicKey $signer.certificateAuthority $signer.keyless | compact | len) }}
{{- fail (printf "trust.signers.%s needs exactly one of publicKey, certificateAuthority and keyless" $name) }}
{{- end }}
{{- range $field, $block := dict "publicKey" "PUBLIC KEY" "certificateAuthority" "CERTIFICATE" }}
{{- with get $signer $field }}
{{- if or (not (regexMatch (printf $armour $block) .)) (contains "PRIVATE KEY" .) }}
{{- fail (printf "trust.signers.%s.%s must be PEM in UTF-8, not UTF-16, with a %s and no private key, with its line breaks; use --set-file, or `%s: |`" $name $field $block $field) }}
{{- end }}
{{- range $i, $text := splitList "-----BEGIN " . | rest }}
{{- if not (include "modelkeel.isWholeBlock" $text) }}
{{- fail (printf "trust.signers.%s.%s: PEM block %d is cut short or damaged" $name $field (add1 $i)) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- with $signer.keyless }}
{{- if eq (empty .identity) (empty .identityRegexp) }}
{{- fail (printf "trust.signers.%s.keyless needs exactly one of identity and identityRegexp" $name) }}
{{- end }}
{{- if not (.trustedRoot | trimPrefix "\ufeff" | fromJson).mediaType }}
{{- fail (printf "trust.signers.%s.keyless.trustedRoot must be the content of a trusted_root.json; use --set-file" $name) }}
{{- end }}
{{- /* With an empty alternative, only a pattern that does not compile fails to match. */}}
{{- if not (regexMatch (printf "%s|" (.identityRegexp | default "")) "") }}
{{- fail (printf "trust.signers.%s.keyless.identityRegexp is not a regular expression" $name) }}
{{- end }}
{{- end }}
{{- $_ := set $data $name (omit $signer "withdrawn" | toJson) }}
{{- end }}
{{- $configMap := printf "%s-signers" (include "modelkeel.name" .) }}
{{- include "modelkeel.checkWithdrawals" (dict "signers" .Values.trust.signers "live" (lookup "v1" "ConfigMap" .Release.Namespace $configMap).data) -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $configMap | quote }}
  namespace: {{ .Release.Namespace | quote }}
  {{- include "modelkeel.metadata" . | nindent 2 }}
data: {{- toYaml $data | nindent 2 }}
{{- end }}
