# Recorded by `make test-karmada KARMADA_FLAGS=-record=tests/hub/testdata`.
binding:
  apiVersion: work.karmada.io/v1alpha2
  kind: ResourceBinding
  metadata:
    annotations:
      policy.karmada.io/applied-placement: '{"clusterAffinity":{"clusterNames":["member1","member2"]},"replicaScheduling":{"replicaSchedulingType":"Divided","replicaDivisionPreference":"Weighted","weightPreference":{"staticWeightList":[{"targetCluster":{"clusterNames":["member1"]},"weight":2},{"targetCluster":{"clusterNames":["member2"]},"weight":1}]}}}'
      propagationpolicy.karmada.io/name: vllm
      propagationpolicy.karmada.io/namespace: team-svw62
      resourcebinding.karmada.io/dependencies: '[{"apiVersion":"v1","kind":"Secret","namespace":"team-svw62","name":"token"}]'
    creationTimestamp: "2026-12-26T19:40:15Z"
    finalizers:
    - karmada.io/binding-controller
    - karmada.io/binding-dependencies-distributor
    generation: 3
    labels:
      propagationpolicy.karmada.io/permanent-id: 3d529416-6fe4-4c1b-b4d7-f9fda417c39e
      resourcebinding.karmada.io/permanent-id: 0f0c0ad8-fd4b-4247-ae99-eaea6f37b4d2
    name: vllm-modelserver
    namespace: team-svw62
    ownerReferences:
    - apiVersion: modelkeel.dev/v1alpha1
      blockOwnerDeletion: true
      controller: true
      kind: ModelServer
      name: vllm
      uid: 76fa0f18-fcae-4450-b157-50f1eaf23c0a
    resourceVersion: "1860"
    uid: 1e8abea9-5661-490f-a852-377bf44255a6
  spec:
    clusters:
    - name: member1
      replicas: 2
    - name: member2
      replicas: 1
    conflictResolution: Abort
    placement:
      clusterAffinity:
        clusterNames:
        - member1
        - member2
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
      namespace: team-svw62
      resourceVersion: "1720"
      uid: 76fa0f18-fcae-4450-b157-50f1eaf23c0a
    schedulerName: default-scheduler
  status:
    aggregatedStatus:
    - applied: true
      clusterName: member1
      health: Unhealthy
      status:
        assignedReplicas: 2
        desiredReplicas: 2
        generation: 1
        hubGeneration: 1
        status:
          blockers:
          - message: on the hub, Secret "token" does not exist (env TOKEN of container
              "server"); create it, or mark the reference optional
            reason: SourceNotFound
            revision: 1
            since: "2026-12-26T19:40:19Z"
          - message: 'a quota refuses the pod; raise it, or ask for less. exceeded
              quota: none, requested: pods=1, used: pods=0, limited: pods=0'
            placement: default
            reason: QuotaNotGranted
            revision: 1
            since: "2026-12-26T19:40:19Z"
          conditions:
          - message: on the hub, Secret "token" does not exist (env TOKEN of container
              "server"); create it, or mark the reference optional
            reason: SourceNotFound
            status: "False"
            type: Ready
          - reason: SourceNotFound
            status: "False"
            type: Available
          - message: ""
            reason: SourceNotFound
            status: "False"
            type: Stalled
          - message: no pod has finished a check yet
            reason: ModelVerifying
            status: Unknown
            type: ModelVerified
          - message: on the hub, Secret "token" does not exist (env TOKEN of container
              "server"); create it, or mark the reference optional
            reason: SourceNotFound
            status: "False"
            type: ReferencedDataReady
          - message: 'a quota refuses the pod; raise it, or ask for less. exceeded
              quota: none, requested: pods=1, used: pods=0, limited: pods=0'
            reason: QuotaNotGranted
            status: "False"
            type: QuotaGranted
          observedGeneration: 1
          readyReplicas: 0
          replicas: 0
    - applied: true
      clusterName: member2
      health: Unhealthy
      status:
        assignedReplicas: 1
        desiredReplicas: 1
        generation: 1
        hubGeneration: 1
        status:
          blockers:
          - message: on the hub, Secret "token" does not exist (env TOKEN of container
              "server"); create it, or mark the reference optional
            reason: SourceNotFound
            revision: 1
            since: "2026-12-26T19:40:18Z"
          conditions:
          - message: on the hub, Secret "token" does not exist (env TOKEN of container
              "server"); create it, or mark the reference optional
            reason: SourceNotFound
            status: "False"
            type: Ready
          - reason: SourceNotFound
            status: "False"
            type: Available
          - message: ""
            reason: SourceNotFound
            status: "False"
            type: Stalled
          - message: the last check of every running pod passed
            reason: Verified
            status: "True"
            type: ModelVerified
          - message: on the hub, Secret "token" does not exist (env TOKEN of container
              "server"); create it, or mark the reference optional
            reason: SourceNotFound
            status: "False"
            type: ReferencedDataReady
          - message: no pod is refused for quota
            reason: Granted
            status: "True"
            type: QuotaGranted
          models:
          - digest: sha256:1990a87f2898f9cfd70d9a7f720b250f412c6f6dc4b48331287c893a51a5ced3
            path: /models/llm
            revision: 1
            signer: key f21c3824e2d1eadbf5ea03a4ea0026b6d8bc8f7dce7cd664c82c2fafa94f9559
          observedGeneration: 1
          readyReplicas: 0
          replicas: 1
    conditions:
    - lastTransitionTime: "2026-12-26T19:40:16Z"
      message: Binding has been scheduled successfully.
      reason: Success
      status: "True"
      type: Scheduled
    - lastTransitionTime: "2026-12-26T19:40:19Z"
      message: All works have been successfully applied
      reason: FullyAppliedSuccess
      status: "True"
      type: FullyApplied
    lastScheduledTime: "2026-12-26T19:40:16Z"
    schedulerObservedGeneration: 3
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
      modelkeel.dev/hub-references: '{"faults":[{"kind":"Secret","name":"token","reason":"SourceNotFound","message":"on
        the hub, Secret \"token\" does not exist (env TOKEN of container \"server\");
        create it, or mark the reference optional"}]}'
      propagationpolicy.karmada.io/name: vllm
      propagationpolicy.karmada.io/namespace: team-svw62
    creationTimestamp: "2026-12-26T19:40:14Z"
    generation: 1
    labels:
      propagationpolicy.karmada.io/permanent-id: 3d529416-6fe4-4c1b-b4d7-f9fda417c39e
    name: vllm
    namespace: team-svw62
    resourceVersion: "1858"
    uid: 76fa0f18-fcae-4450-b157-50f1eaf23c0a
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
          MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAErxB4Y9yXO6zYnetJPKDlj1rV1SNp
          vlDH7eazv3DMU8d9V7Z2/jJTOUfwwL93Q51UJ23B5IsT+LN0A0SbcbtMfw==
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
          env:
          - name: TOKEN
            valueFrom:
              secretKeyRef:
                key: token
                name: token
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
            path: /var/lib/modelkeel-shared/team-svw62
          name: models
