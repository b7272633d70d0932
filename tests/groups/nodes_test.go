//go:build e2e

package groups

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/node"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// splitGroup is a group that serves, with one pod on the second node and one on the first.
type splitGroup struct {
	*node.TwoNodes
	server            *v1alpha1.ModelServer
	url               string
	onFirst, onSecond *corev1.Pod
}

func serveSplitGroup(t *testing.T, leaderOnSecond bool) splitGroup {
	t.Helper()
	g := splitGroup{TwoNodes: newSpace(t)}
	g.server, _ = groupServer(g.TwoNodes, g.NewModel())
	preferred := g.First // The leader is scheduled first.
	if leaderOnSecond {
		preferred = g.Second
	}
	g.server.Spec.Template.Spec.Affinity.NodeAffinity = kube.Parse[corev1.NodeAffinity](t, `preferredDuringSchedulingIgnoredDuringExecution: [{weight: 100,
		preference: {matchFields: [{key: metadata.name, operator: In, values: [`+preferred+`]}]}}]`)
	g.url = g.Serve(g.server, model.Answer)
	g.onFirst, g.onSecond = onlyGroup(g.TwoNodes, g.server)
	if leaderOnSecond {
		g.onFirst, g.onSecond = g.onSecond, g.onFirst
	}
	require.Equal(t, g.Second, g.onSecond.Spec.NodeName)
	return g
}

// It stops the second node, so it does not run in parallel.
func TestAGroupOnALostNodeLeavesTheServiceAndIsReplacedOnceThatIsOutOfService(t *testing.T) {
	lostLeader, lostWorker, onlyKubelet := serveSplitGroup(t, true), serveSplitGroup(t, false), serveSplitGroup(t, false)
	all, s := []splitGroup{lostLeader, lostWorker, onlyKubelet}, lostLeader.TwoNodes
	resume := s.StopSecondKubelet()
	thawLeader, thawWorker := freezeAgent(s, lostLeader.onSecond), freezeAgent(s, lostWorker.onSecond)
	s.AwaitSecondLost()
	for _, g := range all {
		awaitBlocker(g.TwoNodes, g.server, v1alpha1.ReasonNodeNotReady, g.onSecond.Name, `node "`+s.Second+`"`, "delete the Node")
		assert.NotContains(t, g.server.Status.Blockers[0].Message, "delete the pod", "that would replace nothing")
		assert.Zero(t, g.server.Status.ReadyReplicas)
		assert.NotEqual(t, metav1.ConditionFalse, kube.Condition(g.server, v1alpha1.ConditionModelVerified).Status)
		g.AwaitRefusal(g.url)
	}

	putBack := s.TakeSecondOutOfService()
	for _, g := range all {
		awaitRecreated(g.TwoNodes, g.server, g.onFirst, g.onSecond)
		g.AwaitBlocked(g.server, v1alpha1.ReasonUnschedulable, "worker 1: ")
	}

	thawLeader()
	thawWorker()
	putBack()
	resume()
	for _, g := range all {
		g.AwaitReady(g.server)
		g.AwaitAnswer(g.url, model.Answer)
		assert.Empty(t, g.server.Status.Crashes)
	}
}
