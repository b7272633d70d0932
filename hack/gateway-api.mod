// Pins the Gateway API's CRDs, which the end-to-end tests install.
module github.com/modelkeel/modelkeel

go 1.26.0

require sigs.k8s.io/gateway-api v1.4.1
