//go:build e2e

package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/node"
	"github.com/modelkeel/modelkeel/internal/test/source"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

const otherAnswer = "another signed model"

// otherModel returns a model that the same signer has signed, and that gives another answer.
func otherModel(s *node.Space, m *model.Model) *model.Model {
	other := model.Of(s, s.Dir+"/other", map[string]string{model.Weights: otherAnswer + "\n"})
	other.Key = m.Key
	other.Sign()
	return other
}

// awaitAnswersOfAll waits until the server has just so many pods, and each gives the answer.
func awaitAnswersOfAll(s *node.Space, server *v1alpha1.ModelServer, count int, answer string) {
	s.Helper()
	s.Await("every pod's answer", func(c *assert.CollectT) {
		pods := s.Pods(server)
		require.Len(c, pods, count)
		for _, pod := range pods {
			got, err := node.Get("http://" + pod.Status.PodIP + ":8000")
			require.NoError(c, err)
			assert.Equal(c, answer, got)
		}
	})
}

func runOn(s *node.Space, command string) {
	s.Helper()
	out, code := plugin(s, command, "llm")
	require.Zero(s, code, out)
}

func TestARevisionServesOneModelThoughItsTagMoves(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	m := s.NewModel()
	registry, server := source.NewRegistry(s, s.IP()), s.Server("llm", m)
	s.FetchFrom(server, registry.Push("llm:prod", m.Dir), map[string]string{corev1.DockerConfigJsonKey: registry.DockerConfig(source.Password)})
	s.Serve(server, model.Answer)
	registry.Push("llm:prod", otherModel(s, m).Dir)

	// The revision has the pin, so the pods' copy of it may be lost.
	require.NoError(t, s.Client.DeleteAllOf(t.Context(), &corev1.ConfigMap{}, client.HasLabels{v1alpha1.LabelServer}))
	s.Scale(server, 2)
	s.AwaitReady(server)
	awaitAnswersOfAll(s, server, 2, model.Answer)
	s.Scale(server, 1)
	before := s.Pod(server)
	runOn(s, "restart")
	s.AwaitGone(before)
	awaitAnswersOfAll(s, server, 1, model.Answer)

	runOn(s, "refetch")
	awaitAnswersOfAll(s, server, 1, otherAnswer)
	s.AwaitReady(server)
	runOn(s, "rollback")
	awaitAnswersOfAll(s, server, 1, model.Answer)
}

func TestASourceThatHasLostItsPinnedModelBlocksOnlyNewPods(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	m := s.NewModel()
	store, server := source.NewS3(s, s.IP()), s.Server("llm", m)
	s.FetchFrom(server, store.Upload("llm", m.Dir), store.Env())
	stop := s.Traffic(s.Serve(server, model.Answer))
	store.Upload("llm", otherModel(s, m).Dir)

	s.Scale(server, 2)
	s.AwaitBlocked(server, v1alpha1.ReasonModelFetchFailed, m.Digest, "kubectl modelkeel refetch")
	s.AwaitCondition(server, v1alpha1.ConditionAvailable, metav1.ConditionTrue, v1alpha1.ReasonStableInstanceFound)
	runOn(s, "refetch")
	awaitAnswersOfAll(s, server, 2, otherAnswer)
	stop()
}
