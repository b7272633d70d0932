//go:build e2e

package bench

import (
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/node"
	"github.com/modelkeel/modelkeel/internal/test/repo"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

var agentCPU = flag.String("agent-cpu", "", "the agent's CPU request in BenchmarkProxyBesideBusyServer, in place of the default")

// withoutAgentInFront lets clients reach the server directly.
func withoutAgentInFront(server *v1alpha1.ModelServer) {
	server.Spec.Proxy.Enabled, server.Spec.ContinuousValidation.CutConnections = new(false), new(false)
}

func traefikRoutes(backend string) []byte {
	return fmt.Appendf(nil, "http: {routers: {llm: {rule: 'PathPrefix(`/`)', service: llm}}, services: {llm: {loadBalancer: {servers: [{url: %q}]}}}}", backend)
}

// startTraefik runs Traefik on loopback in front of one URL, and returns its own.
func startTraefik(s *node.Space, backend string) string {
	s.Helper()
	const address = "127.0.0.1:18081"
	tools, err := repo.Tool("traefik")
	require.NoError(s, err)
	routes := s.Dir + "/traefik.yaml"
	require.NoError(s, os.WriteFile(routes, traefikRoutes(backend), 0o644))
	traefik := exec.CommandContext(s.Context(), tools+"/traefik", "--global.checkNewVersion=false", "--global.sendAnonymousUsage=false",
		"--entryPoints.web.address="+address, "--providers.file.filename="+routes)
	traefik.Env = []string{"AWS_EC2_METADATA_DISABLED=true"}
	require.NoError(s, traefik.Start())
	s.Cleanup(func() { _ = traefik.Wait() }) // The end of the context kills it.
	s.AwaitAnswer("http://"+address, model.Answer)
	return "http://" + address
}

// tokenDelays records how long each line took from the stand-in's clock to here.
type tokenDelays []float64

func (d *tokenDelays) Write(lines []byte) (int, error) {
	now := time.Now()
	for line := range strings.FieldsSeq(string(lines)) {
		sent, err := strconv.ParseInt(line, 10, 64)
		if err != nil {
			return 0, err
		}
		*d = append(*d, milliseconds(now.Sub(time.Unix(0, sent))))
	}
	return len(lines), nil
}

// BenchmarkProxyCost has three open connections to one pod take turns: to the server's own port, through the proxy, and through Traefik.
func BenchmarkProxyCost(b *testing.B) {
	s := node.NewSpace(b, nil)
	server := s.Server("llm", s.NewModel())
	server.Spec.Proxy.HangTimeout.Duration = time.Minute
	s.Serve(server, model.Answer)
	pod := "http://" + s.Pod(server).Status.PodIP
	conns := []*node.Connection{s.Dial(pod + ":8000"), s.Dial(pod + ":9914"), s.Dial(startTraefik(s, pod+":8000"))}
	var requests [3][]float64
	var tokens [3]tokenDelays
	for turn := range 180 {
		way := turn % 3
		for range 400 {
			start := time.Now()
			require.NoError(b, conns[way].Get("/", io.Discard))
			requests[way] = append(requests[way], milliseconds(time.Since(start)))
		}
		require.NoError(b, conns[way].Get("/tokens?count=100&period=2ms", &tokens[way]))
	}
	b.ReportMetric(0, "ns/op")
	for what, times := range map[string][3][]float64{"request": requests, "token": {tokens[0], tokens[1], tokens[2]}} {
		direct := median(times[0])
		ours, traefik := median(times[1])-direct, median(times[2])-direct
		b.ReportMetric(direct, what+"-direct-ms")
		b.ReportMetric(ours, what+"-added-ms")
		b.ReportMetric(traefik, what+"-traefik-added-ms")
		assert.Less(b, ours, 0.3, what)
		assert.LessOrEqual(b, ours, 1.1*traefik, what)
	}
}

// sendMany sends requests side by side, and returns a function that waits for them and fails the benchmark if any has failed.
func sendMany(s *node.Space, count int, url, body string) (wait func()) {
	var failed atomic.Int32
	var requests sync.WaitGroup
	pace := time.Tick(time.Millisecond)
	for range count {
		<-pace
		requests.Go(func() {
			if _, err := node.RequestWith(node.Patient, http.MethodPost, url, body); err != nil && failed.Add(1) == 1 {
				s.Log(err)
			}
		})
	}
	return func() {
		requests.Wait()
		assert.Zero(s, failed.Load(), "failed requests")
	}
}

// BenchmarkProxyMemory measures the agent's peak resident memory, idle and then with 1,000 streams of five tokens a second.
func BenchmarkProxyMemory(b *testing.B) {
	const streams = 1000
	s := node.NewSpace(b, nil)
	server := s.Server("llm", s.NewModel())
	url := s.Serve(server, model.Answer)
	pod := s.Pod(server)
	idle := peakSoFar(s, s.AgentPID(pod))
	wait := sendMany(s, streams, url+"/tokens?count=150&period=200ms", "{}")
	s.Await("the streams", func(c *assert.CollectT) {
		assert.InDelta(c, streams, agentMetric(c, pod.Status.PodIP, "modelkeel_agent_requests_in_flight"), 0)
	})
	wait()
	busy := peakSoFar(s, s.AgentPID(pod))
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(idle, "idle-MiB")
	b.ReportMetric(busy, "streaming-MiB")
	assert.Less(b, idle, 32.0)
	assert.Less(b, busy, 128.0)
}

// BenchmarkProxyBesideBusyServer times the slowest of 50 streams of 2 s, while another container of the pod burns every core.
// The baseline goes to the server's own port. The two take turns.
func BenchmarkProxyBesideBusyServer(b *testing.B) {
	s := node.NewSpace(b, nil)
	awaitEarlierBenchmarks(s)
	requesting := func(cpu string) corev1.ResourceList {
		return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu)}
	}
	server := s.Server("llm", s.NewModel())
	node.Main(server).Resources.Requests = requesting("300m")
	server.Spec.Template.Spec.Containers = append(server.Spec.Template.Spec.Containers, corev1.Container{
		Name: "engine", Image: node.Main(server).Image, Args: []string{"--fail", "cpu", "--port", "8001"},
		Resources: corev1.ResourceRequirements{Requests: requesting("1")},
	})
	if *agentCPU != "" {
		server.Spec.Agent.Resources.Requests = requesting(*agentCPU)
	}
	s.Serve(server, model.Answer)
	pod := s.Pod(server)
	var times [2][]float64
	for turn := range 10 {
		way, start := turn%2, time.Now()
		sendMany(s, 50, "http://"+pod.Status.PodIP+[]string{":8000", ":9914"}[way]+"/tokens?count=200&period=10ms", "{}")()
		times[way] = append(times[way], time.Since(start).Seconds())
	}
	s.Delete(server)
	s.AwaitGone(pod.DeepCopy())
	direct, proxied := median(times[0]), median(times[1])
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(pod.Spec.InitContainers[0].Resources.Requests.Cpu().MilliValue()), "agent-millicores")
	b.ReportMetric(direct, "direct-s")
	b.ReportMetric(proxied, "proxied-s")
	b.ReportMetric(slices.Max(times[1]), "worst-proxied-s")
	b.ReportMetric(proxied/direct, "proxied/direct")
	assert.LessOrEqual(b, proxied, 1.1*direct)
}

