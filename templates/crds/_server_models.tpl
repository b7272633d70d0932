{{- define "modelkeel.server.models" -}}
description: The models that must verify before the server starts, and for as long as it serves.
type: array
maxItems: 16
x-kubernetes-list-type: map
x-kubernetes-list-map-keys: [path]
items:
  type: object
  required: [path, signer]
  properties:
    path:
      description: A folder or a single file on one of the server's volumes, as the server sees it.
      type: string
      maxLength: 1024
      x-kubernetes-validations:
        - rule: self.startsWith('/')
          message: must be an absolute path
    signature:
      description: >-
        The signature file. Absolute, or relative to the model's folder (for a single file, to the folder
        that it lies in).
      type: string
      minLength: 1
      maxLength: 1024
      default: model.sig
    digest:
      description: Accept only the model with this digest, which `kubectl modelkeel sign` prints.
      type: string
      pattern: '^sha256:[0-9a-fA-F]{64}$'
    signer: {{- include "modelkeel.server.signer" . | nindent 6 }}
    ignorePaths:
      description: Literal paths, relative to the model, at and below which unsigned files may lie.
      type: array
      maxItems: 64
      items:
        type: string
        maxLength: 512
        x-kubernetes-validations:
          - rule: "!self.matches('^/|(^|/)[.][.](/|$)|^([.]/*)?([.]/+)*[.]?$')"
            message: must be a path inside the model, relative to it
    ignoreUnsignedFiles:
      description: Let unsigned files lie anywhere in the model.
      type: boolean
      default: false
    allowSymlinks:
      description: Follow symbolic links in the model, as far as they stay on its volumes. The signature can allow that too.
      type: boolean
      default: false
    allowExpiredCertificate:
      description: >-
        Accept a certificate chain that has expired, if it was valid when the signer's certificate was issued.
        It needs digest, which then vouches for the model's content.
      type: boolean
  x-kubernetes-validations:
    - rule: "!has(self.allowExpiredCertificate) || !self.allowExpiredCertificate || has(self.digest)"
      fieldPath: .allowExpiredCertificate
      message: needs digest, because an expired certificate no longer vouches for the model's content
{{- end }}

{{- define "modelkeel.server.signer" -}}
description: Whose signature is trusted. Give exactly one field.
type: object
properties:
  name:
    description: A signer from the chart's trust.signers. The platform team can rotate or withdraw it without a rollout.
    {{- include "schemas.dnsLabel" . | nindent 4 }}
  publicKey:
    description: One or more ECDSA public keys in PEM. Any of them may have signed.
    type: string
    minLength: 1
    maxLength: 16384
  certificateAuthority:
    description: One or more certificates in PEM. The signer's certificate must lead to one of them, and be valid now unless allowExpiredCertificate is set.
    type: string
    minLength: 1
    maxLength: 65536
  keyless:
    description: A Sigstore identity. It is verified offline.
    type: object
    required: [issuer, trustedRoot]
    properties:
      identity:
        description: An e-mail address, or the URL of a workflow.
        type: string
        minLength: 1
        maxLength: 1024
      identityRegexp:
        description: In place of identity, a regular expression that must match the whole of it.
        type: string
        minLength: 1
        maxLength: 1024
      issuer:
        description: The URL of the identity's OpenID provider.
        type: string
        minLength: 1
        maxLength: 1024
      trustedRoot:
        description: The content of the Sigstore instance's trusted_root.json.
        type: string
        minLength: 1
        maxLength: 65536
    x-kubernetes-validations:
      - rule: has(self.identity) != has(self.identityRegexp)
        message: needs exactly one of identity and identityRegexp
x-kubernetes-validations:
  - rule: "[has(self.name), has(self.publicKey), has(self.certificateAuthority), has(self.keyless)].exists_one(given, given)"
    message: needs exactly one of name, publicKey, certificateAuthority and keyless
{{- end }}

{{- define "modelkeel.server.continuousValidation" -}}
description: How the models are checked once the server runs.
type: object
default: {}
properties:
  enabled:
    description: If false, the models are verified once, before the server starts.
    type: boolean
    default: true
  interval:
    description: The pause between two checks of every byte.
    default: 5m
    {{- include "schemas.duration" (dict "min" "1s") | nindent 4 }}
  watch:
    description: Check a file as soon as it changes.
    type: boolean
    default: true
  failureThreshold:
    description: >-
      The pod leaves the Service on this many failed checks in a row, which count at most once per
      interval. With 0 it never does.
    default: 1
    {{- include "schemas.int32" (dict "min" 0) | nindent 4 }}
  cutConnections:
    description: >-
      Lead the Service's TCP ports through the agent, which resets open connections when the pod is revoked.
      Without it, only new connections stop.
    type: boolean
    default: false
  recovery:
    description: >-
      What becomes of a pod that was revoked because its files changed, once they verify again. Replace
      deletes it, since its server may still hold the bad bytes. Resume lets it serve again.
    type: string
    enum: [Replace, Resume]
    default: Replace
{{- end }}

{{- define "modelkeel.server.agent" -}}
description: Adjusts the sidecar that verifies the models.
type: object
properties:
  resources:
    description: Overrides the agent's requests and limits, resource by resource.
    {{- include "schemas.kubernetes" "ResourceRequirements" | nindent 4 }}
  securityContext:
    description: Overrides the agent's security context, field by field.
    {{- include "schemas.kubernetes" "SecurityContext" | nindent 4 }}
  port:
    description: >-
      The agent's port, for pods that share the host's network. By default the first from 9913 that the
      pod does not use. With cutConnections it also takes the next free port for each of the Service's.
    {{- include "schemas.port" . | nindent 4 }}
{{- end }}
