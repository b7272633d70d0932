//go:build integration

package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

func TestRestartSaysWhichPodsItReplaces(t *testing.T) {
	for reason, step := range map[string]string{v1alpha1.ReasonCanaryPaused: "{weight: 10}", v1alpha1.ReasonCanaryRunning: "{weight: 10, duration: 1h}"} {
		t.Run(reason, func(t *testing.T) {
			s := newSpace(t)
			server := serveWithCanary(s, "steps: ["+step+"]")
			assert.Equal(t, "modelserver/llm is restarting\n", mustPlugin(s, "restart", "llm"))
			s.AwaitObject(server, func(c *assert.CollectT) { assert.EqualValues(c, 2, server.Status.CurrentRevision) })
			stable := s.Pod(server)

			setImage(s, server, "v2")
			s.AwaitBlocked(server, reason)
			assert.Equal(t, "modelserver/llm is restarting only its canary, from step 1; the stable pods stay until the canary is promoted\n", mustPlugin(s, "restart", "llm"))
			assert.NoError(t, s.Refresh(server))
			assert.EqualValues(t, 4, server.Status.Canary.Revision)
			assert.Contains(t, s.PodNames(server), stable.Name)

			s.Scale(server, 0)
			awaitPods(s, server)
			assert.Contains(t, mustPlugin(s, "restart", "llm"), "is scaled to zero; its canary begins at step 1")
			s.Scale(server, 1)
			awaitPods(s, server, "stable v1", "canary v2")
		})
	}
}

func TestRefetchSaysWhichPodsItReplaces(t *testing.T) {
	s := newSpace(t)
	server := newServer(s)
	addModel(s, server)
	server.Spec.Models[0].Path, server.Spec.Models[0].Source = "/fetched", &v1alpha1.Source{URI: "hf://a/b"}
	server.Spec.Rollout.Canary = kube.Parse[v1alpha1.Canary](t, "steps: [{weight: 10}]")
	serve(s, server)
	for range 2 { // The second time, a canary runs already.
		assert.Contains(t, mustPlugin(s, "refetch", "llm"), "in a canary, from step 1; the stable pods stay")
		awaitPods(s, server, "stable v1", "canary v1")
	}
	s.Scale(server, 0)
	awaitPods(s, server)
	assert.Contains(t, mustPlugin(s, "refetch", "llm"), "is scaled to zero; its canary begins at step 1")
	s.Edit(server, func() { server.Spec.Rollout.Canary = nil })
	s.AwaitCondition(server, v1alpha1.ConditionReady, metav1.ConditionTrue, v1alpha1.ReasonScaledToZero)
	assert.Contains(t, mustPlugin(s, "refetch", "llm"), "is scaled to zero, so its next pod fetches")
}
