//go:build e2e

package e2e

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/node"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

const gpuLabel = "example.com/gpu"

// Its parts take turns with the second node. No other test has a pod there.
func TestTwoNodes(t *testing.T) {
	t.Parallel()
	t.Run("placements follow node labels", placementsFollowNodeLabels)
	t.Run("a drain fails no request", drainFailsNoRequest)
	t.Run("a revocation reaches the other node", revocationReachesTheOtherNode)
	t.Run("a blocker names a lost node", blockerNamesALostNode)
	t.Run("a fallback stands in for a lost node", fallbackStandsInForALostNode)
}

func placementsFollowNodeLabels(t *testing.T) {
	s := node.NewTwoNodes(t)
	server := s.Server("llm", s.NewModel())
	server.Spec.Replicas = new(int32(3))
	server.Spec.Placements = []v1alpha1.Placement{
		{Name: "h100", Weight: 2, NodeSelector: map[string]string{gpuLabel: "h100"}},
		{Name: "l4", NodeSelector: s.Label(s.First, gpuLabel, "l4")},
	}
	s.Create(server)
	s.AwaitCondition(server, v1alpha1.ConditionAvailable, metav1.ConditionTrue, v1alpha1.ReasonStableInstanceFound)
	s.AwaitBlocked(server, v1alpha1.ReasonUnschedulable, "node affinity/selector")
	assert.Equal(t, "h100", server.Status.Blockers[0].Placement)

	s.Label(s.Second, gpuLabel, "h100")
	s.AwaitReady(server)
	var placed []string
	for _, pod := range s.Pods(server) {
		placed = append(placed, pod.Labels[v1alpha1.LabelPlacement]+" on "+pod.Spec.NodeName)
	}
	assert.ElementsMatch(t, []string{"h100 on " + s.Second, "h100 on " + s.Second, "l4 on " + s.First}, placed)
}

func drainFailsNoRequest(t *testing.T) {
	s := node.NewTwoNodes(t)
	server := s.Server("drained", s.NewModel())
	server.Spec.Replicas, server.Spec.Addons = new(int32(2)), []v1alpha1.Addon{{Name: "pdb"}}
	server.Spec.Template.Spec.NodeSelector = s.Label(s.Second, gpuLabel, "h100")
	// It loads for longer than an evicted pod goes on serving, so only the budget keeps a pod in the Service.
	node.Main(server).Args = append(node.Main(server).Args, "--loading", "6s")
	url := s.Serve(server, model.Answer)
	require.Len(t, s.PodsByNode(server)[s.Second], 2)
	s.Label(s.First, gpuLabel, "h100")

	stop := s.Traffic(url)
	out := s.DrainSecond(server)
	s.AwaitReady(server)
	stop()
	assert.Contains(t, out, "would violate the pod's disruption budget")
	assert.Len(t, s.PodsByNode(server)[s.First], 2)
}

// Each node's kube-proxy must drop the pod that runs on the other node.
func revocationReachesTheOtherNode(t *testing.T) {
	s := node.NewTwoNodes(t)
	m := s.NewModel()
	onFirst, onSecond := s.Server("on-first", m), s.Server("on-second", m)
	onFirst.Spec.Template.Spec.NodeSelector = s.Label(s.First, gpuLabel, "l4")
	onSecond.Spec.Template.Spec.NodeSelector = s.Label(s.Second, gpuLabel, "h100")
	s.Create(onFirst, onSecond)
	fromFirst, fromSecond := s.URL(onSecond.Name), s.RelayOnSecond(s.URL(onFirst.Name))
	s.AwaitAnswer(fromFirst, model.Answer)
	s.AwaitAnswer(fromSecond, model.Answer)

	m.Flip(model.Weights)
	s.AwaitRefusal(fromFirst)
	s.Await("a refusal on the second node", func(c *assert.CollectT) {
		_, err := node.Get(fromSecond)
		assert.ErrorContains(c, err, "502 Bad Gateway")
		assert.ErrorContains(c, err, "connection refused")
	})
	s.AwaitBlocked(onSecond, v1alpha1.ReasonModelTampered, "weights.bin")

	m.Flip(model.Weights)
	s.AwaitAnswer(fromFirst, model.Answer)
	s.AwaitAnswer(fromSecond, model.Answer)
}

