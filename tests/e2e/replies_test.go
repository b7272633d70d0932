//go:build e2e

package e2e

import (
	"context"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/node"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

const (
	chatPath = "/v1/chat/completions"
	chatBody = `{"messages": [{"role": "user", "content": "Hello"}], "stream": true}`
	// clientPeriod gives 20 requests a second.
	clientPeriod = 50 * time.Millisecond
)

// chatWith returns a client for [node.Space.Clients] that reads one stream.
func chatWith(url, key string) func(context.Context) error {
	return func(ctx context.Context) error {
		_, err := node.Send(ctx, http.MethodPost, url+chatPath, chatBody, key)
		return err
	}
}

// counted returns how many requests the pod's proxy has counted with the status.
func counted(t require.TestingT, pod *corev1.Pod, status string) int {
	page, err := node.Get("http://" + pod.Status.PodIP + ":9913/metrics")
	require.NoError(t, err)
	series := regexp.MustCompile(`modelkeel_agent_requests_total\{status="` + status + `"\} (\d+)`).FindStringSubmatch(page)
	if series == nil {
		return 0
	}
	count, err := strconv.Atoi(series[1])
	require.NoError(t, err)
	return count
}

func awaitCounted(s *node.Space, pod *corev1.Pod, status string, count int) {
	s.Helper()
	s.Await("the count of requests with the status "+status, func(c *assert.CollectT) { assert.Equal(c, count, counted(c, pod, status)) })
}

func TestLlamaCppsStreamsAreCountedByHowTheyEnd(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	server := llamaServer(s, tinyLlama(s))
	s.Create(server)
	s.AwaitReady(server)
	url, pod := s.URL(server.Name), s.Pod(server)
	awaitCompletion(s, url)
	awaitCounted(s, pod, "2xx", 1)

	// Each of the two completions would fit into the context, but they share it.
	reply, err := node.Request(http.MethodPost, url+"/completion", `{"prompt": "hello", "n_cmpl": 2, "n_predict": 200, "ignore_eos": true, "stream": true}`)
	require.NoError(t, err, "the status is 200, and the reply ends cleanly")
	assert.Regexp(t, `(?s)^data: \{"index".*\ndata: \{"error":[^\n]*Context size has been exceeded[^\n]*$`, reply)
	awaitCounted(s, pod, "error", 1)

	// The SDK closes a stream at [DONE], and does not wait for the end of the body.
	const streams = 90
	sdk := newSDKClient(s, url)
	for range streams {
		require.Empty(t, sdk.ask(chatRequest{Question: "Hello", Tokens: 4, Stream: true}).Error)
	}
	awaitCounted(s, pod, "2xx", 1+streams)
	assert.Zero(t, counted(t, pod, "canceled"))
}

func TestAServerThatFailsEveryRequestIsWarnedOf(t *testing.T) {
	t.Parallel()
	const warning = "RequestsFailing"
	s := node.NewSpace(t, nil)
	server := s.Server("llm", s.NewModel())
	setFault(server, "all-500")
	url := s.Serve(server, model.Answer)

	stop := s.Clients(clientPeriod, kube.Patience, chatWith(url, ""))
	s.AwaitObject(server, func(c *assert.CollectT) {
		assert.True(c, slices.ContainsFunc(server.Status.Warnings, func(w v1alpha1.Warning) bool { return w.Reason == warning }))
	})
	assert.Contains(t, whyOf(s, server.Name), warning)
	assert.Zero(t, stop())
}
