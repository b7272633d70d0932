# vLLM over two nodes with one GPU each, which needs LeaderWorkerSet. Each pod fetches and verifies the whole model, and runs half of its layers.
# The pods talk on port 29501 of the leader and on random ports of both, with no authentication or encryption.
# Whoever reaches those ports can run code in vLLM, so keep other pods away from them with a NetworkPolicy.
apiVersion: modelkeel.dev/v1alpha1
kind: ModelServer
metadata:
  name: vllm-group
spec:
  models:
    - path: /models/llm-v1
      # Pin what `sign` printed, or the hub can hand out any model of this signer.
      # digest: sha256:…
      signer: {name: release}
      source:
        uri: hf://example/llm@v1
        # secretName: hf-token # with the key HF_TOKEN, for a private or gated repository
  group:
    size: 2
    worker:
      # These replace the container's args. A headless vLLM has no HTTP port to probe.
      args: [--headless]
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
          # What the leader and the workers share. LeaderWorkerSet sets the LWS variables.
          command:
            - vllm
            - serve
            - /models/llm-v1
            - --served-model-name=llm
            - --load-format=safetensors
            - --max-model-len=8192
            - --distributed-executor-backend=mp
            - --tensor-parallel-size=1 # the GPUs of one pod
            - --pipeline-parallel-size=$(LWS_GROUP_SIZE)
            - --nnodes=$(LWS_GROUP_SIZE)
            - --node-rank=$(LWS_WORKER_INDEX)
            - --master-addr=$(LWS_LEADER_ADDRESS)
            - --master-port=29501
          args: [--port=8000]
          env:
            - {name: HF_HUB_OFFLINE, value: "1"}
            - {name: VLLM_ALLOW_RUNTIME_LORA_UPDATING, value: "0"}
            - {name: VLLM_NO_USAGE_STATS, value: "1"}
            - {name: HOME, value: /home/vllm}
            # The address that vLLM gives to the other pods.
            - name: VLLM_HOST_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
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