// The pods on the lost node go on running, and their agents go on telling the controller that all is well.
func blockerNamesALostNode(t *testing.T) {
	s := node.NewTwoNodes(t)
	m := s.NewModel()
	first, second := s.Label(s.First, gpuLabel, "l4"), s.Label(s.Second, gpuLabel, "h100")
	alone, spread := s.Server("alone", m), s.Server("spread", m)
	alone.Spec.Template.Spec.NodeSelector, alone.Spec.Strategy.Type = second, "Recreate"
	spread.Spec.Replicas = new(int32(2))
	spread.Spec.Placements = []v1alpha1.Placement{{Name: "h100", NodeSelector: second}, {Name: "l4", NodeSelector: first}}
	// No taint keeps this server's activator off the lost node.
	asleep := node.WithActivator(s.Server("asleep", m))
	asleep.Spec.Template.Spec.NodeSelector, asleep.Spec.Template.Spec.Tolerations = first, []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	s.Create(spread, asleep)
	url := s.Serve(alone, model.Answer)
	s.AwaitReady(asleep)
	s.Pod(asleep) // Its first activator must be gone, or both nodes would have a pod to avoid.
	s.AwaitDrained()
	s.Scale(asleep, 0)
	s.AwaitAsleep(asleep)
	require.Equal(t, s.Second, s.Pod(asleep).Spec.NodeName, "the activator avoids the node of the server's pod")
	s.AwaitReady(spread)
	before := s.PodsByNode(spread)

	resume := s.StopSecondKubelet()
	lost := `node "` + s.Second + `"`
	s.AwaitRefusal(url)
	anotherActivatorServes(s, asleep)
	s.AwaitBlocked(alone, v1alpha1.ReasonNodeNotReady, lost)
	assert.Zero(t, alone.Status.ReadyReplicas)
	assert.Equal(t, metav1.ConditionFalse, kube.Condition(alone, v1alpha1.ConditionAvailable).Status)
	assert.Equal(t, metav1.ConditionUnknown, kube.Condition(alone, v1alpha1.ConditionModelVerified).Status)

	s.AwaitBlocked(spread, v1alpha1.ReasonNodeNotReady, lost)
	require.Len(t, spread.Status.Blockers, 1)
	assert.Equal(t, before[s.Second], spread.Status.Blockers[0].PodNames)
	assert.Equal(t, "1/2", spread.Status.ReplicaSummary)
	assert.Equal(t, metav1.ConditionTrue, kube.Condition(spread, v1alpha1.ConditionAvailable).Status)
	s.AwaitAnswer(s.URL(spread.Name), model.Answer)

	// Recreate starts no new pod until the node confirms that the old one has stopped.
	s.Edit(alone, func() { alone.Spec.Template.Spec.NodeSelector = first })
	s.AwaitBlocked(alone, v1alpha1.ReasonNodeNotReady, lost, "Recreate")

	resume()
	s.AwaitReady(alone)
	s.AwaitAnswer(url, model.Answer)
	s.AwaitReady(spread)
	assert.Equal(t, before, s.PodsByNode(spread))
	s.AwaitAnswer(s.URL(asleep.Name), model.Answer)
}

// anotherActivatorServes checks a sleeping server whose activator was on the second node, and then scales the server up.
func anotherActivatorServes(s *node.TwoNodes, server *v1alpha1.ModelServer) {
	marked := s.AwaitSecondLost()
	s.Await("an activator on the first node to serve", func(c *assert.CollectT) {
		pods := s.PodsWithRole(server, v1alpha1.RoleActivator)
		require.True(c, slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return pod.Spec.NodeName == s.First && kube.IsReady(&pod) }))
		_, err := node.Get(s.URL(server.Name) + "/health")
		assert.NoError(c, err)
	})
	took := time.Since(marked)
	s.Logf("another activator served %v after the node was marked", took.Round(100*time.Millisecond))
	assert.Less(s, took, 15*time.Second)
	assert.NotContains(s, s.PodsByNode(server), s.Second)
	s.Scale(server, 1)
}
