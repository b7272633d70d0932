//go:build e2e

package bench

import (
	"context"
	"crypto/rand"
	"flag"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/internal/test/engine"
	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/node"
	"github.com/modelkeel/modelkeel/internal/test/workload"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// The ways from a client to the engines.
const (
	wayOurs      = "ours"
	wayService   = "service"
	wayLeastConn = "leastconn"
	wayHash      = "hash"
)

const balancedPods = 8

var (
	allWays        = []string{wayOurs, wayLeastConn, wayHash, wayService}
	balancingWays  = flag.String("balancing.ways", strings.Join(allWays, ","), "the ways that BenchmarkBalancing measures")
	balancingTurns = flag.Int("balancing.turns", 1, "with how many seeds BenchmarkBalancing plays each workload; it pools their samples")
	balancingSVG   = flag.String("balancing.svg", "", "a file for a chart of BenchmarkBalancing's results")
)

// comparison is the score of each measured way on one workload.
type comparison struct {
	workload string
	scores   map[string]score
}

// bestHAProxy takes each figure from the mode that is better at it.
func (c comparison) bestHAProxy() score {
	leastConn, hash := c.scores[wayLeastConn], c.scores[wayHash]
	return score{mean: min(leastConn.mean, hash.mean), p95: min(leastConn.p95, hash.p95)}
}

// BenchmarkBalancing plays each workload to the same pods in four ways: through our proxies with no field set, through a plain Service,
// and through HAProxy with leastconn and with bounded consistent hashing. A target is checked if its ways were measured.
func BenchmarkBalancing(b *testing.B) {
	ways := strings.Split(*balancingWays, ",")
	require.Subset(b, allWays, ways, "-balancing.ways")
	require.Positive(b, *balancingTurns, "-balancing.turns")
	measured := func(wanted ...string) bool {
		return !slices.ContainsFunc(wanted, func(way string) bool { return !slices.Contains(ways, way) })
	}
	s := node.NewSpace(b, nil)
	awaitEarlierBenchmarks(s)
	pods := &engines{model: s.NewModel()}
	var results []comparison
	var compared, wins int
	for i, kind := range workload.Kinds() {
		b.Run(kind.Name, func(b *testing.B) {
			result := pods.compare(b, spaceFor(b, s), kind, ways)
			results = append(results, result)
			ours := result.scores[wayOurs]
			if measured(wayOurs, wayLeastConn, wayHash) {
				best := result.bestHAProxy()
				assert.LessOrEqual(b, ours.mean, 1.1*best.mean, "the mean, against HAProxy")
				assert.LessOrEqual(b, ours.p95, 1.1*best.p95, "the 95th percentile, against HAProxy")
				compared++
				if ours.mean < best.mean && ours.p95 < best.p95 {
					wins++
				}
			}
			if i < 3 && measured(wayOurs, wayService) {
				assert.LessOrEqual(b, ours.mean, result.scores[wayService].mean/2, "the mean, against the plain Service")
				assert.LessOrEqual(b, ours.p95, result.scores[wayService].p95/2, "the 95th percentile, against the plain Service")
			}
		})
	}
	if *balancingSVG != "" {
		require.NoError(b, os.WriteFile(*balancingSVG, balancingChart(results, ways), 0o644))
	}
	if compared == len(workload.Kinds()) {
		assert.GreaterOrEqual(b, wins, 2, "workloads on which both figures are below HAProxy's")
	}
}

// spaceFor returns the same Space for a sub-benchmark.
func spaceFor(tb testing.TB, s *node.Space) *node.Space {
	space, namespace := *s, *s.Space
	space.Space, namespace.TB = &namespace, tb
	return &space
}

// engineServer returns a server whose pods run the stand-in engine.
func engineServer(s *node.Space, name string, m *model.Model, config engine.Config) *v1alpha1.ModelServer {
	server := s.Server(name, m)
	node.Main(server).Args = append(node.Main(server).Args, fmt.Sprint("--slots=", config.Slots), fmt.Sprint("--cache-tokens=", config.CacheTokens),
		fmt.Sprint("--floor=", config.Floor), fmt.Sprint("--prefill=", config.Prefill), fmt.Sprint("--decode=", config.Decode))
	return server
}

// resize waits until the server has so many pods, all ready, and no other is left.
func resize(s *node.Space, server *v1alpha1.ModelServer, count int) (pods []corev1.Pod) {
	s.Helper()
	s.Scale(server, int32(count))
	s.Await(fmt.Sprint(count, " ready pods"), func(c *assert.CollectT) {
		pods = s.Pods(server)
		require.Len(c, pods, count)
		for _, pod := range pods {
			require.True(c, kube.IsReady(&pod), pod.Name)
		}
	})
	s.AwaitDrained()
	return pods
}

// engines is the server under test. Workloads share it for as long as they ask for the same engine.
type engines struct {
	model  *model.Model
	config engine.Config
	server *v1alpha1.ModelServer
}

func (e *engines) compare(b *testing.B, s *node.Space, kind workload.Kind, ways []string) comparison {
	b.Helper()
	samples := map[string][]sample{}
	for turn := range *balancingTurns {
		for _, way := range ways {
			w := kind.New(workload.Options{Pods: balancedPods, Seed: uint64(turn + 1), Nonce: rand.Text()})
			samples[way] = append(samples[way], e.measure(s, w, way)...)
		}
	}
	result := comparison{workload: kind.Name, scores: map[string]score{}}
	b.ReportMetric(0, "ns/op")
	for _, way := range ways {
		require.NotEmpty(b, samples[way], way)
		got := scoreOf(samples[way])
		result.scores[way] = got
		b.ReportMetric(got.mean, way+"-mean-ms")
		b.ReportMetric(got.p95, way+"-p95-ms")
		b.ReportMetric(100*got.hitRate, way+"-cached-%")
		// A benchmark that fails prints its log, but not its metrics.
		b.Logf("%-9s mean %6.1f ms, median %6.1f ms, p95 %6.1f ms, %4.1f%% cached, %d requests", way, got.mean, got.median, got.p95, 100*got.hitRate, len(samples[way]))
	}
	return result
}

// deploy makes a server with that engine, and a plain Service that leads past its proxies.
func (e *engines) deploy(s *node.Space, config engine.Config) {
	s.Helper()
	if e.server != nil {
		s.Delete(e.server)
		s.Await("the last server's pods to go", func(c *assert.CollectT) { assert.Empty(c, s.Pods(e.server)) })
	}
	e.config, e.server = config, engineServer(s, "llm-"+strings.ToLower(rand.Text()[:5]), e.model, config)
	e.server.Spec.Replicas = new(int32(balancedPods))
	// Beside a real server the agent requests 250m. Eight of those would not fit on two cores, and the stand-in's 10m would let any other process delay it.
	e.server.Spec.Agent.Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("150m")}
	s.Create(&corev1.Service{ObjectMeta: kube.Named(e.server.Name + "-plain"), Spec: corev1.ServiceSpec{
		Selector: map[string]string{v1alpha1.LabelServer: e.server.Name}, Ports: []corev1.ServicePort{{Port: node.Port}},
	}})
	s.Serve(e.server, model.Answer)
}

