//go:build e2e

package bench

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/node"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

func sleeper(s *node.Space, name string, m *model.Model) *v1alpha1.ModelServer {
	server := node.WithActivator(s.Server(name, m))
	server.Spec.Replicas = new(int32(0))
	return server
}

// BenchmarkWake measures the time from a request to a sleeping server until its answer. The baseline is the same
// pod without an activator, from setting its count until its Service answers a client that asks every 20 ms.
func BenchmarkWake(b *testing.B) {
	s := node.NewSpace(b, nil)
	m := s.NewModel()
	server, plain := sleeper(s, "llm", m), s.Server("plain", m)
	plain.Spec.Replicas = new(int32(0))
	s.Create(server, plain, s.Waker(server, "15s", "1h"))
	url, plainURL := s.URL("llm"), s.URL("plain")
	impatient := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 100 * time.Millisecond}
	var ours, baseline []float64
	for range slowTrials {
		s.AwaitAsleep(server)
		start := time.Now()
		answer, err := node.RequestWith(node.Patient, http.MethodPost, url, "{}")
		require.NoError(b, err)
		require.Equal(b, model.Answer, answer)
		ours = append(ours, time.Since(start).Seconds())
		s.Pod(server)
		s.AwaitDrained()

		start = time.Now()
		s.Scale(plain, 1)
		require.Eventually(b, func() bool {
			_, err := node.RequestWith(impatient, http.MethodGet, plainURL, "")
			return err == nil
		}, kube.Patience, 20*time.Millisecond)
		baseline = append(baseline, time.Since(start).Seconds())
		s.Scale(plain, 0)
		s.Scale(server, 0)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(ours), "median-s")
	b.ReportMetric(slices.Max(ours), "worst-s")
	b.ReportMetric(median(baseline), "scale-median-s")
	assert.LessOrEqual(b, median(ours)-median(baseline), 1.5)
}

// BenchmarkActivatorMemory measures the activator's peak resident memory: idle, with 1,000 waiting POSTs of 64 KiB, and while it forwards their streams.
func BenchmarkActivatorMemory(b *testing.B) {
	const requests = 1000
	s := node.NewSpace(b, nil)
	server := sleeper(s, "llm", s.NewModel())
	s.Create(server)
	s.AwaitAsleep(server)
	pod := s.Pod(server)
	pid := s.AgentPID(pod)
	idle := peakSoFar(s, pid)
	wait := sendMany(s, requests, s.URL("llm")+"/tokens?count=50&period=200ms", strings.Repeat("x", 64<<10))
	s.Await("the requests", func(c *assert.CollectT) {
		assert.InDelta(c, requests, agentMetric(c, pod.Status.PodIP, "modelkeel_activator_waiting_requests"), 0)
	})
	waiting := peakSoFar(s, pid)
	s.Scale(server, 1)
	forwarding := make(chan float64)
	go func() { forwarding <- peakAtExit(pid, 50*time.Millisecond) }()
	wait()
	peak := <-forwarding
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(idle, "idle-MiB")
	b.ReportMetric(waiting, "waiting-MiB")
	b.ReportMetric(peak, "forwarding-MiB")
	assert.Less(b, waiting, 64.0)
	assert.Less(b, peak, 128.0)
}

// BenchmarkSleepingFleet measures the controller for a minute beside 50 sleeping servers and their Autoscalers. The baseline is the same without them.
func BenchmarkSleepingFleet(b *testing.B) {
	const size, period = 50, time.Minute
	s := node.NewSpace(b, nil)
	awaitEarlierBenchmarks(s)
	share := func() float64 {
		before := controllerMetric(s, "process_cpu_seconds_total")
		<-time.After(period)
		return 100 * (controllerMetric(s, "process_cpu_seconds_total") - before) / period.Seconds()
	}
	baseline := share()
	for i := range size {
		server := sleeper(s, serverName(i), nil)
		s.Create(server, s.Waker(server, "15s", "5m"))
		if i%5 == 4 { // Fifty pods that start at once would starve the node.
			s.AwaitAsleep(server)
		}
	}
	for i := range size {
		s.AwaitAsleep(&v1alpha1.ModelServer{ObjectMeta: kube.Named(serverName(i))})
	}
	awaitQuiet(s)
	var asleep float64
	assert.Empty(b, writesDuring(s, func() { asleep = share() }))
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(asleep, "core-%")
	b.ReportMetric(baseline, "empty-core-%")
	assert.Less(b, asleep, 5.0)
}
