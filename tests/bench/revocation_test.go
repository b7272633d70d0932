//go:build e2e

package bench

import (
	"math/rand/v2"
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
	"github.com/modelkeel/modelkeel/pkg/oms"
)

const (
	trials = 21
	// slowTrials is for models that take seconds to verify again.
	slowTrials   = 11
	targetMedian = 1500 * time.Millisecond
	targetWorst  = 3 * time.Second
)

// BenchmarkRevocation measures the time from tampering to the last new connection that is served.
func BenchmarkRevocation(b *testing.B) {
	writeInto := func(size int64) func(m *model.Model) func() {
		return func(m *model.Model) func() {
			// The file is sparse, and BLAKE3 shortens the hash after each repair. Neither is part of the measured time.
			m.Write("large.bin", "")
			require.NoError(b, os.Truncate(m.Path("large.bin"), size))
			m.Options.Hash = oms.BLAKE3
			return func() { m.Flip("large.bin") }
		}
	}
	b.Run("write-1MiB", func(b *testing.B) { measureRevocation(b, trials, writeInto(1<<20), nil) })
	b.Run("write-1MiB-switches-off", func(b *testing.B) { measureRevocation(b, trials, writeInto(1<<20), withoutAgentInFront) })
	b.Run("write-20GiB", func(b *testing.B) { measureRevocation(b, slowTrials, writeInto(20<<30), nil) })
	b.Run("rename-200k", func(b *testing.B) {
		measureRevocation(b, slowTrials, func(m *model.Model) func() {
			name, content := m.WriteMany(200_000)
			other := strings.Repeat("x", len(content))
			return func() {
				content, other = other, content
				m.Replace(name, content)
			}
		}, nil)
	})
}

// measureRevocation has prepare add to a model, and return a function that tampers with it and repairs it in turn.
// edit may be nil. The baseline is a plain pod whose readiness probe, of period 1 s and threshold 1, is made to fail. The two take turns.
func measureRevocation(b *testing.B, trials int, prepare func(*model.Model) (toggle func()), edit func(*v1alpha1.ModelServer)) {
	b.Helper()
	s := node.NewSpace(b, nil)
	m := s.NewModel()
	toggle := prepare(m)
	m.Sign()
	server := s.Server("llm", m)
	server.Spec.ContinuousValidation.Recovery = v1alpha1.RecoveryResume // It revokes as Replace does, and saves a start each trial.
	if edit != nil {
		edit(server)
	}
	url := s.Serve(server, model.Answer)
	plainURL, togglePlain := plainPod(s)

	random := rand.New(rand.NewPCG(1, 1))
	var ours, plain []time.Duration
	for range trials {
		ours = append(ours, timeToLastServed(s, random, url, toggle))
		plain = append(plain, timeToLastServed(s, random, plainURL, togglePlain))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(ours).Seconds(), "median-s")
	b.ReportMetric(slices.Max(ours).Seconds(), "worst-s")
	b.ReportMetric(median(plain).Seconds(), "plain-median-s")
	b.ReportMetric(slices.Max(plain).Seconds(), "plain-worst-s")
	b.ReportMetric(median(ours).Seconds()/median(plain).Seconds(), "median/plain")
	assert.LessOrEqual(b, median(ours), targetMedian, "median")
	assert.LessOrEqual(b, slices.Max(ours), targetWorst, "worst")
}

func plainPod(s *node.Space) (url string, toggle func()) {
	healthy := s.Dir + "/healthy"
	toggle = func() {
		if os.Remove(healthy) != nil {
			require.NoError(s, os.WriteFile(healthy, nil, 0o644))
		}
	}
	toggle()
	like := s.Server("plain", nil)
	main := node.Main(like)
	main.Args, main.Env = []string{"--healthy-while", "/models/healthy"}, []corev1.EnvVar{{Name: "ANSWER", Value: model.Answer}}
	main.ReadinessProbe.FailureThreshold = 1
	require.NoError(s, createPlain(s, like))
	return s.URL("plain"), toggle
}

// timeToLastServed dials every 10 ms, breaks the pod with toggle, and then repairs it with toggle.
func timeToLastServed(s *node.Space, random *rand.Rand, url string, toggle func()) time.Duration {
	s.AwaitAnswer(url, model.Answer)
	// The lead outlasts kube-proxy's pause after the last change, and meets the probes at any phase.
	lead := 2*time.Second + time.Duration(random.Int64N(int64(time.Second)))
	start := time.Now()
	var broken, lastServed time.Time
	for range time.Tick(10 * time.Millisecond) {
		if broken.IsZero() && time.Since(start) > lead {
			broken = time.Now()
			toggle()
		}
		dialled := time.Now()
		if _, err := node.Get(url); err != nil {
			require.False(s, broken.IsZero(), "refused before it was broken: %v", err)
			break
		}
		lastServed = dialled
		require.Less(s, time.Since(start), time.Minute, "the pod never left the Service")
	}
	toggle()
	return max(0, lastServed.Sub(broken))
}
