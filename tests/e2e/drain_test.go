//go:build e2e

package e2e

import (
	"context"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/node"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// awaitLongPastGrace waits until a stopping pod, whose own grace period is 1 s, would have been killed if it did not drain.
func awaitLongPastGrace(s *node.Space, pod *corev1.Pod) {
	s.Helper()
	s.AwaitObject(pod, func(c *assert.CollectT) {
		require.NotNil(c, pod.DeletionTimestamp)
		began := pod.DeletionTimestamp.Add(-time.Duration(*pod.DeletionGracePeriodSeconds) * time.Second)
		assert.Greater(c, time.Since(began), 9*time.Second)
	})
	assert.NotNil(s, pod.Status.ContainerStatuses[0].State.Running, "the server has had no SIGTERM")
}

// streamingServer returns a server whose replies to /stream go on until endStreams is called.
func streamingServer(s *node.Space) (server *v1alpha1.ModelServer, endStreams func()) {
	server = s.Server("llm", s.NewModel())
	node.Main(server).Args = append(node.Main(server).Args, "--stream-until", "/models/done")
	return server, func() { require.NoError(s, os.WriteFile(s.Dir+"/done", nil, 0o644)) }
}

func setEnv(s *node.Space, server *v1alpha1.ModelServer, name, value string) {
	s.Helper()
	s.Edit(server, func() {
		main := node.Main(server)
		main.Env = append(slices.DeleteFunc(main.Env, func(v corev1.EnvVar) bool { return v.Name == name }), corev1.EnvVar{Name: name, Value: value})
	})
}

func TestAStreamOutlastsARolloutAnEvictionAndAScaleDown(t *testing.T) {
	t.Parallel()
	for name, engine := range map[string]struct {
		server func(*node.Space) *v1alpha1.ModelServer
		stream func(*node.Space, string) *node.Stream
		end    string
	}{
		"llama.cpp": {func(s *node.Space) *v1alpha1.ModelServer { return llamaServer(s, tinyLlama(s)) }, streamFromLlama, llamaEnd},
		"Ollama":    {ollamaServer, streamFromOllama, ollamaEnd},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := node.NewSpace(t, nil)
			server := engine.server(s)
			server.Spec.Template.Spec.TerminationGracePeriodSeconds = new(int64(1))
			s.Create(server)
			url := s.URL(server.Name)
			for _, stop := range []func(*corev1.Pod){
				func(*corev1.Pod) { setEnv(s, server, "VERSION", "2") },
				func(pod *corev1.Pod) {
					require.NoError(t, s.Client.SubResource("eviction").Create(t.Context(), pod, &policyv1.Eviction{}))
				},
				func(*corev1.Pod) { s.Scale(server, 0) },
			} {
				s.AwaitReady(server)
				s.Await("the Service", func(c *assert.CollectT) {
					_, err := node.Get(url + map[string]string{"llama.cpp": "/health"}[name])
					assert.NoError(c, err)
				})
				pod, stream := s.Pod(server), engine.stream(s, url)
				stop(pod)
				awaitLongPastGrace(s, pod)
				stream.AssertEndsWith(engine.end)
				s.AwaitGone(pod)
			}
		})
	}
}

func TestKeepAliveClientsLoseNoRequestWhilePodsComeAndGo(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	server := node.WithoutProxy(s.Server("llm", nil), false)
	node.Main(server).Env = []corev1.EnvVar{{Name: "ANSWER", Value: model.Answer}}
	server.Spec.Replicas, server.Spec.Addons = new(int32(2)), []v1alpha1.Addon{{Name: "pdb"}}
	url := s.Serve(server, model.Answer)
	settle := func() {
		s.AwaitReady(server)
		s.AwaitDrained()
	}
	stopFresh := s.Traffic(url)
	s.Edit(server, func() { server.Spec.Proxy.Enabled = new(true) })
	settle()
	assert.Contains(t, s.Kubectl("get", "service", "llm", "-o", "jsonpath={.spec.selector}"), v1alpha1.LabelServiceBackend)

	stops := []func(){s.KeepAliveTraffic(url), s.KeepAliveTraffic(url), s.KeepAliveTraffic(url)}
	require.NoError(t, s.Client.SubResource("eviction").Create(t.Context(), &s.Pods(server)[0], &policyv1.Eviction{}))
	s.AwaitDrained()
	s.Scale(server, 1)
	setEnv(s, server, "VERSION", "2")
	settle()
	for _, stop := range stops {
		stop()
	}

	s.Edit(server, func() { server.Spec.Proxy.Enabled = new(false) })
	settle()
	stopFresh()
}

