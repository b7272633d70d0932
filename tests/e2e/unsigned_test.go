//go:build e2e

package e2e

import (
	"encoding/json"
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

func makeUnsigned(server *v1alpha1.ModelServer) {
	server.Spec.Models[0].Signer, server.Spec.Models[0].Unsigned = v1alpha1.Signer{}, true
}

func TestAnUnsignedModelIsPinnedRepairedAndNeverCalledSigned(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	m := s.NewModel()
	m.Remove("model.sig")
	m.Write("onnx/model.onnx", "unwanted")
	hf, server := s.NewHuggingFace(m), s.Server("llm", m)
	s.FetchFrom(server, hfURI, hf.Env())
	makeUnsigned(server)
	server.Spec.Models[0].Source.Exclude = []string{"onnx"}
	s.Serve(server, model.Answer)
	s.AwaitCondition(server, v1alpha1.ConditionModelVerified, metav1.ConditionTrue, v1alpha1.ReasonPinned)
	assert.Equal(t, m.Digest, server.Status.Models[0].Digest)

	hf.Publish("main", otherModel(s, m).Dir)
	pod := s.Pod(server)
	model.Flip(t, fetchedFile(s, pod, model.Weights))
	s.AwaitEvent("PodReplaced", "weights.bin")
	s.AwaitGone(pod)
	awaitAnswersOfAll(s, server, 1, model.Answer)
	runOn(s, "refetch")
	awaitAnswersOfAll(s, server, 1, otherAnswer)
	s.AwaitReady(server)
	runOn(s, "rollback")
	awaitAnswersOfAll(s, server, 1, model.Answer)

	require.NoError(t, s.Refresh(server))
	for _, entry := range server.Status.Record {
		assert.True(t, entry.Signer == "none" || entry.Unverified, "%+v", entry)
	}
	status, err := json.Marshal(server.Status)
	require.NoError(t, err)
	s.Await("the plugin's list", func(c *assert.CollectT) {
		listed, _ := plugin(s, "models", "llm")
		assert.Regexp(c, m.Digest+` +none`, listed)
	})
	history, _ := plugin(s, "history", "llm")
	assert.Contains(t, history, "(unsigned)")
	assert.NotRegexp(t, `\bsigned\b|[sS]ignature`, string(status)+s.Kubectl("get", "events", "--output=jsonpath={..message}"))
}

func TestAnUnsignedModelInACacheIsSignedLaterWithoutAnotherDownload(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	m := withLargeFile(s, 1<<20)
	hf, server := s.NewHuggingFace(m), s.Server("llm", m)
	s.FetchFrom(server, hfURI, hf.Env())
	s.UseCache(server, m)
	signer := server.Spec.Models[0].Signer
	makeUnsigned(server)
	stop := s.Traffic(s.Serve(server, model.Answer))
	requests := hf.Requests.Load()
	s.Scale(server, 2)
	s.AwaitReady(server)
	assert.Equal(t, requests, hf.Requests.Load(), "the second pod needs no network")

	s.Edit(server, func() { server.Spec.Models[0].Signer, server.Spec.Models[0].Unsigned = signer, false })
	s.AwaitCondition(server, v1alpha1.ConditionModelVerified, metav1.ConditionTrue, v1alpha1.ReasonVerified)
	stop()
	assert.Less(t, hf.Sent.Load(), int64(2<<20))
}

func TestAModelOverTheNamespacesDefaultStorageIsReportedBeforeItsDownload(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	s.Create(kube.Parse[corev1.LimitRange](t, "{metadata: {name: default}, spec: {limits: [{type: Container, default: {ephemeral-storage: 4Mi}}]}}"))
	m := withLargeFile(s, 10<<20)
	hf, server := s.NewHuggingFace(m), s.Server("llm", m)
	s.FetchFrom(server, hfURI, hf.Env())
	s.Create(server)
	s.AwaitBlocked(server, v1alpha1.ReasonModelFetchFailed, "needs 10 MiB", "8.0 MiB", "resources.limits.ephemeral-storage")
	assert.Less(t, hf.Sent.Load(), int64(1<<20))

	s.Edit(server, func() {
		node.Main(server).Resources = *kube.Parse[corev1.ResourceRequirements](t, "{limits: {ephemeral-storage: 1Gi}, requests: {ephemeral-storage: 0}}")
	})
	s.AwaitReady(server)
}
