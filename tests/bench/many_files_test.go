//go:build e2e

package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/node"
)

// manyFiles is a model of small files in folders of 1,000, and what it costs.
type manyFiles struct {
	name               string
	s                  *node.Space
	pod                *corev1.Pod
	cliSeconds, cliMiB float64
	agentMiB, restCPU  float64
}

func serveManyFiles(b *testing.B, count int) *manyFiles {
	b.Helper()
	s := node.NewSpace(b, nil)
	m := s.NewModel()
	m.WriteMany(count)
	m.Sign()
	f := &manyFiles{name: fmt.Sprint(count/1000, "k"), s: s, cliMiB: peakOf(s, verifyCommand(s, m))}
	var times []float64
	for range 5 {
		times = append(times, timed(s, verifyCommand(s, m)))
	}
	f.cliSeconds = median(times)
	server := s.Server("llm", m)
	s.Serve(server, model.Answer)
	f.pod = s.Pod(server)
	return f
}

// BenchmarkManyFiles compares 200,000 small files with 20,000. The agents have the
// default settings, and their time at rest is long enough to hold one full check.
func BenchmarkManyFiles(b *testing.B) {
	const rest = 330 * time.Second
	few, many := serveManyFiles(b, 20_000), serveManyFiles(b, 200_000)
	cpu := func(f *manyFiles) float64 { return agentMetric(b, f.pod.Status.PodIP, "process_cpu_seconds_total") }
	before := []float64{cpu(few), cpu(many)}
	<-time.After(rest)
	b.ReportMetric(0, "ns/op")
	for i, f := range []*manyFiles{few, many} {
		f.restCPU = 100 * (cpu(f) - before[i]) / rest.Seconds()
		f.agentMiB, _ = peakMiB(f.s.AgentPID(f.pod))
		require.NoError(b, f.s.Refresh(f.pod))
		assert.Zero(b, f.pod.Status.InitContainerStatuses[0].RestartCount)
		assert.Less(b, f.restCPU, 5.0)
		b.Logf("%s: the plugin takes %.2f s and %.0f MiB; the agent %.0f MiB, and %.1f%% of a core at rest", f.name, f.cliSeconds, f.cliMiB, f.agentMiB, f.restCPU)
	}
	b.ReportMetric(many.cliSeconds/few.cliSeconds, "time-200k/20k")
	assert.LessOrEqual(b, many.cliSeconds/few.cliSeconds, 10.0, "time")
	assert.LessOrEqual(b, max(many.cliMiB/few.cliMiB, many.agentMiB/few.agentMiB), 10.0, "memory")
}