func TestANewPodSaysThatItWaitsForADrainWhichOutlastsTheDeadline(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	server, endStreams := streamingServer(s)
	node.Main(server).Resources.Limits = corev1.ResourceList{s.Devices(1): resource.MustParse("1")}
	server.Spec.Rollout.OnFailure = v1alpha1.OnFailureRollback
	server.Spec.Strategy = *kube.Parse[appsv1.DeploymentStrategy](t, "rollingUpdate: {maxSurge: 0, maxUnavailable: 1}")
	stream := s.Stream(s.Serve(server, model.Answer)+"/stream", "")
	s.Edit(server, func() { server.Spec.ProgressDeadlineSeconds, node.Main(server).WorkingDir = new(int32(20)), "/" })
	s.AwaitBlocked(server, v1alpha1.ReasonDraining)
	s.Await("the Deployment's deadline", func(c *assert.CollectT) {
		assert.Contains(c, s.Kubectl("get", "deployments", "-o", "jsonpath={..reason}"), "ProgressDeadlineExceeded")
	})
	s.AwaitCondition(server, v1alpha1.ConditionStalled, metav1.ConditionFalse, v1alpha1.ReasonDraining)
	endStreams()
	stream.AssertEndsWith("[DONE]")
	s.AwaitReady(server)
	assert.EqualValues(t, 2, server.Status.LatestRevision)
}

func TestARevokedPodTakesNoRequestAndDoesNotDrain(t *testing.T) {
	t.Parallel()
	for name, cut := range map[string]bool{"running replies go on": false, "cutConnections": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := node.NewSpace(t, nil)
			m := s.NewModel()
			server := s.Server("llm", m)
			server.Spec.ContinuousValidation = v1alpha1.ContinuousValidation{CutConnections: &cut, Recovery: v1alpha1.RecoveryResume}
			url := s.Serve(server, model.Answer)
			pod, stream, open := s.Pod(server), s.Stream(url+"/stream", ""), s.Dial(url)
			require.NoError(t, open.Get("/", io.Discard))

			m.Flip(model.Weights)
			s.AwaitBlocked(server, v1alpha1.ReasonModelTampered)
			var answer strings.Builder
			if err := open.Get("/", &answer); cut {
				assert.Error(t, err)
			} else {
				assert.Contains(t, answer.String(), "out of service")
			}
			s.Delete(pod)
			s.AwaitGone(pod) // The stream has no end, and the drain would last for 10 minutes.
			_, err := stream.Rest()
			assert.Error(t, err, "a stream that was cut must not look complete")
		})
	}
}

func TestAHungServerIsReplacedAndASlowOneIsNot(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	server := s.Server("llm", nil)
	main := node.Main(server)
	// Like an engine that hangs behind its HTTP server, it goes on passing its probe, listing its models and sending comments.
	main.Env, main.Args = []corev1.EnvVar{{Name: "ANSWER", Value: s.Namespace}}, []string{"--fail", "comments"}
	server.Spec.Proxy = v1alpha1.Proxy{HangTimeout: metav1.Duration{Duration: 4 * time.Second}}
	server.Spec.Template.Spec.TerminationGracePeriodSeconds = new(int64(1))
	url := s.Serve(server, s.Namespace)
	pod := s.Pod(server)

	slow, err := node.RequestWith(node.Patient, http.MethodGet, url+"/tokens?count=7&period=1s", "")
	require.NoError(t, err)
	assert.Len(t, strings.Fields(slow), 7)
	assert.Equal(t, pod.UID, s.Pod(server).UID)

	stopPolling := s.Clients(500*time.Millisecond, 2*time.Second, func(ctx context.Context) error {
		_, err := node.Send(ctx, http.MethodGet, url+"/v1/models", "", "")
		return err
	})
	_, err = node.RequestWith(node.Patient, http.MethodPost, url+chatPath, chatBody)
	assert.Error(t, err)
	assert.Greater(t, stopPolling(), 2, "polls that were answered during the hang")
	s.AwaitEvent(v1alpha1.ReasonServerHung, "proxy.hangTimeout")
	s.AwaitEvent("PodReplaced", pod.Name)
	s.AwaitGone(pod)
	s.AwaitAnswer(url, s.Namespace)
}
