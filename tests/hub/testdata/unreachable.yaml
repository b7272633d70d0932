# Recorded by `make test-karmada KARMADA_FLAGS=-record=tests/hub/testdata`.
binding:
  apiVersion: work.karmada.io/v1alpha2
  kind: ResourceBinding
  metadata:
    annotations:
      policy.karmada.io/applied-placement: '{"clusterAffinity":{"clusterNames":["member1","member2"]},"replicaScheduling":{"replicaSchedulingType":"Divided","replicaDivisionPreference":"Weighted","weightPreference":{"staticWeightList":[{"targetCluster":{"clusterNames":["member1"]},"weight":2},{"targetCluster":{"clusterNames":["member2"]},"weight":1}]}}}'
      propagationpolicy.karmada.io/name: vllm
      propagationpolicy.karmada.io/namespace: team-dmpgs
      resourcebinding.karmada.io/dependencies: '[]'
    creationTimestamp: "2026-12-26T19:37:21Z"
    finalizers:
    - karmada.io/binding-controller
    - karmada.io/binding-dependencies-distributor
    generation: 3
    labels:
      propagationpolicy.karmada.io/permanent-id: 548e150a-d4d8-4bc9-98d3-ea20405615e5
      resourcebinding.karmada.io/permanent-id: afc2a826-ce93-4bac-b892-a0060b89b4c3
    name: vllm-modelserver
    namespace: team-dmpgs
    ownerReferences:
    - apiVersion: modelkeel.dev/v1alpha1
      blockOwnerDeletion: true
      controller: true
      kind: ModelServer
      name: vllm
      uid: 4303382f-84d3-4d36-9709-b70c0a6fabb4
    resourceVersion: "859"
    uid: 4d2ec230-f56b-4087-87b7-0c47bfe719cd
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
      namespace: team-dmpgs
      resourceVersion: "733"
      uid: 4303382f-84d3-4d36-9709-b70c0a6fabb4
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
            signer: key a23ecf25b4f988f0d5aa6f473a50007595847a881e350abc5f86d8b8684221b6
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
            readyPods: 1
            revision: 1
            signer: key a23ecf25b4f988f0d5aa6f473a50007595847a881e350abc5f86d8b8684221b6
          observedGeneration: 1
          readyReplicas: 1
          replicas: 1
    conditions:
    - lastTransitionTime: "2026-12-26T19:37:22Z"
      message: Binding has been scheduled successfully.
      reason: Success
      status: "True"
      type: Scheduled
    - lastTransitionTime: "2026-12-26T19:37:22Z"
      message: All works have been successfully applied
      reason: FullyAppliedSuccess
      status: "True"
      type: FullyApplied
    lastScheduledTime: "2026-12-26T19:37:22Z"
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
  - lastTransitionTime: "2026-12-26T19:38:43Z"
    message: cluster is not reachable
    reason: ClusterNotReachable
    status: "False"
    type: Ready
server:
  apiVersion: modelkeel.dev/v1alpha1
  kind: ModelServer
  metadata:
    annotations:
      modelkeel.dev/hub-references: '{"faults":[]}'
      propagationpolicy.karmada.io/name: vllm
      propagationpolicy.karmada.io/namespace: team-dmpgs
    creationTimestamp: "2026-12-26T19:37:08Z"
    generation: 1
    labels:
      propagationpolicy.karmada.io/permanent-id: 548e150a-d4d8-4bc9-98d3-ea20405615e5
    name: vllm
    namespace: team-dmpgs
    resourceVersion: "932"
    uid: 4303382f-84d3-4d36-9709-b70c0a6fabb4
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
          MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAEXblFWkblRnSzBzGi1rEgYzGePMhr
          PpjZqBlc4NLAnOj/4jtB0lXKAiy1TTEF+ffpSbpjcBKrX7EY9X08iKf/FQ==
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
            path: /var/lib/modelkeel-shared/team-dmpgs
          name: models
