// Pins the CRD of the InferencePool, which the end-to-end tests install.
module github.com/modelkeel/modelkeel

go 1.26.0

require sigs.k8s.io/gateway-api-inference-extension v1.6.2
