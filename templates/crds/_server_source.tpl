{{- define "modelkeel.server.source" -}}
description: Where to fetch the model from. Modelkeel then mounts it at path, read-only, so the template needs no volume for it.
type: object
required: [uri]
properties:
  uri:
    description: "A folder: hf://owner/repository@revision, s3://bucket/prefix, oci://registry/repository:tag or https://host/folder/."
    type: string
    maxLength: 2048
    x-kubernetes-validations:
      - rule: self.matches('^(hf|s3|oci|https?)://.')
        message: must begin with hf://, s3://, oci:// or https://
      - rule: "!self.matches('[?]|^hf://[^/@]*:[^/]*@|^(s3|oci|https?)://[^/]*@')"
        message: may have no user, password or query, since it is shown in statuses and logs; put credentials in the Secret of secretName
  secretName:
    description: >-
      A Secret with HF_TOKEN and HF_ENDPOINT, with AWS_ variables, or with HTTPS_PROXY, HTTP_PROXY and NO_PROXY.
      For oci://, an image pull Secret. Only the init container that fetches can read it.
    {{- include "schemas.objectName" . | nindent 4 }}
  signatureFrom:
    description: The signature, for a source that has none of its own. `kubectl modelkeel sign URI` makes one.
    type: object
    required: [configMapKeyRef]
    properties:
      configMapKeyRef:
        description: A key of a ConfigMap in the server's namespace.
        type: object
        required: [name, key]
        properties:
          name:
            description: The ConfigMap's name.
            {{- include "schemas.objectName" . | nindent 12 }}
          key:
            description: The key that has the signature.
            type: string
            maxLength: 253
            pattern: '^[-._a-zA-Z0-9]+$'
  cache:
    description: Keep the model in a volume that pods share, so that it is downloaded once. It needs digest. Without it, each pod fetches into an emptyDir.
    type: object
    required: [volume]
    properties:
      volume:
        description: The name of a claim or a hostPath among the template's volumes. No container needs to mount it.
        {{- include "schemas.dnsLabel" . | nindent 8 }}
      maxSize:
        description: The most that this namespace's models may take of the volume, such as 500Gi. The oldest that are not in use are dropped to make room.
        {{- include "schemas.bytes" . | nindent 8 }}
  insecure:
    description: Allow plain http. Certificates are still checked.
    type: boolean
  caBundle:
    description: One or more certificates in PEM that are trusted beside the public authorities.
    type: string
    minLength: 1
    maxLength: 65536
x-kubernetes-validations:
  - rule: "!self.uri.startsWith('http://') || has(self.insecure) && self.insecure"
    fieldPath: .uri
    message: "is plain http, which needs insecure: true"
{{- end }}
