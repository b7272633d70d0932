//go:build e2e

package e2e

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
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

	"github.com/modelkeel/modelkeel/internal/test/engine"
	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/node"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

var podName = []corev1.EnvVar{{Name: "POD", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.name"}}}}

// balanced is a server of stand-in engines, which note each request in one journal.
type balanced struct {
	*node.Space
	server  *v1alpha1.ModelServer
	journal string
}

func newBalanced(s *node.Space, m *model.Model, replicas int32) balanced {
	b := balanced{s, s.Server("llm", m), s.Dir + "/journal"}
	require.NoError(s, errors.Join(os.WriteFile(b.journal, nil, 0o666), os.Chmod(b.journal, 0o666)))
	pod, main := &b.server.Spec.Template.Spec, node.Main(b.server)
	pod.Volumes, main.VolumeMounts = append(pod.Volumes, node.HostPath("journal", b.journal)), append(main.VolumeMounts, corev1.VolumeMount{Name: "journal", MountPath: "/journal"})
	main.Args, b.server.Spec.Replicas = append(main.Args, "--slots=100", "--journal=/journal"), &replicas
	return b
}

func (b balanced) assertNoneServedTwice() {
	b.Helper()
	ids := strings.Fields(model.Read(b, b.journal))
	slices.Sort(ids)
	assert.NotEmpty(b, ids)
	assert.Len(b, slices.Compact(slices.Clone(ids)), len(ids), "requests that have reached a server")
}

// beginChat returns the pod that answers, and a function that reads the rest. A token takes 10 ms.
func beginChat(ctx context.Context, via *http.Client, url string, tokens int) (pod string, finish func() error, _ error) {
	id := rand.Text()
	body := fmt.Sprintf(`{"messages": [{"role": "user", "content": "%s, a secret"}], "max_tokens": %d, "stream": true}`, id, tokens)
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, url+chatPath, strings.NewReader(body))
	request.Header.Set("X-Request-Id", id)
	response, err := via.Do(request) //nolint:bodyclose // finish closes it.
	if err != nil {
		return "", nil, err
	}
	events := bufio.NewReader(response.Body)
	first, _ := events.ReadString('\n')
	var report engine.Report
	if err := json.Unmarshal([]byte(strings.TrimPrefix(first, "data: ")), &report); err != nil {
		return "", nil, errors.Join(fmt.Errorf("%s: %s", response.Status, first), response.Body.Close())
	}
	return report.Pod, func() error {
		defer response.Body.Close()
		rest, err := io.ReadAll(events)
		if err == nil && !strings.HasSuffix(string(rest), "[DONE]\n\n") {
			err = errors.New("the stream is unfinished")
		}
		return err
	}, nil
}

const keepAliveClients = 12

// keepAliveChats has each client keep a connection busy, for five minutes at most. A request that fails, fails the test.
// answering returns how many of them each pod is answering.
func keepAliveChats(s *node.Space, url string) (answering func() map[string]int, stop func()) {
	ctx, cancel := context.WithTimeout(s.Context(), 5*time.Minute)
	var mu sync.Mutex
	var done sync.WaitGroup
	pods := make([]string, keepAliveClients)
	for i := range keepAliveClients {
		done.Go(func() {
			via := &http.Client{Transport: &http.Transport{}, Timeout: kube.Patience}
			defer via.CloseIdleConnections()
			for ctx.Err() == nil {
				pod, finish, err := beginChat(context.WithoutCancel(ctx), via, url, 50+i)
				mu.Lock()
				pods[i] = pod
				mu.Unlock()
				if !assert.NoError(s, err) || !assert.NoError(s, finish()) {
					return
				}
			}
		})
	}
	s.Cleanup(done.Wait)
	return func() map[string]int {
			mu.Lock()
			defer mu.Unlock()
			counts := map[string]int{}
			for _, pod := range pods {
				counts[pod]++
			}
			return counts
		}, func() {
			cancel()
			done.Wait()
		}
}

func awaitEvenLoad(s *node.Space, answering func() map[string]int, pods ...corev1.Pod) {
	s.Helper()
	s.Await("an even load", func(c *assert.CollectT) {
		counts, want := answering(), map[string]int{}
		for _, pod := range pods {
			want[pod.Name] = keepAliveClients / len(pods)
		}
		assert.Equal(c, want, counts)
	})
}

func TestKeepAliveClientsUseEveryPodAndLoseNoRequestWhilePodsComeAndGo(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	m := s.NewModel()
	b := newBalanced(s, m, 1)
	s.FetchFrom(b.server, hfURI, s.NewHuggingFace(m).Env()) // So each pod has files of its own.
	b.server.Spec.Template.Spec.TerminationGracePeriodSeconds = new(int64(1))
	answering, stop := keepAliveChats(s, s.Serve(b.server, model.Answer))
	awaitEvenLoad(s, answering, *s.Pod(b.server))

	s.Scale(b.server, 3)
	awaitEvenLoad(s, answering, s.AwaitPeers(b.server, 3)...)
	s.Scale(b.server, 2)
	awaitEvenLoad(s, answering, s.AwaitPeers(b.server, 2)...)
	setEnv(s, b.server, "SUFFIX", "?")
	s.AwaitReady(b.server)
	s.AwaitDrained()
	pods := s.AwaitPeers(b.server, 2)
	awaitEvenLoad(s, answering, pods...)
	stop()

	// The streams outlast the revoked pod's server, its own grace period and the agent's usual wait.
	revoked, finishes := &pods[0], map[string][]func() error{}
	for range 4 {
		pod, finish, err := beginChat(t.Context(), node.Patient, "http://"+revoked.Status.PodIP+":9914", 1000)
		require.NoError(t, err)
		finishes[pod] = append(finishes[pod], finish)
	}
	require.Len(t, finishes, 2)
	model.Flip(t, fetchedFile(s, revoked, model.Weights))
	for _, pod := range pods {
		for _, finish := range finishes[pod.Name] {
			err := finish()
			assert.Equal(t, pod.Name == revoked.Name, err != nil, "a stream of %s: %v", pod.Name, err)
		}
	}
	s.AwaitEvent("PodReplaced", revoked.Name)
	s.AwaitGone(revoked)
	b.assertNoneServedTwice()
}

// It stops the controller, so it does not run in parallel.
func TestBalancingGoesOnWithoutTheControllerAndTrustsNoStrangerAtAnOldAddress(t *testing.T) {
	s := node.NewSpace(t, nil)
	b := newBalanced(s, s.NewModel(), 3)
	main := node.Main(b.server)
	main.Env = podName
	main.Args, main.ReadinessProbe.FailureThreshold, b.server.Spec.Proxy.StopDelay.Duration = append(main.Args, "--healthy-while=/models/$(POD)"), 1, time.Second
	s.Create(b.server)
	s.Await("the pods", func(c *assert.CollectT) { assert.Len(c, s.Pods(b.server), 3) })
	for _, pod := range s.Pods(b.server) {
		require.NoError(t, os.WriteFile(s.Dir+"/"+pod.Name, nil, 0o644))
	}
	pods := s.AwaitPeers(b.server, 3)
	s.StopController()
	answering, stop := keepAliveChats(s, "http://"+pods[1].Status.PodIP+":9914")
	awaitEvenLoad(s, answering, pods...)

	// The first pod is the coordinator, so the others keep trying its address.
	s.Delete(&pods[0])
	s.AwaitGone(pods[0].DeepCopy())
	stranger := s.TakeOverAddress(&pods[0], pods[1:])
	for range 2 {
		conn, err := stranger.Accept()
		require.NoError(t, err)
		heard, _ := io.ReadAll(conn)
		assert.NotEmpty(t, heard)
		assert.NotContains(t, string(heard), "secret")
		assert.Less(t, len(heard), 500, "a greeting and the start of a handshake")
		require.NoError(t, conn.Close())
	}
	awaitEvenLoad(s, answering, pods[1:]...)
	require.NoError(t, os.Remove(s.Dir+"/"+pods[2].Name))
	awaitEvenLoad(s, answering, pods[1])
	stop()
	b.assertNoneServedTwice()
}

func TestRequestsThatWakeAServerAreSpreadOverItsPodsByMaxConcurrency(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	server := node.WithActivator(s.Server("llm", s.NewModel()))
	server.Spec.Replicas, server.Spec.Proxy.MaxConcurrency, server.Spec.Proxy.Balancing = new(int32(0)), 2, v1alpha1.BalancingLeastRequests
	node.Main(server).Args = append(node.Main(server).Args, "--stream-until", "/models/end")
	s.Create(server)
	s.AwaitAsleep(server)
	waker := s.Waker(server, "1s", "1m")
	waker.Spec.MaxReplicas = 3
	require.NoError(t, json.Unmarshal([]byte(`{"capacityPerReplica": 4}`), waker.Spec.Load))
	s.Create(waker)

	url, begun := s.URL(server.Name)+"/stream", make(chan struct{}, 12)
	var requests sync.WaitGroup
	for range cap(begun) {
		requests.Go(func() {
			if response, err := node.Begin(t.Context(), http.MethodGet, url, "", ""); assert.NoError(t, err) {
				defer response.Body.Close()
				begun <- struct{}{}
				body, _ := io.ReadAll(response.Body)
				assert.Contains(t, string(body), "[DONE]")
			}
		})
	}
	t.Cleanup(requests.Wait)
	s.AwaitPeers(server, 3)
	s.Await("two streams from each pod", func(c *assert.CollectT) { assert.Len(c, begun, 6) })
	s.Await("the others to count as load", func(c *assert.CollectT) {
		assert.Contains(c, scrape(c, s.Leader().Status.PodIP+":8080", ""), `modelkeel_autoscaler_load{autoscaler="llm",namespace="`+s.Namespace+`"} 12 `)
	})
	assert.Len(t, begun, 6)
	require.NoError(t, os.WriteFile(s.Dir+"/end", nil, 0o644))
	requests.Wait()
}

func TestPodsThatCannotReachEachOtherServeTheirOwnRequestsAndSaySo(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	b := newBalanced(s, s.NewModel(), 2)
	s.Create(b.server)
	pods := s.AwaitPeers(b.server, 2)
	answering, stop := keepAliveChats(s, "http://"+pods[1].Status.PodIP+":9914")
	awaitEvenLoad(s, answering, pods...)
	stop()

	undo := []func(){s.DropFromPeers(&pods[0], pods), s.DropFromPeers(&pods[1], pods)}
	answering, stop = keepAliveChats(s, "http://"+pods[1].Status.PodIP+":9914")
	s.AwaitEvent(v1alpha1.WarningPeersUnreachable, "network policies")
	assert.Equal(t, []string{pods[1].Name}, slices.Collect(maps.Keys(answering())))
	undo[0]()
	undo[1]()
	awaitEvenLoad(s, answering, pods...)
	stop()
	b.assertNoneServedTwice()
}

func TestLlamaCppTakesMostOfEachConversationFromItsCacheOnThreePods(t *testing.T) {
	t.Parallel()
	const conversations, turns = 6, 10
	s := node.NewSpace(t, nil)
	server := llamaServer(s, tinyLlama(s))
	args := node.Main(server).Args
	args[slices.Index(args, "--ctx-size")+1], server.Spec.Replicas = "16384", new(int32(3))
	node.Main(server).Args, node.Main(server).Env = slices.Concat(args, []string{"--alias", "$(POD)"}), podName
	s.Create(server)
	s.AwaitPeers(server, 3)
	url := s.URL(server.Name)
	awaitCompletion(s, url)

	var mu sync.Mutex
	var reusable, reused, hits int
	var all sync.WaitGroup
	atOnce := make(chan struct{}, 3) // With more, a pod could be clearly busier than another, and a turn should then leave it.
	for range conversations {
		all.Go(func() {
			messages, before, home := []engine.Message{{Role: "system", Content: strings.Repeat("Be brief. ", 20)}}, 0, ""
			// Each begins with a document. llama.cpp drops a short conversation from its slot for another that begins with the same system prompt.
			messages = append(messages, engine.Message{Role: "user", Content: strings.Repeat(rand.Text(), 12)}, engine.Message{Role: "assistant", Content: "Yes."})
			for range turns {
				messages = append(messages, engine.Message{Role: "user", Content: strings.Repeat(rand.Text(), 4)})
				body, _ := json.Marshal(engine.Chat{Model: "llm", Messages: messages, MaxTokens: 4})
				atOnce <- struct{}{}
				text, err := node.RequestWith(node.Patient, http.MethodPost, url+chatPath, string(body))
				<-atOnce
				var reply struct {
					Model   string
					Timings struct {
						Cached   int `json:"cache_n"`
						Computed int `json:"prompt_n"`
					}
				}
				if !assert.NoError(t, err) || !assert.NoError(t, json.Unmarshal([]byte(text), &reply)) {
					return
				}
				mu.Lock()
				reusable, reused = reusable+before, reused+min(reply.Timings.Cached, before)
				if reply.Model == home {
					hits++
				}
				home = reply.Model
				mu.Unlock()
				messages, before = append(messages, engine.Message{Role: "assistant", Content: "Yes."}), reply.Timings.Cached+reply.Timings.Computed
			}
		})
	}
	all.Wait()
	t.Logf("%d of %d reusable tokens came from a cache, and %d of %d later turns reached the pod of the turn before", reused, reusable, hits, conversations*(turns-1))
	assert.Greater(t, reusable, 10_000)
	assert.GreaterOrEqual(t, reused, reusable*9/10)
	assert.GreaterOrEqual(t, 100*hits, 95*conversations*(turns-1))
}
