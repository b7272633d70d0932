{{- define "modelkeel.server.models" -}}
description: The models to verify. The server starts only after all have passed, and serves only while they pass.
type: array
maxItems: 16
x-kubernetes-list-type: map
x-kubernetes-list-map-keys: [path]
items:
  type: object
  required: [path]
  properties:
    path:
      description: The model's absolute path in the server's container. Without a source, it is a folder or a file on a volume.
      type: string
      maxLength: 1024
      x-kubernetes-validations:
        - rule: self.startsWith('/')
          message: must be an absolute path
    signature:
      description: The signature file, relative to the model's folder, to the folder of a single file, or to the source. It may be absolute.
      type: string
      minLength: 1
      maxLength: 1024
      default: model.sig
    digest:
      description: Accept only the model with this digest, which `kubectl modelkeel sign` prints.
      type: string
      pattern: '^sha256:[0-9a-fA-F]{64}$'
    signer: {{- include "modelkeel.server.signer" . | nindent 6 }}
    unsigned:
      description: In place of signer, trust the model as its source first gives it. Its files' names and hashes are then pinned.
      type: boolean
    source: {{- include "modelkeel.server.source" . | nindent 6 }}
    ignorePaths:
      description: Literal paths in the model that may hold unsigned files.
      type: array
      maxItems: 64
      items:
        type: string
        maxLength: 512
        x-kubernetes-validations:
          - rule: "!self.matches('^/|(^|/)[.][.](/|$)|^([.]/*)?([.]/+)*[.]?$')"
            message: must be a path inside the model, relative to it
    ignoreUnsignedFiles:
      description: Allow unsigned files anywhere in the model.
      type: boolean
      default: false
    allowSymlinks:
      description: Follow links in the model that stay on the pod's volumes, though its signature does not allow them.
      type: boolean
      default: false
    allowExpiredCertificate:
      description: Accept an expired certificate chain that was valid when its leaf was issued. It needs digest.
      type: boolean
  x-kubernetes-validations:
    - rule: has(self.signer) || has(self.unsigned) && self.unsigned
      message: "needs a signer (`kubectl modelkeel sign URI` signs a model where it is), or unsigned: true to trust its source as first fetched"
    - rule: "!has(self.unsigned) || !self.unsigned || has(self.source) && !has(self.signer) && !has(self.source.signatureFrom) && self.signature == 'model.sig'"
      fieldPath: .unsigned
      message: needs a source, and takes no signer, signature or signatureFrom
    - rule: "!has(self.signer) || !has(self.source) || !has(self.source.include) && !has(self.source.exclude)"
      fieldPath: .source
      message: takes include and exclude only if unsigned; a signature lists its files, so give them to `kubectl modelkeel sign URI`
    - rule: "!has(self.allowExpiredCertificate) || !self.allowExpiredCertificate || has(self.digest)"
      fieldPath: .allowExpiredCertificate
      message: needs digest, because an expired certificate no longer vouches for the model's content
    - rule: "!has(self.source) || !has(self.source.cache) || has(self.digest)"
      fieldPath: .source.cache
      message: needs digest, which names the model's folder in the cache
    - rule: "!has(self.source) || !self.signature.matches('^/|(^|/)[.][.]?(/|$)')"
      fieldPath: .signature
      message: must be a path inside the source, relative to it; for a signature that is kept elsewhere, use source.signatureFrom
{{- end }}

{{- define "modelkeel.server.signer" -}}
description: Who must have signed the model. Set exactly one of the fields.
type: object
properties:
  name:
    description: A signer in the chart's trust.signers, which can be rotated or withdrawn without a rollout.
    {{- include "schemas.dnsLabel" . | nindent 4 }}
  publicKey:
    description: One or more ECDSA public keys in PEM. Any of them may have signed.
    type: string
    minLength: 1
    maxLength: 16384
  certificateAuthority:
    description: Certificates in PEM. The signer's certificate must lead to one of them.
    type: string
    minLength: 1
    maxLength: 65536
  keyless:
    description: A Sigstore identity. The agent verifies the signature without using the network.
    type: object
    required: [issuer, trustedRoot]
    properties:
      identity:
        description: The signer's e-mail address, or the URL of the workflow that signed.
        type: string
        minLength: 1
        maxLength: 1024
      identityRegexp:
        description: A regular expression that must match the signer's whole identity. Use it in place of identity.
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
description: How the models are checked after the server has started.
type: object
default: {}
properties:
  enabled:
    description: If false, the models are verified once, before the server starts.
    type: boolean
    default: true
  interval:
    description: The pause between two full checks. Unset, it is 5 minutes or 20 times the last check, whichever is longer.
    {{- include "schemas.duration" (dict "min" "1s") | nindent 4 }}
  watch:
    description: Check a file as soon as it changes.
    type: boolean
    default: true
  failureThreshold:
    description: How many checks in a row, one for each interval, must fail before the pod leaves the Service. 0 means never.
    default: 1
    {{- include "schemas.int32" (dict "min" 0) | nindent 4 }}
  cutConnections:
    description: Route the Service's TCP ports through the agent, which resets a revoked pod's connections. Unset, it is on where possible, except with hostNetwork.
    type: boolean
  recovery:
    description: Replace deletes a pod that was revoked for changed files, as its server may have loaded them. Resume lets it serve once they verify.
    type: string
    enum: [Replace, Resume]
    default: Replace
{{- end }}

{{- define "modelkeel.server.agent" -}}
description: Settings for the agent, the sidecar that verifies the models.
type: object
properties:
  resources:
    description: Overrides the agent's requests and limits, resource by resource.
    {{- include "schemas.kubernetes" "ResourceRequirements" | nindent 4 }}
  securityContext:
    description: Overrides the agent's security context, field by field.
    {{- include "schemas.kubernetes" "SecurityContext" | nindent 4 }}
  port:
    description: The agent's port, by default the first free one from 9913. Set it with hostNetwork. The proxy and the gate take the next.
    {{- include "schemas.port" . | nindent 4 }}
{{- end }}
