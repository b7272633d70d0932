# vLLM on one GPU. Modelkeel fetches the model from the Hugging Face Hub and verifies it before vLLM starts, so the Hub need not be trusted.
apiVersion: modelkeel.dev/v1alpha1
kind: ModelServer
metadata:
  name: vllm
spec:
  models:
    - path: /models/llm-v1
      # Pin what `sign` printed, or the hub can hand out any model of this signer.
      # digest: sha256:…
      signer: {name: release}
      source:
        uri: hf://example/llm@v1
        # secretName: hf-token # with the key HF_TOKEN, for a private or gated repository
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
        # The image's user `vllm`. PyTorch fails under a uid that has no name.
        runAsUser: 2000
        runAsGroup: 0
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: vllm
          image: vllm/vllm-openai:v0.26.0
          command: [vllm, serve]
          args:
            - /models/llm-v1
            - --served-model-name=llm
            - --load-format=safetensors
            - --max-model-len=8192
            - --port=8000
          env:
            - {name: HF_HUB_OFFLINE, value: "1"}
            - {name: VLLM_ALLOW_RUNTIME_LORA_UPDATING, value: "0"}
            - {name: VLLM_NO_USAGE_STATS, value: "1"}
            - {name: HOME, value: /home/vllm}
          ports:
            - {name: http, containerPort: 8000}
          resources:
            requests: {cpu: "4", memory: 24Gi}
            limits: {memory: 24Gi, nvidia.com/gpu: 1}
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 5
            failureThreshold: 240
          readinessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: home, mountPath: /home/vllm}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        # The compile cache is code that nobody signed, so it stays off shared storage.
        - name: home
          emptyDir: {}
        - name: shm
          emptyDir: {medium: Memory, sizeLimit: 2Gi}
