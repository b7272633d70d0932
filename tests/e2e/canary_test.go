//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/node"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

func withCanary(s *node.Space, server *v1alpha1.ModelServer, canary string) *v1alpha1.ModelServer {
	server.Spec.Proxy.Enabled, server.Spec.Rollout.Canary = new(true), kube.Parse[v1alpha1.Canary](s, canary)
	return server
}

func promote(s *node.Space, args ...string) {
	s.Helper()
	out, code := plugin(s, append([]string{"promote"}, args...)...)
	require.Zero(s, code, out)
}

// canaryShare sends requests over one connection, and returns how many the canary answered. Its answer ends with a question mark.
func canaryShare(t require.TestingT, conn *node.Connection, requests int) (share int) {
	for range requests {
		var answer strings.Builder
		require.NoError(t, conn.Get("/", &answer))
		require.Contains(t, answer.String(), model.Answer)
		share += strings.Count(answer.String(), "?")
	}
	return share
}

// awaitShare waits until the canary gets its weight of 200 requests. They overlap the proxy's hundreds, so that is not exact.
func awaitShare(s *node.Space, conn *node.Connection, weight int) {
	s.Helper()
	s.Await(fmt.Sprint("a share of ", weight), func(c *assert.CollectT) { assert.InDelta(c, 2*weight, canaryShare(s, conn, 200), float64(weight)/5) })
}

func assertNeverRestarted(s *node.Space, pod *corev1.Pod) {
	s.Helper()
	require.NoError(s, s.Refresh(pod))
	assert.Nil(s, pod.DeletionTimestamp)
	assert.Zero(s, pod.Status.ContainerStatuses[0].RestartCount+pod.Status.InitContainerStatuses[0].RestartCount)
}

// It stops the controller, so it does not run in parallel.
func TestOneKeepAliveClientGivesTheCanaryItsWeightWithOrWithoutTheController(t *testing.T) {
	s := node.NewSpace(t, nil)
	server := withCanary(s, s.Server("llm", s.NewModel()), "steps: [{weight: 0}, {weight: 10}, {weight: 100}]")
	url := s.Serve(server, model.Answer)
	stable, conn := s.Pod(server), s.Dial(url)
	setEnv(s, server, "SUFFIX", "?")
	s.AwaitBlocked(server, v1alpha1.ReasonCanaryPaused, "step 1 of 3")
	s.AwaitAnswer(s.URL("llm-canary"), model.Answer+"?")
	assert.Zero(t, canaryShare(t, conn, 200))
	assert.Equal(t, "1/1", server.Status.ReplicaSummary)

	promote(s, "llm")
	s.AwaitBlocked(server, v1alpha1.ReasonCanaryPaused, "step 2 of 3")
	awaitShare(s, conn, 10)
	resume := s.StopController()
	assert.InDelta(t, 200, canaryShare(t, conn, 2000), 40)
	resume()
	s.AwaitObject(server, func(c *assert.CollectT) { assert.GreaterOrEqual(c, server.Status.Canary.Canary.Requests, int64(200)) })
	assert.Regexp(t, `canary +\d+ requests, 0 errors.*\n.*stable +\d+ requests`, whyOf(s, "llm"))

	promote(s, "llm")
	s.AwaitBlocked(server, v1alpha1.ReasonCanaryPaused, "step 3 of 3")
	awaitShare(s, conn, 100)
	assertNeverRestarted(s, stable)
	s.AwaitEvent("CanaryStep", "step 3 gives revision 2 100%")
}

func TestALlamaWhoseContextIsTooSmallIsRolledBackByItself(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	server := withCanary(s, llamaServer(s, tinyLlama(s)), "steps: [{weight: 50, duration: 1h}]")
	context := slices.Index(node.Main(server).Args, "--ctx-size") + 1
	node.Main(server).Args[context] = "1024"
	s.Create(server)
	s.AwaitReady(server)
	url, stable := s.URL(server.Name), s.Pod(server)
	awaitCompletion(s, url)
	long := func() error {
		_, err := node.Request(http.MethodPost, url+"/completion", `{"n_predict": 1, "prompt": "`+strings.Repeat("x", 400)+`"}`)
		return err
	}
	require.NoError(t, long())

	s.Edit(server, func() { node.Main(server).Args[context] = "256" })
	s.AwaitObject(server, func(c *assert.CollectT) {
		if err := long(); err != nil {
			assert.ErrorContains(t, err, "400 Bad Request")
		}
		assert.NotNil(c, server.Status.Rollback)
	})
	assert.Equal(t, v1alpha1.ReasonCanaryFailed, server.Status.Rollback.Reason)
	var failed, requests int
	var percent float64
	_, err := fmt.Sscanf(server.Status.Rollback.Message, "the canary failed %d of %d requests (%f%%), and the stable pods 0 of", &failed, &requests, &percent)
	require.NoError(t, err, server.Status.Rollback.Message)
	assert.Contains(t, []int{requests, requests - 1}, failed, "all fail, but the client's one request in flight counts as a success")
	assert.Equal(t, stable.UID, s.Pod(server).UID)
	s.AwaitDrained()
	s.AwaitGone(&corev1.Service{ObjectMeta: kube.Named("llama-canary")})
	assertNeverRestarted(s, stable)
	assert.NoError(t, long())
}

