# Recorded by `make test-karmada KARMADA_FLAGS=-record=tests/hub/testdata`.
binding:
  apiVersion: work.karmada.io/v1alpha2
  kind: ResourceBinding
  metadata:
    annotations:
      policy.karmada.io/applied-placement: '{"clusterAffinity":{"clusterNames":["member1","member2"]},"replicaScheduling":{"replicaSchedulingType":"Divided","replicaDivisionPreference":"Weighted","weightPreference":{"staticWeightList":[{"targetCluster":{"clusterNames":["member1"]},"weight":2},{"targetCluster":{"clusterNames":["member2"]},"weight":1}]}}}'
      propagationpolicy.karmada.io/name: vllm
      propagationpolicy.karmada.io/namespace: team-6k5dh
      resourcebinding.karmada.io/dependencies: '[{"apiVersion":"v1","kind":"Secret","namespace":"team-6k5dh","name":"token"}]'
    creationTimestamp: "2026-12-26T19:40:33Z"
    finalizers:
    - karmada.io/binding-controller
    - karmada.io/binding-dependencies-distributor
    generation: 3
    labels:
      propagationpolicy.karmada.io/permanent-id: ef68cf99-21be-4b2d-ae0a-f7511163dc7f
      resourcebinding.karmada.io/permanent-id: 8c04daae-10ce-421e-b988-3d291c4bbb06
    name: vllm-modelserver
    namespace: team-6k5dh
    ownerReferences:
    - apiVersion: modelkeel.dev/v1alpha1
      blockOwnerDeletion: true
      controller: true
      kind: ModelServer
      name: vllm
      uid: 59c310ef-4893-4942-a3f4-52cfc775d6b9
    resourceVersion: "2633"
    uid: c4dd21a9-c2b2-4e8c-97f3-7e1cf4402d1f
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
      namespace: team-6k5dh
      resourceVersion: "2161"
      uid: 59c310ef-4893-4942-a3f4-52cfc775d6b9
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
            signer: key e3b6c08ca50779bf3de1c348ceb0a045e54e9c6ca4963fe7db6fa97d441ec90a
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
            signer: key e3b6c08ca50779bf3de1c348ceb0a045e54e9c6ca4963fe7db6fa97d441ec90a
          observedGeneration: 1
          readyReplicas: 1
          replicas: 1
    conditions:
    - lastTransitionTime: "2026-12-26T19:40:34Z"
      message: Binding has been scheduled successfully.
      reason: Success
      status: "True"
      type: Scheduled
    - lastTransitionTime: "2026-12-26T19:40:35Z"
      message: All works have been successfully applied
      reason: FullyAppliedSuccess
      status: "True"
      type: FullyApplied
    lastScheduledTime: "2026-12-26T19:40:34Z"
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
      propagationpolicy.karmada.io/namespace: team-6k5dh
    creationTimestamp: "2026-12-26T19:40:33Z"
    generation: 1
    labels:
      propagationpolicy.karmada.io/permanent-id: ef68cf99-21be-4b2d-ae0a-f7511163dc7f
    name: vllm
    namespace: team-6k5dh
    resourceVersion: "2650"
    uid: 59c310ef-4893-4942-a3f4-52cfc775d6b9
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
          MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAEswlK2MhcrUHjnSPtuAUrfE3i0TB+
          NJiYDTQVvJ0AubDvKYRk/fpvHBv7n+bHbf2I0w19S6D9TK/cY+FDbUBx3g==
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
            path: /var/lib/modelkeel-shared/team-6k5dh
          name: models
