//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/node"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

const (
	failedAnalysis = `^the canary failed \d+ of \d+ requests`
	shortPatience  = 2 * time.Second
)

// setFault gives the stand-in its value of --fail, in place of an earlier one. An empty one mends it.
func setFault(server *v1alpha1.ModelServer, fault string) {
	main := node.Main(server)
	main.Args = append(slices.DeleteFunc(main.Args, func(arg string) bool { return strings.HasPrefix(arg, "--fail=") }), "--fail="+fault)
}

func isPromoted(server *v1alpha1.ModelServer) bool {
	return server.Status.Canary != nil && server.Status.Canary.Phase == v1alpha1.CanaryPhasePromoted
}

func awaitWeight(s *node.Space, server *v1alpha1.ModelServer, weight int32) {
	s.Helper()
	s.AwaitObject(server, func(c *assert.CollectT) {
		require.NotNil(c, server.Status.Canary)
		assert.Equal(c, weight, server.Status.Canary.Weight)
	})
}

func awaitNoCanaryPod(s *node.Space, server *v1alpha1.ModelServer) {
	s.Helper()
	s.Await("the canary's pods to stop", func(c *assert.CollectT) { assert.Empty(c, s.PodsWithRole(server, v1alpha1.RoleCanary)) })
}

// releaseAndAwaitRollback makes an edit whose canary must fail, and returns the rollback's message.
func releaseAndAwaitRollback(s *node.Space, server *v1alpha1.ModelServer, edit func()) string {
	s.Helper()
	var earlier int64
	s.Edit(server, func() {
		if server.Status.Rollback != nil {
			earlier = server.Status.Rollback.From
		}
		edit()
	})
	s.AwaitObject(server, func(c *assert.CollectT) {
		assert.True(c, isPromoted(server) || server.Status.Rollback != nil && server.Status.Rollback.From > earlier, "the canary has ended")
	})
	require.False(s, isPromoted(server), "a broken canary was promoted: %+v", server.Status.Canary)
	assert.Equal(s, v1alpha1.ReasonCanaryFailed, server.Status.Rollback.Reason)
	return server.Status.Rollback.Message
}

// brokenRelease is a canary with one of the stand-in's faults, its clients, and a pattern for the rollback's message.
type brokenRelease struct {
	fault    string
	weight   int
	send     func(context.Context) error
	patience time.Duration
	message  string
}

// assertEachIsRolledBack tries the releases on one server in turn. A step's duration is over at about the time when
// a canary with a weight of 10 has had 20 requests, which are too few to prove that it is worse.
func assertEachIsRolledBack(s *node.Space, server *v1alpha1.ModelServer, releases ...brokenRelease) {
	s.Helper()
	stable := s.Pod(server)
	for _, release := range releases {
		stop := s.Clients(clientPeriod, release.patience, release.send)
		message := releaseAndAwaitRollback(s, server, func() {
			withCanary(s, server, fmt.Sprintf("steps: [{weight: %d, duration: 8s}]", release.weight))
			setFault(server, release.fault)
		})
		s.Logf("%s: %s", release.fault, message)
		assert.Regexp(s, release.message, message, release.fault)
		assert.Positive(s, stop(), "requests that succeeded beside %s", release.fault)
		awaitNoCanaryPod(s, server)
	}
	assertNeverRestarted(s, stable)
}

