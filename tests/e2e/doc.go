// Package e2e tests the installed chart on real pods. `make test-e2e` runs it on the test cluster's node.
package e2e
