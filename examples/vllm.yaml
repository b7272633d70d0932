# vLLM on one GPU. An init container fetches the model with its model.sig, and the agent verifies
# it before vLLM starts, so the hub need not be trusted.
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
  # OpenAI clients keep their connections open.
  continuousValidation: {cutConnections: true}
  progressDeadlineSeconds: 3600 # for the image, the download and the start together
  # To publish it through a Gateway. Without the timeout, some gateways cut a streamed reply.
  # addons: [{name: httproute, params: {hostname: llm.example.com, timeout: 0s}}]
  service:
    ports:
      - {port: 80, targetPort: http}
  template:
    spec:
      terminationGracePeriodSeconds: 150
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        # The image's user `vllm`. PyTorch fails under a uid that has no name.
        runAsUser: 2000
        runAsGroup: 0
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: fetch
          image: vllm/vllm-openai:v0.26.0
          command:
            - sh
            - -ec
            - |
              hf download example/llm --revision v1 --local-dir /models/llm-v1
              # hf's own records are not signed.
              rm -rf /models/llm-v1/.cache
          env:
            - name: HF_TOKEN
              valueFrom:
                secretKeyRef: {name: hf-token, key: token, optional: true}
          resources:
            requests: {cpu: "1", memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: models, mountPath: /models}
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
            # By default SIGTERM aborts the requests that are running.
            - --shutdown-timeout=120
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
            - {name: models, mountPath: /models/llm-v1, subPath: llm-v1, readOnly: true}
            - {name: home, mountPath: /home/vllm}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - name: models
          emptyDir: {}
        # The compile cache is code that nobody signed, so it stays off shared storage.
        - name: home
          emptyDir: {}
        - name: shm
          emptyDir: {medium: Memory, sizeLimit: 2Gi}
