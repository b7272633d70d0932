apiVersion: v2
name: modelkeel
description: Runs model servers on Kubernetes that serve only signed models
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.30.0-0"
home: https://github.com/modelkeel/modelkeel
keywords: [model-serving, model-signing, sigstore, vllm, triton, llama.cpp]
annotations:
  artifacthub.io/license: Apache-2.0
dependencies:
  # No repository: with file://, a stale archive beside the folder can win over it.
  - name: schemas
    version: 0.1.0
