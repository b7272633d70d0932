//go:build e2e

package bench

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/node"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

// lastReplyAfter asks without pause on one connection, and calls tamper once replies flow.
// It returns the milliseconds from the start of that call to the last reply, and to the connection's end.
func lastReplyAfter(s *node.Space, url string, tamper func()) (lastByte, reset float64) {
	s.AwaitAnswer(url, model.Answer)
	conn, flowing, ended := s.Dial(url), make(chan struct{}), make(chan time.Time)
	go func() {
		var last time.Time
		for replies := 1; conn.Get("/", io.Discard) == nil; replies++ {
			last = time.Now()
			if replies == 100 {
				close(flowing)
			}
		}
		ended <- last
	}()
	select {
	case <-flowing:
	case <-ended:
		s.Fatal("cut before the file was touched")
	}
	tampered := time.Now()
	tamper()
	return milliseconds(max(0, (<-ended).Sub(tampered))), milliseconds(time.Since(tampered))
}

// BenchmarkLastByte measures the time from a write into the model to the last reply on an open connection, with a manifest that sets
// no switch. So each trial needs a new pod. The baseline is the time until the status says so.
func BenchmarkLastByte(b *testing.B) {
	s := node.NewSpace(b, nil)
	awaitEarlierBenchmarks(s)
	var lastBytes, unready []float64
	for trial := range trials {
		m := s.NewModel()
		server := s.Server(fmt.Sprint("llm-", trial), m)
		url := s.Serve(server, model.Answer)
		pod := s.Pod(server)
		var tampered time.Time
		lastByte, _ := lastReplyAfter(s, url, func() {
			tampered = time.Now()
			m.Flip(model.Weights)
		})
		s.AwaitBlocked(server, v1alpha1.ReasonModelTampered)
		lastBytes, unready = append(lastBytes, lastByte), append(unready, milliseconds(time.Since(tampered)))
		s.Delete(server)
		s.AwaitGone(pod)
		s.AwaitDrained()
		require.NoError(b, os.RemoveAll(m.Dir))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(lastBytes), "last-byte-ms")
	b.ReportMetric(slices.Max(lastBytes), "worst-last-byte-ms")
	b.ReportMetric(median(unready), "status-ms")
	assert.Less(b, slices.Max(lastBytes), 10.0)
}

// BenchmarkGateCut measures the time from renaming a bad file of 1 GiB into place to the last reply on an open connection,
// through the proxy and through the gate. The baseline is the reset: without a hold, replies would last until then.
func BenchmarkGateCut(b *testing.B) {
	b.Run("proxy", func(b *testing.B) { measureCut(b, v1alpha1.Proxy{}) })
	b.Run("gate", func(b *testing.B) { measureCut(b, v1alpha1.Proxy{Enabled: new(false)}) })
}

func measureCut(b *testing.B, proxy v1alpha1.Proxy) {
	b.Helper()
	s := node.NewSpace(b, nil)
	awaitEarlierBenchmarks(s)
	m := s.NewModel()
	files := addWeights(s, m, 2, 1<<30)
	weights, good, bad := files[0], s.Dir+"/good", s.Dir+"/bad"
	require.NoError(b, errors.Join(os.Link(weights, good), os.Rename(files[1], bad)))
	putInPlace := func(file string) {
		require.NoError(b, errors.Join(os.Link(file, file+".next"), os.Rename(file+".next", weights)))
	}
	m.Sign()
	server := s.Server("llm", m)
	server.Spec.Proxy, server.Spec.ContinuousValidation.Recovery = proxy, v1alpha1.RecoveryResume
	s.Serve(server, model.Answer)
	gate := "http://" + s.Pod(server).Status.PodIP + ":9914"

	var lastBytes, resets []float64
	for range trials {
		lastByte, reset := lastReplyAfter(s, gate, func() { putInPlace(bad) })
		lastBytes, resets = append(lastBytes, lastByte), append(resets, reset)
		putInPlace(good)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(lastBytes), "last-byte-ms")
	b.ReportMetric(slices.Max(lastBytes), "worst-last-byte-ms")
	b.ReportMetric(median(resets), "reset-ms")
	assert.LessOrEqual(b, slices.Max(lastBytes), 100.0)
}

// BenchmarkGateCost sends requests to one pod on two open connections in turn: through its gate, and to the server's own port.
func BenchmarkGateCost(b *testing.B) {
	const large = 100 << 10
	s := node.NewSpace(b, nil)
	m := s.NewModel()
	requestTimes := func(name, suffix string) (direct, gated float64) {
		server := s.Server(name, m)
		server.Spec.Proxy.Enabled = new(false)
		node.Main(server).Env = []corev1.EnvVar{{Name: "SUFFIX", Value: suffix}}
		s.Serve(server, model.Answer+suffix)
		pod := "http://" + s.Pod(server).Status.PodIP
		var times [2][]float64
		conns := []*node.Connection{s.Dial(pod + ":8000"), s.Dial(pod + ":9914")}
		for i := range 40_000 {
			way, start := i/1000%2, time.Now()
			require.NoError(b, conns[way].Get("/", io.Discard))
			times[way] = append(times[way], milliseconds(time.Since(start)))
		}
		return median(times[0]), median(times[1])
	}
	direct, gated := requestTimes("small", "")
	directLarge, gatedLarge := requestTimes("large", strings.Repeat("x", large))
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(direct, "direct-ms")
	b.ReportMetric(gated, "gated-ms")
	b.ReportMetric(large/directLarge*1000/(1<<20), "direct-MiB/s")
	b.ReportMetric(large/gatedLarge*1000/(1<<20), "gated-MiB/s")
	assert.Less(b, gated-direct, 0.2)
}
