apiVersion: apps/v1
kind: Deployment
metadata:
  labels:
    modelkeel.dev/placement: default
    modelkeel.dev/server: llm
  name: llm-default-73dcf5c4
  namespace: team
spec:
  revisionHistoryLimit: 0
  selector:
    matchLabels:
      modelkeel.dev/placement: default
      modelkeel.dev/server: llm
  strategy:
    rollingUpdate:
      maxSurge: 25%
      maxUnavailable: 25%
    type: RollingUpdate
  template:
    metadata:
      annotations:
        modelkeel.dev/template-hash: 7a10970994bf50ae
      labels:
        modelkeel.dev/placement: default
        modelkeel.dev/server: llm
    spec:
      containers:
      - image: v1
        lifecycle:
          preStop:
            sleep:
              seconds: 5
        name: a
        ports:
        - containerPort: 8080
          name: modelkeel
          protocol: TCP
        resources: {}
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /models
          name: m
      enableServiceLinks: false
      initContainers:
      - command:
        - /modelkeel/bin/agent
        env:
        - name: MODELKEEL_CONFIG
          value: '{"port":9913,"stateDir":"/modelkeel/state","models":[{"path":"/models/llm","signature":"model.sig","publicKey":"-----BEGIN
            PUBLIC KEY-----\nMFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAETL2SKle65GUrrpXsuApEx7sDfP3d\n6WZSZ15AUUQmgdNGVpxhALFTTRjWnhjPm5diTv8QqVJmwahThGwIyvfAvQ==\n-----END
            PUBLIC KEY-----\n"}],"mounts":[{"path":"/models","writable":true}],"continuous":true,"interval":0,"watch":true,"failureThreshold":1,"replace":true}'
        - name: MODELKEEL_POD_UID
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: metadata.uid
        image: agent:1
        name: modelkeel-agent
        ports:
        - containerPort: 9913
          name: modelkeel-agent
          protocol: TCP
        readinessProbe:
          failureThreshold: 1
          httpGet:
            path: /readyz
            port: 9913
          periodSeconds: 1
          timeoutSeconds: 5
        resources:
          requests:
            cpu: 10m
            memory: 32Mi
        restartPolicy: Always
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
          runAsNonRoot: true
          seccompProfile:
            type: RuntimeDefault
        startupProbe:
          failureThreshold: 2147483647
          httpGet:
            path: /startupz
            port: 9913
          periodSeconds: 1
          timeoutSeconds: 60
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /models
          name: m
          readOnly: true
        - mountPath: /var/run/secrets/kubernetes.io/serviceaccount
          name: modelkeel-state
          readOnly: true
        - mountPath: /modelkeel/state
          name: modelkeel-state
      volumes:
      - emptyDir:
          medium: Memory
          sizeLimit: 1Mi
        name: modelkeel-state
status: {}
