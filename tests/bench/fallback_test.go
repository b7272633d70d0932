//go:build e2e

package bench

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/internal/test/node"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// BenchmarkFallback measures the time from a count that the first choice has no room for until the fallback answers, less fallbackAfter.
// The baseline is the same pod in a server that has room, from setting its count until it answers.
func BenchmarkFallback(b *testing.B) {
	const after = 3 * time.Second
	s := node.NewSpace(b, nil)
	m := s.NewModel()
	server, plain := s.WithFallback(s.Server("llm", m), m, s.Devices(1), 2, after), s.Server("plain", m)
	server.Spec.Replicas, plain.Spec.Replicas = new(int32(0)), new(int32(0))
	s.Create(server, plain)
	impatient := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 100 * time.Millisecond}
	timeToAnswer := func(server *v1alpha1.ModelServer) float64 {
		url, start := s.URL(server.Name), time.Now()
		s.Scale(server, 1)
		require.Eventually(b, func() bool {
			_, err := node.RequestWith(impatient, http.MethodGet, url, "")
			return err == nil
		}, kube.Patience, 20*time.Millisecond)
		took := time.Since(start).Seconds()
		s.Scale(server, 0)
		s.Await("no pod", func(c *assert.CollectT) { assert.Empty(c, s.Pods(server)) })
		s.AwaitDrained()
		return took
	}
	var ours, baseline []float64
	for range slowTrials {
		ours, baseline = append(ours, timeToAnswer(server)-after.Seconds()), append(baseline, timeToAnswer(plain))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(ours), "median-s")
	b.ReportMetric(slices.Max(ours), "worst-s")
	b.ReportMetric(median(baseline), "scale-median-s")
	assert.LessOrEqual(b, slices.Max(ours), 5.0)
}
