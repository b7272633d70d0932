# Triton Inference Server on one GPU, serving a signed model repository over HTTP and gRPC.
apiVersion: modelkeel.dev/v1alpha1
kind: ModelServer
metadata:
  name: triton
spec:
  models:
    - path: /models/triton-v1
      # Pin what `sign` printed, or an older repository of this signer passes too.
      # digest: sha256:…
      signer: {name: release}
      source:
        uri: oci://registry.example.com/team/triton:v1
        # secretName: model-credentials # an image pull Secret
  service:
    # Metrics are left out, so that they pass no gate and a revoked pod can be scraped.
    ports:
      - {name: http, port: 8000, targetPort: http}
      - {name: grpc, port: 8001, targetPort: grpc, appProtocol: kubernetes.io/h2c}
  template:
    spec:
      terminationGracePeriodSeconds: 90
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000 # the image's user `triton-server`
        runAsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: triton
          image: registry.example.com/tritonserver:26.05-py3 # use NVIDIA's image
          args:
            - tritonserver
            # One level below what is signed. Triton takes any folder for a model, and at the top
            # one named .git or .github would not be checked.
            - --model-repository=/models/triton-v1/repository
            # `poll` would load a change before it is verified, and `explicit` lets clients upload models.
            - --model-control-mode=none
            - --disable-auto-complete-config
            - --strict-readiness=true
            - --exit-timeout-secs=60
          env:
            # The Python backend would put __pycache__ beside model.py.
            - {name: PYTHONDONTWRITEBYTECODE, value: "1"}
            - {name: HF_HUB_OFFLINE, value: "1"}
            - {name: HOME, value: /tmp}
          ports:
            - {name: http, containerPort: 8000}
            - {name: grpc, containerPort: 8001}
            - {name: metrics, containerPort: 8002}
          resources:
            requests: {cpu: "4", memory: 16Gi}
            limits: {memory: 16Gi, nvidia.com/gpu: 1}
          startupProbe:
            httpGet: {path: /v2/health/ready, port: http}
            periodSeconds: 5
            failureThreshold: 180
          readinessProbe:
            httpGet: {path: /v2/health/ready, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /v2/health/live, port: http}
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - name: tmp
          emptyDir: {}
        # Python models get their tensors through shared memory.
        - name: shm
          emptyDir: {medium: Memory, sizeLimit: 2Gi}
