# Ollama on one GPU, serving the model `llm` from a signed store: its manifests and blobs together.
apiVersion: modelkeel.dev/v1alpha1
kind: ModelServer
metadata:
  name: ollama
spec:
  models:
    - path: /models/ollama-v1
      # Pin what `sign` printed, or an older store of this signer passes too.
      # digest: sha256:…
      signer: {name: release}
  # To publish it through a Gateway:
  # addons: [{name: httproute, params: {hostname: llm.example.com}}]
  template:
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: ollama
          image: ollama/ollama:0.24.0
          args: [serve]
          env:
            - {name: OLLAMA_HOST, value: "0.0.0.0:11434"}
            - {name: OLLAMA_MODELS, value: /models/ollama-v1}
            # At its start Ollama would try to delete unused blobs and empty folders.
            - {name: OLLAMA_NOPRUNE, value: "1"}
            # A cloud model is answered elsewhere, from files that nobody verified.
            - {name: OLLAMA_NO_CLOUD, value: "1"}
            - {name: OLLAMA_KEEP_ALIVE, value: "-1"}
            # It writes a key to ~/.ollama, and does not start if it cannot.
            - {name: HOME, value: /tmp}
          ports:
            - {name: http, containerPort: 11434}
          resources:
            requests: {cpu: "4", memory: 16Gi}
            limits: {memory: 16Gi, nvidia.com/gpu: 1}
          # Ollama answers HTTP with no model loaded. An empty prompt loads one.
          startupProbe:
            exec:
              command: [ollama, run, llm, ""]
            periodSeconds: 10
            timeoutSeconds: 300
            failureThreshold: 12
          readinessProbe:
            httpGet: {path: /api/version, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            # No setting turns off pull, create, copy and delete in the API. Here they cannot write.
            - {name: models, mountPath: /models/ollama-v1, subPath: ollama-v1, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: models
          persistentVolumeClaim: {claimName: models, readOnly: true}
        - name: tmp
          emptyDir: {}
