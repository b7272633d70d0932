# member2 has AMD GPUs, so its copy of ../vllm.yaml gets another image and another resource.
# Apply it to the hub, in the server's namespace.
apiVersion: policy.karmada.io/v1alpha1
kind: OverridePolicy
metadata:
  name: vllm-amd
spec:
  resourceSelectors:
    - {apiVersion: modelkeel.dev/v1alpha1, kind: ModelServer, name: vllm}
  overrideRules:
    - targetCluster:
        clusterNames: [member2]
      overriders:
        # These are JSON patches. In a path, ~1 stands for a slash.
        plaintext:
          - {operator: replace, path: /spec/template/spec/containers/0/image, value: "vllm/vllm-openai-rocm:v0.26.0"}
          - {operator: remove, path: /spec/template/spec/containers/0/resources/limits/nvidia.com~1gpu}
          - {operator: add, path: /spec/template/spec/containers/0/resources/limits/amd.com~1gpu, value: 1}
