// Package integration tests the controller's program against a real API server
// and controller manager, with the chart installed and under its RBAC. Only
// the kubelet is played by the tests. `make test-integration` runs it.
package integration
