{{/*
Fails an upgrade that would withdraw a signer by accident, or that means to withdraw one and would not.
It takes a dict of "signers" from the values, and "live", the data of the signers' ConfigMap in the cluster.
It prints nothing, so the chart renders the same where there is no cluster to ask.
*/}}
{{- define "modelkeel.checkWithdrawals" -}}
{{- $live := .live | default dict }}
{{- $trusted := list }}
{{- $dropped := list }}
{{- $flags := list }}
{{- range $name, $key := $live }}
{{- if $key }}
{{- $trusted = append $trusted $name }}
{{- if not (hasKey $.signers $name) }}
{{- $dropped = append $dropped $name }}
{{- $flags = append $flags (printf "--set trust.signers.%s.withdrawn=true" $name) }}
{{- end }}
{{- end }}
{{- end }}
{{- if $dropped }}
{{- fail (join "\n" (list
      (printf "trust.signers lacks what the cluster still trusts: %s. Every model that needs such a signer would stop serving." (join ", " $dropped))
      "To keep a signer, give its values again: with your values file, or with --reset-then-reuse-values."
      (printf "To withdraw it, use %s" (join " " $flags)))) }}
{{- end }}
{{- range $name, $signer := .signers }}
{{- if and $trusted $signer.withdrawn (eq 1 (len $signer)) (not (hasKey $live $name)) }}
{{- fail (printf "trust.signers.%s withdraws a signer that the cluster does not know; correct the name, or remove the entry. It trusts: %s" $name (join ", " $trusted)) }}
{{- end }}
{{- end }}
{{- end }}
