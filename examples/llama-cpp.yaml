# llama.cpp, serving one signed GGUF file from a claim. Sign the file's folder with
# `kubectl modelkeel sign`, and put your own public key and image in place of these.
apiVersion: modelkeel.dev/v1alpha1
kind: ModelServer
metadata:
  name: llama
spec:
  models:
    - path: /models/llama-v1
      signer:
        publicKey: |
          -----BEGIN PUBLIC KEY-----
          MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAETL2SKle65GUrrpXsuApEx7sDfP3d
          6WZSZ15AUUQmgdNGVpxhALFTTRjWnhjPm5diTv8QqVJmwahThGwIyvfAvQ==
          -----END PUBLIC KEY-----
  service:
    ports:
      - {port: 80, targetPort: http}
  template:
    spec:
      terminationGracePeriodSeconds: 90
      containers:
        - name: llama
          image: registry.example.com/llama.cpp:server
          args: [--model, /models/llama-v1/model.gguf, --host, 0.0.0.0, --port, "8080"]
          ports:
            - {name: http, containerPort: 8080}
          # /health answers 503 until the model is loaded.
          readinessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 2
          # llama.cpp cuts its streams on SIGTERM, so wait for the longest answer.
          lifecycle:
            preStop:
              sleep: {seconds: 60}
          volumeMounts:
            - {name: models, mountPath: /models, readOnly: true}
      volumes:
        - name: models
          persistentVolumeClaim: {claimName: models}
