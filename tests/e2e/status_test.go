//go:build e2e

package e2e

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

func TestTheModelsAreNotVerifiedWhileAPodWithoutAnAgentServes(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	m := s.NewModel()
	server := s.Server("llm", m)
	models := server.Spec.Models
	server.Spec.Models = nil
	s.Serve(server, model.Answer)
	withoutAgent := s.Pod(server).Name

	s.Edit(server, func() {
		server.Spec.Models = models
		node.Main(server).Args = append(node.Main(server).Args, "--healthy-while", "/models/loaded")
	})
	s.AwaitObject(server, func(c *assert.CollectT) {
		assert.NotEmpty(c, server.Status.Models, "the new pod has verified the model")
	})
	verified := kube.Condition(server, v1alpha1.ConditionModelVerified)
	assert.Equal(t, metav1.ConditionUnknown, verified.Status)
	assert.Equal(t, v1alpha1.ReasonUnverifiedPods, verified.Reason)
	assert.Contains(t, verified.Message, withoutAgent)

	m.Write("../loaded", "")
	s.AwaitCondition(server, v1alpha1.ConditionModelVerified, metav1.ConditionTrue, v1alpha1.ReasonVerified)

	foreign := &corev1.Pod{ObjectMeta: kube.Named("foreign"), Spec: s.Server("foreign", nil).Spec.Template.Spec}
	foreign.Labels = map[string]string{v1alpha1.LabelServer: server.Name}
	s.Create(foreign)
	s.AwaitCondition(server, v1alpha1.ConditionModelVerified, metav1.ConditionUnknown, v1alpha1.ReasonUnverifiedPods, foreign.Name)
	assert.EqualValues(t, 1, server.Status.ReadyReplicas)
}

// The repair comes so soon that the Deployment may still count the revoked pod. The new pod never becomes ready.
func TestAServerIsNotReadyBetweenARepairAndItsNewPod(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	m := s.NewModel()
	server := s.Server("llm", m)
	node.Main(server).Args = append(node.Main(server).Args, "--healthy-while", "/models/loaded")
	m.Write("../loaded", "")
	s.Serve(server, model.Answer)
	first := s.Pod(server)
	stop := s.Record(s.Cluster, server)

	m.Flip(model.Weights)
	awaitVerdict(s, first, failing)
	m.Remove("../loaded")
	m.Flip(model.Weights)
	s.AwaitGone(first)
	statuses := stop()
	require.NotEmpty(t, statuses)
	assert.NotContains(t, statuses, "Ready=True RolledOut")
}
