# Recorded by `make test-karmada KARMADA_FLAGS=-record=tests/hub/testdata`.
binding:
  apiVersion: work.karmada.io/v1alpha2
  kind: ResourceBinding
  metadata:
    annotations:
      policy.karmada.io/applied-placement: '{"clusterAffinity":{"clusterNames":["member3"]},"replicaScheduling":{"replicaSchedulingType":"Divided","replicaDivisionPreference":"Weighted","weightPreference":{"staticWeightList":[{"targetCluster":{"clusterNames":["member1"]},"weight":2},{"targetCluster":{"clusterNames":["member2"]},"weight":1}]}}}'
      propagationpolicy.karmada.io/name: vllm
      propagationpolicy.karmada.io/namespace: team-llw67
    creationTimestamp: "2026-12-26T19:40:21Z"
    finalizers:
    - karmada.io/binding-controller
    generation: 1
    labels:
      propagationpolicy.karmada.io/permanent-id: c3ee7aa1-52d9-49ab-a57b-5785251b38da
      resourcebinding.karmada.io/permanent-id: 5fd3c6d3-da65-4a18-af33-8593e3774897
    name: vllm-modelserver
    namespace: team-llw67
    ownerReferences:
    - apiVersion: modelkeel.dev/v1alpha1
      blockOwnerDeletion: true
      controller: true
      kind: ModelServer
      name: vllm
      uid: b36c69c3-7226-4762-899e-60eb900493bf
    resourceVersion: "1861"
    uid: 4410aca3-5b47-4165-af77-a570ea425046
  spec:
    conflictResolution: Abort
    placement:
      clusterAffinity:
        clusterNames:
        - member3
      replicaScheduling:
        replicaDivisionPreference: Weighted
        replicaSchedulingType: Divided
        weightPreference:
          staticWeightList:
          - targetCluster:
              clusterNames:
              - member1
            weight: 2
          - targetCluster:
              clusterNames:
              - member2
            weight: 1
    propagateDeps: true
    replicaRequirements: {}
    replicas: 3
    resource:
      apiVersion: modelkeel.dev/v1alpha1
      kind: ModelServer
      name: vllm
      namespace: team-llw67
      resourceVersion: "1839"
      uid: b36c69c3-7226-4762-899e-60eb900493bf
    schedulerName: default-scheduler
  status:
    conditions:
    - lastTransitionTime: "2026-12-26T19:40:21Z"
      message: '0/2 clusters are available: 2 cluster(s) did not match the placement
        cluster affinity constraint.'
      reason: NoClusterFit
      status: "False"
      type: Scheduled
clusterConditions:
  member1:
  - lastTransitionTime: "2026-12-26T19:33:26Z"
    message: collected complete APIEnablements from the cluster
    reason: Complete
    status: "True"
    type: CompleteAPIEnablements
  - lastTransitionTime: "2026-12-26T19:33:26Z"
    message: cluster is healthy and ready to accept workloads
    reason: ClusterReady
    status: "True"
    type: Ready
  member2:
  - lastTransitionTime: "2026-12-26T19:33:30Z"
    message: collected complete APIEnablements from the cluster
    reason: Complete
    status: "True"
    type: CompleteAPIEnablements
  - lastTransitionTime: "2026-12-26T19:39:13Z"
    message: cluster is healthy and ready to accept workloads
    reason: ClusterReady
    status: "True"
    type: Ready
server:
  apiVersion: modelkeel.dev/v1alpha1
  kind: ModelServer
  metadata:
    annotations:
      modelkeel.dev/hub-references: '{"faults":[]}'
      propagationpolicy.karmada.io/name: vllm
      propagationpolicy.karmada.io/namespace: team-llw67
    creationTimestamp: "2026-12-26T19:40:14Z"
    generation: 1
    labels:
      propagationpolicy.karmada.io/permanent-id: c3ee7aa1-52d9-49ab-a57b-5785251b38da
    name: vllm
    namespace: team-llw67
    resourceVersion: "1870"
    uid: b36c69c3-7226-4762-899e-60eb900493bf
  spec:
    continuousValidation:
      cutConnections: false
      enabled: true
      failureThreshold: 1
      interval: 5m
      recovery: Replace
      watch: true
    minReadySeconds: 0
    models:
    - allowSymlinks: false
      ignoreUnsignedFiles: false
      path: /models/llm
      signature: model.sig
      signer:
        publicKey: |
          -----BEGIN PUBLIC KEY-----
          MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAEd1ne3fmZBV6J9X+UPIXKOLCxnv9l
          uF2hqm+Ji0rAwlCoH1+cMqxbvJeMSXOtHGuX6FQq0ZHdLMxeiFk/uU4MIw==
          -----END PUBLIC KEY-----
    progressDeadlineSeconds: 1800
    replicas: 3
    revisionHistoryLimit: 5
    rollout:
      collisionProtection: Prevent
      onFailure: Halt
    service:
      type: ClusterIP
    template:
      metadata: {}
      spec:
        containers:
        - args:
          - --weights
          - /models/llm/weights.bin
          image: localhost/standin:test
          name: server
          ports:
          - containerPort: 8000
            protocol: TCP
          readinessProbe:
            httpGet:
              path: /health
              port: 8000
            periodSeconds: 1
            timeoutSeconds: 5
          resources: {}
          volumeMounts:
          - mountPath: /models
            name: models
            readOnly: true
        volumes:
        - hostPath:
            path: /var/lib/modelkeel-shared/team-llw67
          name: models
