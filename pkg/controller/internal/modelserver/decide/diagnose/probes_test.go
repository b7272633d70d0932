package diagnose_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

func TestAServerThatFailsTheDefaultProbeMayListenOnLoopback(t *testing.T) {
	pod := podOf(t, "new", "a", 2, signal{status: server(runs(600))})
	pod.Spec.Containers[0].ReadinessProbe = kube.Parse[corev1.Probe](t, "httpGet: {path: "+agentapi.PathLoaded+"}")
	assert.Regexp(t, `refuses connections.*loopback \(127.0.0.1\)`, diagnosed(rollingOut(t, pod)).Status.Blockers[0].Message)
}
