# Divides the replicas of the ModelServer vllm between two clusters: two in member1 for each one in member2.
# Apply it to the hub, in the server's namespace.
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata:
  name: vllm
spec:
  resourceSelectors:
    - {apiVersion: modelkeel.dev/v1alpha1, kind: ModelServer, name: vllm}
  # The server's ConfigMaps, Secrets and ServiceAccount go with it.
  propagateDeps: true
  placement:
    # Fixed weights ignore what a cluster has, so list only clusters with the right GPUs.
    clusterAffinity:
      clusterNames: [member1, member2]
    replicaScheduling:
      replicaSchedulingType: Divided
      replicaDivisionPreference: Weighted
      weightPreference:
        staticWeightList:
          - {targetCluster: {clusterNames: [member1]}, weight: 2}
          - {targetCluster: {clusterNames: [member2]}, weight: 1}