// BenchmarkDrain measures how long after its last reply a pod is gone. For an idle pod, and for the baseline without a proxy, it counts from the usual 5 s.
func BenchmarkDrain(b *testing.B) {
	s := node.NewSpace(b, nil)
	m := s.NewModel()
	proxied, plain := s.Server("proxied", m), s.Server("plain", m)
	withoutAgentInFront(plain)
	s.Create(proxied, plain)
	lag := func(server *v1alpha1.ModelServer, busy bool) float64 {
		s.AwaitReady(server)
		url := s.URL(server.Name)
		s.AwaitAnswer(url, model.Answer)
		pod, done := s.Pod(server), time.Now().Add(5*time.Second)
		if busy {
			stream := s.Stream(url+"/tokens?count=8&period=1s", "")
			s.Delete(pod)
			stream.AssertEndsWith("\n")
			done = time.Now()
		} else {
			s.Delete(pod)
		}
		s.AwaitGone(pod)
		return time.Since(done).Seconds()
	}
	var busy, idle, baseline []float64
	for range 7 {
		busy, idle, baseline = append(busy, lag(proxied, true)), append(idle, lag(proxied, false)), append(baseline, lag(plain, false))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(slices.Max(busy), "worst-busy-s")
	b.ReportMetric(slices.Max(idle), "worst-idle-s")
	b.ReportMetric(slices.Max(baseline), "worst-plain-s")
	assert.Less(b, max(slices.Max(busy), slices.Max(idle)), 3.0)
}

// BenchmarkCanaryWeight measures the time from an edit of the weight, between 0 and 100, until a client gets the other side's answer.
// The baseline is the time until the status shows that weight.
func BenchmarkCanaryWeight(b *testing.B) {
	s := node.NewSpace(b, nil)
	server := s.Server("llm", s.NewModel())
	server.Spec.Rollout.Canary = &v1alpha1.Canary{Steps: make([]v1alpha1.CanaryStep, 1)}
	url := s.Serve(server, model.Answer)
	s.Edit(server, func() { node.Main(server).Env = []corev1.EnvVar{{Name: "SUFFIX", Value: "?"}} })
	s.AwaitBlocked(server, v1alpha1.ReasonCanaryPaused)
	var applied, shown []float64
	for trial := range trials {
		weight, start := int32(100*(1-trial%2)), time.Now()
		s.Edit(server, func() { server.Spec.Rollout.Canary.Steps[0].Weight = weight })
		s.AwaitObject(server, func(c *assert.CollectT) { assert.Equal(c, weight, server.Status.Canary.Weight) })
		shown = append(shown, time.Since(start).Seconds())
		s.AwaitAnswer(url, model.Answer+strings.Repeat("?", int(weight/100)))
		applied = append(applied, time.Since(start).Seconds())
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(applied), "median-s")
	b.ReportMetric(slices.Max(applied), "worst-s")
	b.ReportMetric(median(shown), "status-s")
	assert.Less(b, slices.Max(applied), 3.0)
}
