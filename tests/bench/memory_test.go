//go:build e2e

package bench

import (
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/node"
)

const targetMiB = 32.0

// BenchmarkAgentMemory measures the agent's peak resident memory in a pod, on a
// model of 2 GiB in 8 files, over ten full checks. The baseline is a model of 8 KiB.
func BenchmarkAgentMemory(b *testing.B) {
	large, small := peakMiB(b, 256<<20), peakMiB(b, 1<<10)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(large, "peak-MiB")
	b.ReportMetric(small, "tiny-model-peak-MiB")
	b.ReportMetric(large/small, "peak/tiny")
	assert.Less(b, large, targetMiB)
}

func peakMiB(b *testing.B, fileSize int64) float64 {
	b.Helper()
	const files, checks = 8, 10
	s := node.NewSpace(b, nil)
	m := s.NewModel()
	for i := range files {
		f, err := os.Create(m.Path(fmt.Sprintf("part-%d.bin", i)))
		require.NoError(b, err)
		_, err = io.CopyN(f, rand.NewChaCha8([32]byte{byte(i)}), fileSize)
		require.NoError(b, err)
		require.NoError(b, f.Close())
	}
	m.Sign()
	server := s.Server("llm", m)
	server.Spec.ContinuousValidation.Interval = &metav1.Duration{Duration: time.Second}
	s.Serve(server, model.Answer)

	// Ten scrapes a second also make the garbage that the agent would otherwise take hours to gather.
	pod := s.Pod(server)
	s.Await("ten full checks", func(c *assert.CollectT) {
		page, err := node.Get("http://" + pod.Status.PodIP + ":9913/metrics")
		require.NoError(c, err)
		assert.GreaterOrEqual(c, numberAfter(c, page, `modelkeel_agent_hashed_bytes_total\{.*\}`), float64(checks*files*fileSize))
	})
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.AgentPID(pod)))
	require.NoError(b, err)
	return numberAfter(b, string(status), "VmHWM:") / 1024
}

func numberAfter(t require.TestingT, text, pattern string) float64 {
	match := regexp.MustCompile(pattern + `\s+(\S+)`).FindStringSubmatch(text)
	require.NotNil(t, match, "no %s", pattern)
	number, err := strconv.ParseFloat(match[1], 64)
	require.NoError(t, err)
	return number
}
