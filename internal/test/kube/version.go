package kube

import (
	"os"
	"testing"

	"k8s.io/apimachinery/pkg/util/version"
)

// SkipBefore skips a test if KUBERNETES_VERSION asks for a release older than the given one. It never skips on the default release.
func SkipBefore(tb testing.TB, release string) {
	tb.Helper()
	if asked := os.Getenv("KUBERNETES_VERSION"); asked != "" && version.MustParseGeneric(asked).LessThan(version.MustParseGeneric(release)) {
		tb.Skip("it needs Kubernetes " + release)
	}
}
