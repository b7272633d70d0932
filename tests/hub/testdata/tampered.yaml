# Recorded by `make test-karmada KARMADA_FLAGS=-record=tests/hub/testdata`.
binding:
  apiVersion: work.karmada.io/v1alpha2
  kind: ResourceBinding
  metadata:
    annotations:
      policy.karmada.io/applied-placement: '{"clusterAffinity":{"clusterNames":["member1","member2"]},"replicaScheduling":{"replicaSchedulingType":"Divided","replicaDivisionPreference":"Weighted","weightPreference":{"staticWeightList":[{"targetCluster":{"clusterNames":["member1"]},"weight":2},{"targetCluster":{"clusterNames":["member2"]},"weight":1}]}}}'
      propagationpolicy.karmada.io/name: vllm
      propagationpolicy.karmada.io/namespace: team-rftbp
      resourcebinding.karmada.io/dependencies: '[]'
    creationTimestamp: "2026-12-26T19:40:21Z"
    finalizers:
    - karmada.io/binding-controller
    - karmada.io/binding-dependencies-distributor
    generation: 3
    labels:
      propagationpolicy.karmada.io/permanent-id: 3bd8c7b2-5b92-4402-883e-7be892512dac
      resourcebinding.karmada.io/permanent-id: e6e603d1-9431-452e-8c51-a8c649da3faf
    name: vllm-modelserver
    namespace: team-rftbp
    ownerReferences:
    - apiVersion: modelkeel.dev/v1alpha1
      blockOwnerDeletion: true
      controller: true
      kind: ModelServer
      name: vllm
      uid: b219dc71-2643-4b4b-bafd-c17a11a15e72
    resourceVersion: "2113"
    uid: 4203fa0f-16d2-4950-be4a-861fa5701fa2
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
      namespace: team-rftbp
      resourceVersion: "1859"
      uid: b219dc71-2643-4b4b-bafd-c17a11a15e72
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
            signer: key 37d2cab2a2e26299e093308f23837db0d199f989eba066adaad4c8122b036b8b
          observedGeneration: 1
          readyReplicas: 2
          replicas: 2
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
          - message: file "/models/llm/weights.bin" differs from what was signed;
              restore the signed model
            placement: default
            podNames:
            - vllm-default-122f530d-85794558f5-97jsh
            pods: 1
            reason: ModelTampered
            revision: 1
            since: "2026-12-26T19:40:32Z"
          conditions:
          - message: file "/models/llm/weights.bin" differs from what was signed;
              restore the signed model
            reason: ModelTampered
            status: "False"
            type: Ready
          - reason: ModelTampered
            status: "False"
            type: Available
          - message: ""
            reason: ModelTampered
            status: "False"
            type: Stalled
          - message: file "/models/llm/weights.bin" differs from what was signed;
              restore the signed model
            reason: ModelTampered
            status: "False"
            type: ModelVerified
          - message: all that the template needs is there
            reason: Resolved
            status: "True"
            type: ReferencedDataReady
          - message: no pod is refused for quota
            reason: Granted
            status: "True"
            type: QuotaGranted
          observedGeneration: 1
          readyReplicas: 0
          replicas: 1
    conditions:
    - lastTransitionTime: "2026-12-26T19:40:21Z"
      message: Binding has been scheduled successfully.
      reason: Success
      status: "True"
      type: Scheduled
    - lastTransitionTime: "2026-12-26T19:40:23Z"
      message: All works have been successfully applied
      reason: FullyAppliedSuccess
      status: "True"
      type: FullyApplied
    lastScheduledTime: "2026-12-26T19:40:21Z"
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
      modelkeel.dev/hub-references: '{"faults":[]}'
      propagationpolicy.karmada.io/name: vllm
      propagationpolicy.karmada.io/namespace: team-rftbp
    creationTimestamp: "2026-12-26T19:40:19Z"
    generation: 1
    labels:
      propagationpolicy.karmada.io/permanent-id: 3bd8c7b2-5b92-4402-883e-7be892512dac
    name: vllm
    namespace: team-rftbp
    resourceVersion: "2123"
    uid: b219dc71-2643-4b4b-bafd-c17a11a15e72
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
          MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAE8o/ZgJEjTeOqL/wAPTVJhU/DejB7
          p7VenwtTsDorwChCPXKy8WuPWP9q9bm+PoSGiZytt5oAP57k3UhxcA0oJw==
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
            path: /var/lib/modelkeel-shared/team-rftbp
          name: models