// awaitService waits until the URL has led to so many pods, which shows that kube-proxy knows them.
func awaitService(s *node.Space, url string, pods int) {
	s.Helper()
	seen := map[string]bool{}
	fresh := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 10 * time.Second}
	s.Await("every pod behind "+url, func(c *assert.CollectT) {
		for range pods {
			got, err := streamChat(s.Context(), fresh, url, workload.Request{MaxTokens: 1})
			require.NoError(c, err)
			seen[got.Pod] = true
		}
		assert.Len(c, seen, pods)
	})
}

// measure plays a workload in one way, and returns the samples that count.
func (e *engines) measure(s *node.Space, w workload.Workload, way string) []sample {
	s.Helper()
	if e.server == nil || e.config != w.Engine {
		e.deploy(s, w.Engine)
	}
	count := balancedPods
	if w.ScaleUp != nil {
		count = w.ScaleUp.From
	}
	pods := resize(s, e.server, count)
	url, onReady := s.URL(e.server.Name+"-plain"), func(*corev1.Pod) {}
	switch way {
	case wayOurs:
		awaitService(s, url, count)
		s.AwaitPeers(e.server, len(pods))
		url = s.URL(e.server.Name)
	case wayService:
		awaitService(s, url, count)
	default:
		proxy := startHAProxy(s, haproxyModes[way], balancedPods)
		defer proxy.stop()
		url, onReady = proxy.url, func(pod *corev1.Pod) { proxy.add(s, pod.Status.PodIP, node.Port) }
		for _, pod := range pods {
			onReady(&pod)
		}
	}
	if w.ScaleUp != nil {
		return playScaleUp(s, url, w, func() { e.grow(s, pods, onReady) })
	}
	sending, stop := context.WithTimeout(s.Context(), workload.Duration)
	defer stop()
	return play(sending, s, url, w.Clients)
}

// playScaleUp calls grow under load, and returns the samples of the window that begins when grow returns.
func playScaleUp(tb testing.TB, url string, w workload.Workload, grow func()) []sample {
	tb.Helper()
	sending, stop := context.WithCancel(tb.Context())
	var samples []sample
	var playing sync.WaitGroup
	start := time.Now()
	playing.Go(func() { samples = play(sending, tb, url, w.Clients) })
	defer playing.Wait()
	defer stop()
	<-time.After(w.ScaleUp.At)
	grow()
	ready := time.Now()
	require.Less(tb, ready.Sub(start)+w.ScaleUp.Window, workload.ScaleUpDuration, "the new pods came so late that clients may run out of requests")
	<-time.After(w.ScaleUp.Window)
	stop()
	playing.Wait()
	return slices.DeleteFunc(samples, func(got sample) bool { return got.sent.Before(ready) })
}

// grow scales the server up, calls onReady for each new pod as soon as it is ready, and returns when all are.
func (e *engines) grow(s *node.Space, old []corev1.Pod, onReady func(*corev1.Pod)) {
	s.Helper()
	ready := map[string]bool{}
	for _, pod := range old {
		ready[pod.Name] = true
	}
	ctx, cancel := context.WithTimeout(s.Context(), kube.Patience)
	defer cancel()
	changes, err := s.Cluster.Watch(ctx, &corev1.PodList{}, s.FromAnyVersion(), client.MatchingLabels{v1alpha1.LabelServer: e.server.Name})
	require.NoError(s, err)
	defer changes.Stop()
	s.Scale(e.server, balancedPods)
	for len(ready) < balancedPods {
		change, open := <-changes.ResultChan()
		require.True(s, open, "only %d pods became ready", len(ready))
		if pod, ok := change.Object.(*corev1.Pod); ok && !ready[pod.Name] && pod.DeletionTimestamp == nil && kube.IsReady(pod) {
			ready[pod.Name] = true
			onReady(pod)
		}
	}
}
