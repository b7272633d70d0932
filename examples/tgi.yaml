# Text Generation Inference on one GPU, serving a signed folder of safetensors from a bucket.
apiVersion: modelkeel.dev/v1alpha1
kind: ModelServer
metadata:
  name: tgi
spec:
  models:
    - path: /models/tgi-v1
      # Pin what `sign` printed, or an older model of this signer passes too.
      # digest: sha256:…
      signer: {name: release}
      source:
        uri: s3://models/tgi-v1
        # secretName: model-credentials # with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, unless the pod has a workload identity
  # To publish it through a Gateway:
  # addons: [{name: httproute, params: {hostname: llm.example.com}}]
  service:
    ports:
      - {port: 80, targetPort: http}
  template:
    spec:
      automountServiceAccountToken: false
      # The image keeps its Python under /root, so only root can start it. It meets the
      # `baseline` Pod Security level, not `restricted`.
      securityContext:
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: tgi
          image: registry.example.com/text-generation-inference:3.3.7 # use Hugging Face's image
          args:
            # Give no --revision: with one, the router looks to the hub or its cache even for a folder.
            - --model-id=/models/tgi-v1
            - --max-total-tokens=8192
            # The default is $HOSTNAME, which in a pod is a name and not an address.
            - --hostname=0.0.0.0
            - --port=8080
            - --usage-stats=off
          env:
            - {name: HF_HUB_OFFLINE, value: "1"}
            - {name: HF_HOME, value: /data}
          ports:
            - {name: http, containerPort: 8080}
          resources:
            requests: {cpu: "4", memory: 24Gi}
            limits: {memory: 24Gi, nvidia.com/gpu: 1}
          # /health may generate a token, so it gets more than the default second.
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 240
          readinessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: cache, mountPath: /data}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        # Empty at each start, so the hub's cache holds no other model.
        - name: cache
          emptyDir: {}
        - name: shm
          emptyDir: {medium: Memory, sizeLimit: 1Gi}