func TestALlamaThatFailsItsCheckGetsNoRequestAndAGoodOneIsPromotedWithRoomForOnePod(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	m := model.Of(t, s.Dir+"/llm", map[string]string{"tiny.gguf": string(model.GGUF(1)), "wrong.gguf": string(model.GGUF(2))})
	server := llamaServer(s, m)
	server.Spec.Proxy.Enabled = new(true)
	node.Main(server).Resources.Limits = corev1.ResourceList{s.Devices(2): resource.MustParse("1")}
	s.Create(server)
	s.AwaitReady(server)
	url, stable := s.URL(server.Name), s.Pod(server)
	right := awaitCompletion(s, url)
	s.Edit(server, func() {
		withCanary(s, server, `{steps: [{weight: 20, duration: 1s}, {weight: 50, duration: 1s}], analysis: {minRequests: 5},
  checks: [{name: hello, path: /completion, body: '{"prompt": "hello", "n_predict": 24, "temperature": 0}', expect: `+right+`}]}`)
		node.Main(server).Args[1] = node.ModelPath + "/wrong.gguf"
	})
	s.AwaitObject(server, func(c *assert.CollectT) {
		answer, err := complete(url)
		assert.NoError(t, err)
		assert.Equal(t, right, answer)
		assert.NotNil(c, server.Status.Rollback)
	})
	assert.Contains(t, server.Status.Rollback.Message, `the check "hello" failed: the reply does not match`)
	assertNeverRestarted(s, stable)

	stream, stop := streamFromLlama(s, url), keepBusy(s, url, 1, 100*time.Millisecond)
	s.Edit(server, func() {
		node.Main(server).Args = append(slices.Replace(node.Main(server).Args, 1, 2, node.ModelPath+"/tiny.gguf"), "--alias", "new")
	})
	s.AwaitEvent("CanaryPromoted", "revision 4")
	s.AwaitReady(server)
	stream.AssertEndsWith(llamaEnd)
	s.AwaitDrained()
	stop()
	assert.Nil(t, server.Status.Rollback)
	assert.NotEqual(t, stable.UID, s.Pod(server).UID)
}

func TestACanaryWorksWithPlacementsAnAutoscalerAFetchedModelAndTamperingOnEitherSide(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	m := s.NewModel()
	hf, server := s.NewHuggingFace(m), withCanary(s, s.Server("llm", m), "steps: [{weight: 50}]")
	s.FetchFrom(server, hfURI, hf.Env())
	server.Spec.Placements, server.Spec.Replicas = []v1alpha1.Placement{{Name: "a"}, {Name: "b"}}, new(int32(2))
	server.Spec.ContinuousValidation.CutConnections = new(true)
	url := s.Serve(server, model.Answer)
	a := kube.Parse[v1alpha1.Autoscaler](t, `{metadata: {name: llm}, spec: {minReplicas: 2, maxReplicas: 4, interval: 1s, scaleDownDelay: 0s,
  scaleTargetRef: {apiVersion: modelkeel.dev/v1alpha1, kind: ModelServer, name: llm}, load: {capacityPerReplica: 4}, policy: {type: Counter, counter: {bufferSize: 0}}}}`)
	s.Create(a)
	setEnv(s, server, "SUFFIX", "?")
	s.AwaitBlocked(server, v1alpha1.ReasonCanaryPaused)
	awaitShare(s, s.Dial(url), 50)

	// Twelve streams need three replicas. If the forwarded ones counted twice, it would be four.
	var streams []*node.Stream
	for range 12 {
		streams = append(streams, s.Stream(url+"/tokens?count=15&period=1s", ""))
	}
	s.Await("the load", func(c *assert.CollectT) {
		assert.Contains(c, scrape(c, s.Leader().Status.PodIP+":8080", ""), `modelkeel_autoscaler_load{autoscaler="llm",namespace="`+s.Namespace+`"} 12 `)
	})
	s.Await("a canary pod in each placement", func(c *assert.CollectT) {
		assert.Equal(c, "a b", s.Kubectl("get", "pods", "-l", v1alpha1.LabelRole+"=canary", "-o", `jsonpath={.items[*].metadata.labels.modelkeel\.dev/placement}`))
	})
	for _, stream := range streams {
		stream.AssertEndsWith("\n")
	}
	s.AwaitPolicies(a, 2, "0=Applied")

	for _, role := range []string{v1alpha1.RoleCanary, v1alpha1.RoleStable} {
		s.Await("the pods to settle", func(c *assert.CollectT) {
			pods := s.Pods(server)
			assert.Len(c, pods, 3)
			assert.False(c, slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return !kube.IsReady(&pod) }))
		})
		s.AwaitDrained()
		pod := &s.PodsWithRole(server, role)[0]
		// No new request may fail when the canary goes. Those that meet a revoked stable pod are refused, as without a canary.
		stop := func() {}
		model.Flip(t, fetchedFile(s, pod, model.Weights))
		s.Await("the revocation", func(c *assert.CollectT) {
			_, err := node.Get("http://" + pod.Status.PodIP + ":9914")
			assert.Error(c, err)
		})
		if role == v1alpha1.RoleCanary {
			stop = s.Traffic(url)
		}
		s.AwaitEvent("PodReplaced", pod.Name)
		s.AwaitGone(pod)
		s.AwaitBlocked(server, v1alpha1.ReasonCanaryPaused)
		stop()
	}
	promote(s, "llm", "--full")
	s.AwaitReady(server)
	s.AwaitAnswer(url, model.Answer+"?")
}

// fetchedFile returns where the node keeps a file of the pod's first fetched model.
func fetchedFile(s *node.Space, pod *corev1.Pod, name string) string {
	s.Helper()
	found, err := filepath.Glob(fmt.Sprintf("/var/lib/kubelet/pods/%s/volumes/*empty-dir/modelkeel-fetch-model-0/*/model/%s", pod.UID, name))
	require.NoError(s, err)
	require.Len(s, found, 1)
	return found[0]
}
