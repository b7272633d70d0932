//go:build e2e

package bench

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/modelkeel/modelkeel/internal/test/engine"
	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/node"
	"github.com/modelkeel/modelkeel/internal/test/workload"
)

// timeChat asks for one token, not streamed. It returns the pod that answered, and the milliseconds that it took.
func timeChat(tb testing.TB, via *http.Client, url string, messages []engine.Message) (pod string, took float64) {
	tb.Helper()
	body, err := json.Marshal(engine.Chat{Model: "llm", Messages: messages, MaxTokens: 1})
	require.NoError(tb, err)
	request, err := http.NewRequestWithContext(tb.Context(), http.MethodPost, url+chatPath, bytes.NewReader(body))
	require.NoError(tb, err)
	request.Header.Set("Content-Type", "application/json")
	start := time.Now()
	response, err := via.Do(request)
	require.NoError(tb, err)
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	took = milliseconds(time.Since(start))
	require.NoError(tb, err)
	require.Equal(tb, http.StatusOK, response.StatusCode, "%s", reply)
	var report engine.Report
	require.NoError(tb, json.Unmarshal(reply, &report))
	return report.Pod, took
}

// BenchmarkBalancingCost times the second turn of fresh conversations on idle pods whose engines answer at once. The first turn shows
// which pod has the prompt. The second goes to that pod's engine, to its proxy, or to another pod's proxy, which must pass it on.
func BenchmarkBalancingCost(b *testing.B) {
	const conversations, short, long, proxyPort = 2000, 32, 8 << 10, 9914
	s := node.NewSpace(b, nil)
	awaitEarlierBenchmarks(s)
	server := engineServer(s, "llm", s.NewModel(), engine.Config{Slots: 4, CacheTokens: engine.Default().CacheTokens})
	s.Serve(server, model.Answer)
	pods := resize(s, server, 3)
	s.AwaitPeers(server, len(pods))
	gateway := newGateway()
	defer gateway.CloseIdleConnections()
	url := func(pod, port int) string { return fmt.Sprintf("http://%s:%d", pods[pod%len(pods)].Status.PodIP, port) }

	series := []struct {
		name       string
		size, port int
		// offset is 1 to ask the pod after the one that has the prompt.
		offset   int
		baseline string
		target   float64
	}{
		{name: "short-direct", size: short, port: node.Port},
		{name: "short-stays", size: short, port: proxyPort, baseline: "short-direct", target: 0.3},
		{name: "8KB-direct", size: long, port: node.Port},
		{name: "8KB-stays", size: long, port: proxyPort, baseline: "8KB-direct", target: 0.3},
		{name: "8KB-passed-on", size: long, port: proxyPort, offset: 1, baseline: "8KB-direct", target: 1},
	}
	times := map[string][]float64{}
	for i := range conversations {
		for _, one := range series {
			messages := []engine.Message{{Role: "user", Content: (rand.Text() + engine.Reply(one.size/engine.BytesPerToken))[:one.size]}}
			first, _ := timeChat(b, gateway, url(i, proxyPort), messages)
			owner := slices.IndexFunc(pods, func(pod corev1.Pod) bool { return pod.Name == first })
			require.NotEqual(b, -1, owner, "the reply names the pod %q", first)
			messages = append(messages, engine.Message{Role: "assistant", Content: engine.Reply(1)}, engine.Message{Role: "user", Content: "Go on."})
			if second, took := timeChat(b, gateway, url(owner+one.offset, one.port), messages); second == first {
				times[one.name] = append(times[one.name], took)
			}
		}
	}
	b.ReportMetric(0, "ns/op")
	for _, one := range series {
		if !assert.Greater(b, len(times[one.name]), conversations*9/10, "%s: second turns that the first turn's pod answered", one.name) {
			continue
		}
		if one.baseline == "" {
			b.ReportMetric(median(times[one.name]), one.name+"-ms")
			continue
		}
		added := median(times[one.name]) - median(times[one.baseline])
		b.ReportMetric(added, one.name+"-added-ms")
		b.Logf("%s adds %.3f ms to %.3f ms", one.name, added, median(times[one.baseline]))
		assert.Less(b, added, one.target, one.name)
	}
}

// processorTime is what a process has used so far, in steps of 10 ms.
func processorTime(tb testing.TB, pid int) (used time.Duration) {
	tb.Helper()
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	require.NoError(tb, err)
	// After the program's name, the 12th and 13th fields are utime and stime.
	for _, field := range strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))[11:13] {
		ticks, err := strconv.Atoi(field)
		require.NoError(tb, err)
		used += time.Duration(ticks) * 10 * time.Millisecond
	}
	return used
}

// BenchmarkIdleAmongPeers measures the worst of 50 agents in the 30 s after some conversations: its share of a core, and its peak resident memory.
func BenchmarkIdleAmongPeers(b *testing.B) {
	const count, idle = 50, 30 * time.Second
	s := node.NewSpace(b, nil)
	awaitEarlierBenchmarks(s)
	kinds := workload.Kinds()
	chats := kinds[slices.IndexFunc(kinds, func(kind workload.Kind) bool { return kind.Name == "conversations" })].New(workload.Options{Pods: 16, Seed: 1})
	server := engineServer(s, "llm", s.NewModel(), chats.Engine)
	// So many pods must fit on two cores. They are probed at Kubernetes' default period.
	server.Spec.Agent.Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("10m")}
	node.Main(server).ReadinessProbe.PeriodSeconds = 10
	url := s.Serve(server, model.Answer)
	var pods []corev1.Pod
	// In steps, since a small node may not start them all within the tests' patience.
	for size := 10; size <= count; size += 10 {
		pods = resize(s, server, size)
	}
	s.AwaitPeers(server, len(pods))
	pids := make([]int, count)
	for i := range pods {
		pids[i] = s.AgentPID(&pods[i])
	}
	require.NotEmpty(b, play(b.Context(), b, url, chats.Clients))

	before, start := make([]time.Duration, count), time.Now()
	for i, pid := range pids {
		before[i] = processorTime(b, pid)
	}
	<-time.After(idle)
	var shares, peaks []float64
	for i, pid := range pids {
		shares = append(shares, 100*(processorTime(b, pid)-before[i]).Seconds()/time.Since(start).Seconds())
		peaks = append(peaks, peakSoFar(s, pid))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(shares), "median-core-%")
	b.ReportMetric(slices.Max(shares), "worst-core-%")
	b.ReportMetric(slices.Max(peaks), "worst-MiB")
	assert.Less(b, slices.Max(shares), 1.0, "percent of a core")
	assert.Less(b, slices.Max(peaks), 32.0, "MiB")
}
