//go:build e2e

package groups

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/node"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// It removes LeaderWorkerSet, so it does not run in parallel, and its file comes first.
func TestTheControllerNoticesWhenLeaderWorkerSetArrives(t *testing.T) {
	s := node.NewTwoNodes(t)
	run(s.Space, "kubectl", "delete", "--ignore-not-found", "--namespace", "lws-system", setCRD, "deployment/lws-controller-manager",
		"mutatingwebhookconfiguration/lws-mutating-webhook-configuration", "validatingwebhookconfiguration/lws-validating-webhook-configuration")
	s.StopController()()
	server, _ := groupServer(s, s.NewModel())
	s.Create(server)
	s.AwaitBlocked(server, v1alpha1.ReasonApplyFailed, "install LeaderWorkerSet")
	controller := s.Leader()

	s.InstallLeaderWorkerSet(*helm, os.Getenv("KUBECONFIG"))
	s.AwaitReady(server)
	s.AwaitAnswer(s.URL("llm"), model.Answer)
	assert.Equal(t, controller.UID, s.Leader().UID)
	leader, worker := onlyGroup(s, server)
	assert.NotEqual(t, leader.Spec.NodeName, worker.Spec.NodeName)
	assert.Equal(t, "1/1", server.Status.ReplicaSummary)
	assert.Contains(t, plugin(s, "why", "llm"), fmt.Sprintf("✓ group/%s\n│     ├─ ✓ pod/%[1]s\n│     └─ ✓ pod/%[1]s-1", leader.Name))
}