// callGRPC returns a client for [node.Space.Clients] that makes one call. All calls share a connection.
func callGRPC(s *node.Space, url string) func(context.Context) error {
	s.Helper()
	conn, err := grpc.NewClient("passthrough:///"+strings.TrimPrefix(url, "http://"), grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	require.NoError(s, err)
	s.Cleanup(func() { _ = conn.Close() })
	return func(ctx context.Context) error {
		// The stand-in echoes any message. Only the type is borrowed, since the proxy takes a call of the health service for a poll.
		return conn.Invoke(ctx, "/standin.Model/Infer", &healthpb.HealthCheckRequest{Service: "hello"}, &healthpb.HealthCheckRequest{})
	}
}

func TestACanaryThatFailsAfterTheStatus200OrHangsIsRolledBack(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	server := s.Server("llm", s.NewModel())
	// The stable pod has the timeout too, and must not be taken for hung while it waits for the canary.
	server.Spec.Proxy.HangTimeout = metav1.Duration{Duration: 5 * time.Second}
	url := s.Serve(server, model.Answer)
	assertEachIsRolledBack(s, server,
		brokenRelease{"stream-error", 50, chatWith(url, ""), kube.Patience, failedAnalysis},
		brokenRelease{"grpc", 50, callGRPC(s, url), kube.Patience, failedAnalysis},
		brokenRelease{"silent", 50, chatWith(url, ""), kube.Patience, v1alpha1.ReasonServerHung},
	)
}

func TestACanaryWhoseClientsGiveUpOrThatFailsAQuarterIsRolledBack(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	server := s.Server("llm", s.NewModel())
	chat := chatWith(s.Serve(server, model.Answer), "")
	assertEachIsRolledBack(s, server,
		brokenRelease{"stall", 50, chat, shortPatience, failedAnalysis},
		brokenRelease{"half-silent", 50, chat, shortPatience, failedAnalysis},
		brokenRelease{"quarter-500", 10, chat, kube.Patience, failedAnalysis},
	)
}

func TestAReleaseToASleepingServerIsCheckedWithItsAPIKeyAndWaitsForRequests(t *testing.T) {
	t.Parallel()
	const key = "open-sesame"
	s := node.NewSpace(t, nil)
	// A key that comes from a file usually ends with a newline.
	s.Create(&corev1.Secret{ObjectMeta: kube.Named("api"), StringData: map[string]string{"key": key + "\n"}})
	server := withCanary(s, node.WithActivator(s.Server("llm", s.NewModel())), `{steps: [{weight: 50, duration: 1s}],
  checks: [{name: chat, path: `+chatPath+`, body: '`+chatBody+`', expect: signed, bearerTokenSecret: {name: api, key: key}}]}`)
	node.Main(server).Env = []corev1.EnvVar{{Name: "STANDIN_API_KEY", Value: key}}
	url, waker := s.Serve(server, model.Answer), s.Waker(server, "1s", "2s")
	require.ErrorContains(t, chatWith(url, "")(t.Context()), "401")
	lastWord := func() string {
		reply, err := node.Send(t.Context(), http.MethodPost, url+chatPath, chatBody, key)
		require.NoError(t, err)
		_, rest, _ := strings.Cut(reply, `"content":"answer`)
		suffix, _, found := strings.Cut(rest, `"`)
		require.True(t, found, reply)
		return "answer" + suffix
	}
	s.Create(waker)
	s.AwaitAsleep(server)

	message := releaseAndAwaitRollback(s, server, func() { setFault(server, "all-500") })
	assert.Regexp(t, `the check "chat" failed.*500`, message)
	assert.Equal(t, "answer", lastWord())
	s.AwaitObject(server, func(c *assert.CollectT) { assert.Zero(c, *server.Spec.Replicas+server.Status.Replicas) })
	s.AwaitDrained()

	s.Edit(server, func() {
		setFault(server, "")
		node.Main(server).Env = append(node.Main(server).Env, corev1.EnvVar{Name: "SUFFIX", Value: "?"})
	})
	s.Await("a pod for the check", func(c *assert.CollectT) { assert.NotEmpty(c, s.PodsWithRole(server, v1alpha1.RoleCanary)) })
	s.AwaitObject(server, func(c *assert.CollectT) {
		require.NotNil(c, server.Status.Canary)
		assert.Contains(c, server.Status.Canary.Message, "waits for requests")
	})
	awaitNoCanaryPod(s, server)
	assert.Empty(t, s.PodsWithRole(server, v1alpha1.RoleStable))

	assert.Equal(t, "answer", lastWord(), "the stable revision wakes first")
	stop := s.Clients(clientPeriod, kube.Patience, chatWith(url, key))
	// The stand-in answers so fast that the Autoscaler could see no load.
	s.Edit(waker, func() { waker.Spec.ScaleDownDelay.Duration = time.Hour })
	s.AwaitEvent("CanaryPromoted", "")
	s.AwaitReady(server)
	s.AwaitAnswer(url, model.Answer+"?")
	assert.Positive(t, stop())
	assert.Nil(t, server.Status.Rollback)
}

func TestACanaryServesInPlaceOfTamperedStablePodsAndIsNotPromotedByThat(t *testing.T) {
	t.Parallel()
	const nextAnswer = "the next answer"
	s := node.NewSpace(t, nil)
	m, next := s.NewModel(), model.Of(t, s.Dir+"/next", map[string]string{model.Weights: nextAnswer})
	server := withCanary(s, s.Server("llm", m), "steps: [{weight: 50, duration: 1s}]")
	url := s.Serve(server, model.Answer)
	s.Edit(server, func() {
		server.Spec.Models = []v1alpha1.Model{{Path: "/models/next", Signer: v1alpha1.Signer{PublicKey: next.Key.Public}}}
		node.Main(server).Args = []string{"--weights", "/models/next/" + model.Weights}
	})
	// So far only the lack of requests keeps the step from passing.
	awaitWeight(s, server, 50)

	m.Flip(model.Weights)
	s.AwaitObject(server, func(c *assert.CollectT) {
		require.NotNil(c, server.Status.Canary)
		assert.Contains(c, server.Status.Canary.Message, "promote llm --full")
	})
	s.Await("only the canary to answer", func(c *assert.CollectT) {
		for range 20 {
			answer, err := node.Get(url)
			require.NoError(c, err)
			require.Equal(c, nextAnswer, answer)
		}
	})
	stopFresh, stopKeepAlive := s.Traffic(url), s.KeepAliveTraffic(url+chatPath)
	// The requests go on for some rounds of the analysis after they would have been enough.
	canary := &s.PodsWithRole(server, v1alpha1.RoleCanary)[0]
	s.Await("requests to the canary", func(c *assert.CollectT) { assert.Greater(c, counted(c, canary, "2xx"), 600) })
	require.NoError(t, s.Refresh(server))
	require.NotNil(t, server.Status.Canary)
	require.Equal(t, v1alpha1.CanaryPhaseRunning, server.Status.Canary.Phase, server.Status.Canary.Message)
	assert.Contains(t, server.Status.Canary.Message, "promote llm --full")

	promote(s, "llm", "--full")
	s.AwaitReady(server)
	awaitNoCanaryPod(s, server)
	s.AwaitDrained()
	stopFresh()
	stopKeepAlive()
	s.AwaitAnswer(url, nextAnswer)
}

// conversation is a client of the stand-in's sessions, with the last reply that it got.
type conversation struct {
	url             string
	Session, Answer string
}

// takeTurn continues the session. After a failure, the next turn begins a new one.
func (c *conversation) takeTurn() error {
	reply, err := node.Request(http.MethodPost, c.url, fmt.Sprintf(`{"session": %q}`, c.Session))
	if err != nil {
		c.Session = ""
		return err
	}
	return json.Unmarshal([]byte(reply), c)
}

// relayTo returns a URL whose requests reach the given one from a pod, and so from another address than the test's.
func relayTo(s *node.Space, url string) string {
	s.Helper()
	pod := &corev1.Pod{ObjectMeta: kube.Named("relay"), Spec: s.Server("relay", nil).Spec.Template.Spec}
	pod.Spec.Containers[0].Args = []string{"--relay", url}
	s.Create(pod)
	s.AwaitObject(pod, func(c *assert.CollectT) { assert.True(c, kube.IsReady(pod)) })
	return fmt.Sprintf("http://%s:%d/relay", pod.Status.PodIP, node.Port)
}

func TestWithSessionAffinityEachClientStaysOnOneSideAndTheCanaryPasses(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	server := withCanary(s, s.Server("llm", s.NewModel()), "steps: [{weight: 50, duration: 1h}]")
	server.Spec.Service.SessionAffinity = corev1.ServiceAffinityClientIP
	url := s.Serve(server, model.Answer) + "/session"
	setEnv(s, server, "SUFFIX", "?")
	one, other := &conversation{url: url}, &conversation{url: relayTo(s, url)}
	awaitWeight(s, server, 50)

	// One client moves to the canary when the weight reaches the proxy, and may lose its session then.
	s.Await("a client on each side", func(c *assert.CollectT) {
		assert.NoError(c, one.takeTurn())
		assert.NoError(c, other.takeTurn())
		assert.ElementsMatch(c, []string{model.Answer, model.Answer + "?"}, []string{one.Answer, other.Answer})
	})
	// The step needs enough requests to put that one error within the margin. Only a session's own pod can continue it.
	for range max(200, 2*server.Spec.Rollout.Canary.Analysis.MinRequests) {
		require.NoError(t, one.takeTurn())
		require.NoError(t, other.takeTurn())
	}

	s.Edit(server, func() { server.Spec.Rollout.Canary.Steps[0].Duration.Duration = time.Second })
	s.AwaitEvent("CanaryPromoted", "revision 2")
}
