{{- define "modelkeel.server.source" -}}
description: Where to fetch the model from. It is then mounted at path, read-only.
type: object
required: [uri]
properties:
  uri:
    description: A folder, as in hf://owner/repository@revision, s3://bucket/prefix (or gs or az), oci://registry/repository:tag or https://host/folder/.
    type: string
    maxLength: 2048
    x-kubernetes-validations:
      - rule: self.matches('^(hf|s3|gs|az|oci|https?)://.')
        message: must begin with hf://, s3://, gs://, az://, oci:// or https://
      - rule: "!self.matches('[?]|^hf://[^/@]*:[^/]*@|^(s3|gs|az|oci|https?)://[^/]*@')"
        message: may have no user, password or query, since it is shown in statuses and logs; put credentials in the Secret of secretName
  {{- range $field, $verb := dict "include" "Fetch only" "exclude" "Leave out" }}
  {{ $field }}:
    description: {{ $verb }} the files and folders of an unsigned model that match a pattern, such as *.json.
    type: array
    maxItems: 64
    items: {type: string, minLength: 1, maxLength: 512}
  {{- end }}
  secretName:
    description: A Secret with variables such as HF_TOKEN, or an image pull Secret. Only the fetcher can read it.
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
    description: Keep the model in a volume that pods share, in place of an emptyDir for each. It needs digest.
    type: object
    required: [volume]
    properties:
      volume:
        description: The name of a claim or a hostPath among the template's volumes. No container needs to mount it.
        {{- include "schemas.dnsLabel" . | nindent 8 }}
      maxSize:
        description: The most that this namespace's models may take, such as 500Gi. The oldest unused ones are dropped.
        {{- include "schemas.bytes" . | nindent 8 }}
  insecure:
    description: Allow plain http. Certificates are still checked.
    type: boolean
  caBundle:
    description: Certificates in PEM that are trusted beside the public ones.
    type: string
    minLength: 1
    maxLength: 65536
x-kubernetes-validations:
  - rule: "!self.uri.startsWith('http://') || has(self.insecure) && self.insecure"
    fieldPath: .uri
    message: "is plain http, which needs insecure: true"
{{- end }}
