//go:build e2e

package e2e

import (
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/node"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// fallbackStandsInForALostNode is a part of TestTwoNodes.
func fallbackStandsInForALostNode(t *testing.T) {
	s := node.NewTwoNodes(t)
	m := s.NewModel()
	server := s.WithFallback(s.Server("llm", m), m, s.Devices(1), 1, 2*time.Second)
	h100, l4 := &server.Spec.Placements[0], &server.Spec.Placements[1]
	h100.NodeSelector, l4.NodeSelector = s.Label(s.Second, gpuLabel, "h100"), s.Label(s.First, gpuLabel, "l4")
	h100.Tolerations = []corev1.Toleration{{Key: corev1.TaintNodeUnreachable, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(0))}}
	node.Main(server).Args = append(node.Main(server).Args, "--stream-until", "/models/end")
	l4.Args = append(l4.Args, "--stream-until", "/models/end")
	url := s.Serve(server, model.Answer)

	resume := s.StopSecondKubelet()
	s.AwaitSecondLost()
	s.AwaitAnswer(url, node.FallbackAnswer)
	s.AwaitReady(server)
	out, _ := plugin(s.Space, "why", "llm")
	assert.Contains(t, out, "placement/l4  1/1 ready, stands in for h100 since")
	assert.Contains(t, scrapeController(s.Space), `modelkeel_server_fallback_replicas{fallback_for="h100",namespace="`+s.Namespace+`",placement="l4",server="llm"} 1`)

	streams := []*node.Stream{s.Stream(url+"/stream", ""), s.Stream(url+"/v1/responses", "{}")}
	stop, stopKeptAlive := s.Traffic(url), s.KeepAliveTraffic(url)
	resume()
	s.AwaitEvent("FallbackEnded", "l4")
	s.AwaitAnswer(url, model.Answer)
	s.Await("the fallback's pod to drain", func(c *assert.CollectT) { assert.Len(c, s.Pods(server), 1) })
	require.NoError(t, os.WriteFile(s.Dir+"/end", nil, 0o644))
	for _, stream := range streams {
		stream.AssertEndsWith(node.FallbackAnswer + "\n\ndata: [DONE]")
	}
	s.AwaitDrained()
	stop()
	stopKeptAlive()
	s.AwaitReady(server)
	assert.EqualValues(t, 1, server.Status.LatestRevision)
}

func scrapeController(s *node.Space) string {
	page, err := node.Get("http://" + s.Leader().Status.PodIP + ":8080/metrics")
	require.NoError(s, err)
	return page
}

func TestReleasesWorkWhileOnlyTheFallbackHasRoom(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	m := s.NewModel()
	server := s.WithFallback(s.Server("llm", m), m, s.Devices(1), 2, time.Second)
	url := s.Serve(server, node.FallbackAnswer)
	stop := s.Traffic(url)
	s.Edit(server, func() { withCanary(s, server, "steps: [{weight: 50}]") })
	setEnv(s, server, "SUFFIX", "?")
	s.AwaitBlocked(server, v1alpha1.ReasonCanaryPaused)
	s.AwaitAnswer(url, node.FallbackAnswer+"?")
	promote(s, "llm")
	s.AwaitReady(server)
	out, code := plugin(s, "rollback", "llm")
	require.Zero(t, code, out)
	s.AwaitObject(server, func(c *assert.CollectT) { assert.EqualValues(c, 3, server.Status.CurrentRevision) })
	s.AwaitDrained()
	stop()
	s.AwaitAnswer(url, node.FallbackAnswer)
}

func TestARequestWakesAServerOnItsFallbackAndItsAutoscalerAddsPodsThere(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	m := s.NewModel()
	server := node.WithActivator(s.WithFallback(s.Server("llm", m), m, s.Devices(1), 2, time.Second))
	server.Spec.Replicas = new(int32(0))
	autoscaler := s.Waker(server, "1s", "1h")
	autoscaler.Spec.MaxReplicas, autoscaler.Spec.Load.CapacityPerReplica = 2, 2
	s.Create(server, autoscaler)
	s.AwaitAsleep(server)
	url := s.URL("llm")
	answer, err := node.RequestWith(node.Patient, http.MethodPost, url, "{}")
	require.NoError(t, err)
	assert.Equal(t, node.FallbackAnswer, answer)

	for range 3 {
		s.Stream(url+"/stream", "")
	}
	s.AwaitObject(server, func(c *assert.CollectT) { assert.Equal(c, "2/2", server.Status.ReplicaSummary) })
	assert.EqualValues(t, 2, server.Status.Placements[1].ReadyReplicas)
	assert.EqualValues(t, 1, server.Status.LatestRevision)
}

func TestARolloutOnFullNodesGoesThroughTheFallbackAndFailsNoRequest(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	m := s.NewModel()
	server := s.WithFallback(s.Server("llm", m), m, s.Devices(1), 1, time.Second)
	server.Spec.Placements[1].FallbackAfter.Duration = time.Hour // The node may take a moment to offer the device.
	url := s.Serve(server, model.Answer)
	stop := s.Traffic(url)
	s.Edit(server, func() { server.Spec.Placements[1].FallbackAfter.Duration = time.Second })
	setEnv(s, server, "SUFFIX", "?")
	s.AwaitAnswer(url, node.FallbackAnswer+"?")
	s.AwaitReady(server)
	s.AwaitAnswer(url, model.Answer+"?")
	assert.Equal(t, "h100", s.Pod(server).Labels[v1alpha1.LabelPlacement])
	s.AwaitDrained()
	stop()
}

func TestASuspendedServerDrainsAndThenAnswers503(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	server := s.Server("llm", s.NewModel())
	node.Main(server).Args = append(node.Main(server).Args, "--stream-until", "/models/end")
	url := s.Serve(server, model.Answer)
	autoscaler := s.Waker(server, "1s", "1h")
	s.Create(autoscaler)
	stream := s.Stream(url+"/stream", "")

	s.Edit(server, func() { server.Spec.Suspend = true })
	s.Await("a refusal with its reason", func(c *assert.CollectT) {
		_, err := node.Get(url)
		refused := err != nil && strings.HasPrefix(err.Error(), "503 Service Unavailable: the model server is suspended")
		assert.True(t, err == nil || refused, err)
		assert.True(c, refused)
	})
	s.AwaitBlocked(server, v1alpha1.ReasonDraining)
	require.NoError(t, os.WriteFile(s.Dir+"/end", nil, 0o644))
	stream.AssertEndsWith("[DONE]")
	s.AwaitCondition(server, v1alpha1.ConditionReady, metav1.ConditionTrue, v1alpha1.ReasonSuspended)
	s.AwaitAutoscaler(autoscaler, "Ready=True Suspended")

	s.Edit(server, func() { server.Spec.Suspend = false })
	s.AwaitReady(server)
	s.AwaitAnswer(url, model.Answer)
	s.AwaitAutoscaler(autoscaler, "Degraded=False NoPolicyFailed")
	assert.EqualValues(t, 1, server.Status.LatestRevision)
}
