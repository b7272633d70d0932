apiVersion: v2
name: modelkeel
description: Runs model servers on Kubernetes that serve only signed models
type: application
version: 0.2.0
appVersion: "0.2.0"
kubeVersion: ">=1.30.0-0"
home: https://github.com/modelkeel/modelkeel
keywords: [model-serving, model-signing, sigstore, vllm, triton, llama.cpp]
annotations:
  artifacthub.io/license: Apache-2.0
  artifacthub.io/category: ai-machine-learning
  artifacthub.io/operator: "true"
  artifacthub.io/operatorCapabilities: Seamless Upgrades
  artifacthub.io/links: |
    - {name: Manual, url: "https://github.com/modelkeel/modelkeel#manual"}
  artifacthub.io/crds: |
    - kind: ModelServer
      version: v1alpha1
      name: modelservers.modelkeel.dev
      displayName: Model server
      description: A Deployment and a Service that serve only signed models.
    - kind: ModelServerRevision
      version: v1alpha1
      name: modelserverrevisions.modelkeel.dev
      displayName: Model server revision
      description: The objects of one version of a ModelServer, kept for rollbacks.
    - kind: Autoscaler
      version: v1alpha1
      name: autoscalers.modelkeel.dev
      displayName: Autoscaler
      description: Sets a replica count by a chain of policies.
dependencies:
  # No repository: with file://, a stale archive beside the folder can win over it.
  - name: schemas
    version: 0.1.0
