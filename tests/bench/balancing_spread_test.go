//go:build e2e

package bench

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/internal/test/engine"
	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/node"
	"github.com/modelkeel/modelkeel/internal/test/workload"
)

// BenchmarkSpreadAfterScaleUp has 12 keep-alive clients on one pod. It measures from when three pods are ready until none has under 3 requests.
func BenchmarkSpreadAfterScaleUp(b *testing.B) {
	s := node.NewSpace(b, nil)
	awaitEarlierBenchmarks(s)
	server := engineServer(s, "llm", s.NewModel(), engine.Default())
	url := s.Serve(server, model.Answer)
	var times []float64
	for range 5 {
		resize(s, server, 1)
		ctx, stop := context.WithTimeout(b.Context(), time.Minute)
		var playing sync.WaitGroup
		client := workload.Client{OwnConnection: true, Requests: slices.Repeat([]workload.Request{{MaxTokens: 40}}, 200)}
		playing.Go(func() { play(ctx, b, url, slices.Repeat([]workload.Client{client}, 12)) })
		pods := resize(s, server, 3)
		ready := time.Now()
		s.Await("an even load", func(c *assert.CollectT) {
			for _, pod := range pods {
				require.GreaterOrEqual(c, agentMetric(c, pod.Status.PodIP, "modelkeel_agent_requests_in_flight"), 3.0)
			}
		})
		times = append(times, time.Since(ready).Seconds())
		stop()
		playing.Wait()
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(times), "median-s")
	b.ReportMetric(slices.Max(times), "worst-s")
	assert.Less(b, slices.Max(times), 2.0)
}

// BenchmarkSpreadAfterWake sends 12 requests of 5 s to a sleeping server that then gets three pods with two slots each.
// It measures from the first token of any reply to the end of the last. The baseline has no maxConcurrency.
func BenchmarkSpreadAfterWake(b *testing.B) {
	s := node.NewSpace(b, nil)
	awaitEarlierBenchmarks(s)
	m, config := s.NewModel(), engine.Default()
	config.Slots = 2
	took := map[int32]float64{}
	for _, limit := range []int32{0, 2} {
		server := node.WithActivator(engineServer(s, fmt.Sprint("limit-", limit), m, config))
		server.Spec.Replicas, server.Spec.Proxy.MaxConcurrency = new(int32(0)), limit
		s.Create(server)
		s.AwaitAsleep(server)
		waker := s.Waker(server, "1s", "1m")
		waker.Spec.MaxReplicas = 3
		require.NoError(b, json.Unmarshal([]byte(`{"capacityPerReplica": 4}`), waker.Spec.Load))
		s.Create(waker)
		samples := play(b.Context(), b, s.URL(server.Name), slices.Repeat([]workload.Client{{Requests: []workload.Request{{MaxTokens: 500}}}}, 12))
		require.Len(b, samples, 12)
		first := slices.MinFunc(samples, func(x, y sample) int { return int(x.firstToken - y.firstToken) })
		took[limit] = time.Since(first.sent.Add(first.firstToken)).Seconds()
		s.Delete(server)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(took[0], "unlimited-s")
	b.ReportMetric(took[2], "limited-s")
	assert.Less(b, took[2], 12.5, "two rounds of 5 s, and the later pods' start")
}
