# Recorded by `make test-karmada KARMADA_FLAGS=-record=tests/hub/testdata`.
binding:
  apiVersion: work.karmada.io/v1alpha2
  kind: ResourceBinding
  metadata:
    annotations:
      policy.karmada.io/applied-placement: '{"clusterAffinity":{"clusterNames":["member1","member2"]},"replicaScheduling":{"replicaSchedulingType":"Divided","replicaDivisionPreference":"Weighted","weightPreference":{"staticWeightList":[{"targetCluster":{"clusterNames":["member1"]},"weight":2},{"targetCluster":{"clusterNames":["member2"]},"weight":1}]}}}'
      propagationpolicy.karmada.io/name: vllm
      propagationpolicy.karmada.io/namespace: team-5pll6
      resourcebinding.karmada.io/dependencies: '[{"apiVersion":"v1","kind":"Secret","namespace":"team-5pll6","name":"token"}]'
    creationTimestamp: "2026-12-26T19:39:33Z"
    finalizers:
    - karmada.io/binding-controller
    - karmada.io/binding-dependencies-distributor
    generation: 2
    labels:
      propagationpolicy.karmada.io/permanent-id: 71e86059-a6f7-45f8-8820-a68e4331c33e
      resourcebinding.karmada.io/permanent-id: 07d0894f-4d00-4c1d-ab9f-8b6e46150548
    name: vllm-modelserver
    namespace: team-5pll6
    ownerReferences:
    - apiVersion: modelkeel.dev/v1alpha1
      blockOwnerDeletion: true
      controller: true
      kind: ModelServer
      name: vllm
      uid: 93703aed-007e-48b2-b199-5bf6ba39292f
    resourceVersion: "1585"
    uid: 348ac423-a881-4e1a-9248-c641398cdc13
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
      namespace: team-5pll6
      resourceVersion: "1298"
      uid: 93703aed-007e-48b2-b199-5bf6ba39292f
    schedulerName: default-scheduler
  status:
    aggregatedStatus:
    - applied: true
      clusterName: member1
      health: Healthy
      status:
        assignedReplicas: 2
        desiredReplicas: 2
        generation: 1
        hubGeneration: 1
        status:
          conditions:
          - message: revision 1 has 2 replicas available
            reason: RolledOut
            status: "True"
            type: Ready
          - reason: StableInstanceFound
            status: "True"
            type: Available
          - message: ""
            reason: RolledOut
            status: "False"
            type: Stalled
          - message: the last check of every running pod passed
            reason: Verified
            status: "True"
            type: ModelVerified
          - message: all that the template needs is there
            reason: Resolved
            status: "True"
            type: ReferencedDataReady
          - message: no pod is refused for quota
            reason: Granted
            status: "True"
            type: QuotaGranted
          models:
          - digest: sha256:1990a87f2898f9cfd70d9a7f720b250f412c6f6dc4b48331287c893a51a5ced3
            path: /models/llm
            readyPods: 2
            revision: 1
            signer: key 17b4ed610e498e0f73e3fd9194ad5fa703ebddc3b823ced7eb6c6e403c57aef8
          observedGeneration: 1
          readyReplicas: 2
          replicas: 2
    - applied: true
      clusterName: member2
      health: Healthy
      status:
        assignedReplicas: 1
        desiredReplicas: 1
        generation: 1
        hubGeneration: 1
        status:
          conditions:
          - message: revision 1 has 1 replica available
            reason: RolledOut
            status: "True"
            type: Ready
          - reason: StableInstanceFound
            status: "True"
            type: Available
          - message: ""
            reason: RolledOut
            status: "False"
            type: Stalled
          - message: the last check of every running pod passed
            reason: Verified
            status: "True"
            type: ModelVerified
          - message: all that the template needs is there
            reason: Resolved
            status: "True"
            type: ReferencedDataReady
          - message: no pod is refused for quota
            reason: Granted
            status: "True"
            type: QuotaGranted
          models:
          - digest: sha256:1990a87f2898f9cfd70d9a7f720b250f412c6f6dc4b48331287c893a51a5ced3
            path: /models/llm
          observedGeneration: 1
          readyReplicas: 1
          replicas: 1
    conditions:
    - lastTransitionTime: "2026-12-26T19:39:33Z"
      message: Binding has been scheduled successfully.
      reason: Success
      status: "True"
      type: Scheduled
    - lastTransitionTime: "2026-12-26T19:39:43Z"
      message: All works have been successfully applied
      reason: FullyAppliedSuccess
      status: "True"
      type: FullyApplied
    lastScheduledTime: "2026-12-26T19:39:33Z"
    schedulerObservedGeneration: 2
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
      propagationpolicy.karmada.io/namespace: team-5pll6
    creationTimestamp: "2026-12-26T19:39:32Z"
    generation: 1
    labels:
      propagationpolicy.karmada.io/permanent-id: 71e86059-a6f7-45f8-8820-a68e4331c33e
    name: vllm
    namespace: team-5pll6
    resourceVersion: "1587"
    uid: 93703aed-007e-48b2-b199-5bf6ba39292f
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
          MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAEXyfPuRAizm/npno4TTHDmKUL++SH
          6/FvgdUvkiM0wC3YSwUxN6bkFg1vn12gR18kA0uNIOhYXqPqPR3GBGp3/g==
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
            path: /var/lib/modelkeel-shared/team-5pll6
          name: models
