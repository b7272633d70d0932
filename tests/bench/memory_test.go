//go:build e2e

package bench

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/node"
)

// BenchmarkMemory measures the peak resident memory of the agent in a pod, over three
// full checks, and of the plugin. The model has 8 files: 2 GiB in all, and then 20 GiB.
func BenchmarkMemory(b *testing.B) {
	b.ReportMetric(0, "ns/op")
	agent, cli := peaks(b, 256<<20)
	largerAgent, largerCLI := peaks(b, 2560<<20)
	b.ReportMetric(agent, "agent-MiB")
	b.ReportMetric(largerAgent, "agent-10x-MiB")
	b.ReportMetric(cli, "cli-MiB")
	b.ReportMetric(largerCLI, "cli-10x-MiB")
	assert.Less(b, max(agent, largerAgent), 32.0)
	assert.Less(b, max(cli, largerCLI), 64.0)
}

func peaks(b *testing.B, fileSize int64) (agent, cli float64) {
	b.Helper()
	const files, checks = 8, 3
	s := node.NewSpace(b, nil)
	m := s.NewModel()
	first := addWeights(s, m, 1, fileSize)[0]
	for i := 1; i < files; i++ {
		require.NoError(b, os.Link(first, fmt.Sprint(first, ".", i))) // Each is hashed, and the disk holds one.
	}
	m.Sign()
	cli = peakOf(s, verifyCommand(s, m))

	server := s.Server("llm", m)
	server.Spec.ContinuousValidation.Interval = &metav1.Duration{Duration: time.Second}
	s.Serve(server, model.Answer)
	// Ten scrapes a second make the garbage that the agent would otherwise take hours to gather.
	pod, start := s.Pod(server), time.Now()
	s.Await("the full checks", func(c *assert.CollectT) {
		assert.GreaterOrEqual(c, agentMetric(c, pod.Status.PodIP, "modelkeel_agent_hashed_bytes_total"), float64(checks*files*fileSize))
		assert.Greater(c, time.Since(start), 20*time.Second)
	})
	agent = peakSoFar(s, s.AgentPID(pod))
	s.Delete(server)
	return agent, cli
}
