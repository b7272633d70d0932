# llama.cpp on CPUs, serving one signed GGUF file from a claim. Put your own public key in place of this one.
apiVersion: modelkeel.dev/v1alpha1
kind: ModelServer
metadata:
  name: llama
spec:
  models:
    - path: /models/llama-v1
      # Pin what `sign` printed, or an older model of the same key passes too.
      # digest: sha256:…
      signer:
        publicKey: |
          -----BEGIN PUBLIC KEY-----
          MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAETL2SKle65GUrrpXsuApEx7sDfP3d
          6WZSZ15AUUQmgdNGVpxhALFTTRjWnhjPm5diTv8QqVJmwahThGwIyvfAvQ==
          -----END PUBLIC KEY-----
  # To publish it through a Gateway:
  # addons: [{name: httproute, params: {hostname: llm.example.com}}]
  service:
    ports:
      - {port: 80, targetPort: http}
  template:
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: llama
          image: registry.example.com/llama.cpp:server-b9282 # use ggml-org's image
          # Without --model it is a router, which loads the models that clients name.
          args:
            - --model
            - /models/llama-v1/model.gguf
            - --alias
            - llama
            - --offline
            - --ctx-size
            - "8192"
            - --threads
            - "4"
            - --metrics
            - --host
            - 0.0.0.0
            - --port
            - "8080"
          env:
            - {name: HOME, value: /tmp}
          ports:
            - {name: http, containerPort: 8080}
          resources:
            requests: {cpu: "4", memory: 8Gi}
            limits: {memory: 8Gi}
          # /health answers 503 until the model is loaded.
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 2
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: models, mountPath: /models/llama-v1, subPath: llama-v1, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: models
          persistentVolumeClaim: {claimName: models, readOnly: true}
        - name: tmp
          emptyDir: {}
