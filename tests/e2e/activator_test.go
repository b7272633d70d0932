//go:build e2e

package e2e

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/node"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

var sleepCycles = flag.Int("sleep.cycles", 20, "how often the servers of the random test go to sleep, all together")

func whyOf(s *node.Space, name string) string {
	out, _ := plugin(s, "why", name)
	return out
}

func TestLlamaCppSleepsWhenIdleAndAStreamWakesIt(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	server := node.WithActivator(llamaServer(s, tinyLlama(s)))
	s.Create(server)
	s.AwaitReady(server)
	url, a := s.URL(server.Name), s.Waker(server, "1s", "2s")
	s.Create(a)
	s.AwaitAsleep(server)
	assert.Contains(t, whyOf(s, server.Name), "asleep")
	assert.Zero(t, server.Status.Replicas)
	assert.Empty(t, s.Kubectl("get", "pods", "--selector", server.Status.Selector, "-o", "name"))
	activator := s.Pod(server)
	assert.NotContains(t, s.Kubectl("get", "pod", activator.Name, "-o", "yaml"), "serviceaccount")
	restricted := node.NewSpace(t, map[string]string{"pod-security.kubernetes.io/enforce": "restricted"})
	assert.NoError(t, restricted.Client.Create(t.Context(), &corev1.Pod{ObjectMeta: kube.Named("copy"), Spec: activator.Spec}, client.DryRunAll))

	// No round is due for an hour, so only the activator's word can wake it. Health checks do not.
	s.Edit(a, func() { a.Spec.Interval.Duration = time.Hour })
	s.AwaitPolicies(a, 0, "0=Applied")
	s.Delete(activator)
	s.AwaitGone(activator)
	s.AwaitAsleep(server)
	stopChecking := s.Traffic(url + "/health")
	start := time.Now()
	s.Await("some health checks", func(c *assert.CollectT) { assert.Greater(c, time.Since(start), 2*time.Second) })
	stopChecking()
	require.Empty(t, s.PodsWithRole(server, v1alpha1.RoleStable))

	streamFromLlama(s, url).AssertEndsWith(llamaEnd)
	s.AwaitReady(server)
	s.Await("the activator to go", func(c *assert.CollectT) { assert.Empty(c, s.PodsWithRole(server, v1alpha1.RoleActivator)) })
	for range 50 {
		_, err := node.Request(http.MethodPost, url+"/completion", `{"prompt": "hello", "n_predict": 4, "stream": true}`)
		require.NoError(t, err, "llama.cpp closes its connection after each stream")
	}
}

func TestTheLoadOfALastPodThatWaitsForTheActivatorRaisesTheCount(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	server := node.WithActivator(llamaServer(s, tinyLlama(s)))
	s.Create(server)
	s.AwaitReady(server)
	url := s.URL(server.Name)
	s.Create(kube.Parse[corev1.ResourceQuota](t, "{metadata: {name: pods}, spec: {hard: {pods: 1}}}"))
	s.Create(s.Waker(server, "1s", "1s"))
	s.AwaitBlocked(server, v1alpha1.ReasonQuotaNotGranted, "the activator: ")
	stream := streamFromLlama(s, url)
	s.AwaitObject(server, func(c *assert.CollectT) { assert.EqualValues(c, 1, *server.Spec.Replicas) })
	stream.AssertEndsWith(llamaEnd)
}

// Four servers share the cycles, so that they take less time. Each request comes at a random moment after the count has gone to zero: while
// the activator starts, while the last pod stops, or once it is gone. A second follows at a random moment of the waking.
func TestNoRequestFailsAtRandomMomentsOfSleepingAndWaking(t *testing.T) {
	t.Parallel()
	const servers = 4
	s := node.NewSpace(t, nil)
	m := s.NewModel()
	var all sync.WaitGroup
	for seed := range uint64(servers) {
		server := node.WithActivator(s.Server(fmt.Sprint("llm-", seed), m))
		s.Create(server)
		all.Go(func() {
			t.Run(server.Name, func(t *testing.T) {
				s := &node.Space{Space: &kube.Space{TB: t, Client: s.Client, Namespace: s.Namespace}}
				sleepAndWake(s, server, rand.New(rand.NewPCG(seed, 0)), *sleepCycles/servers)
			})
		})
	}
	all.Wait()
}

func sleepAndWake(s *node.Space, server *v1alpha1.ModelServer, random *rand.Rand, cycles int) {
	s.AwaitReady(server)
	url, a := s.URL(server.Name), s.Waker(server, "1s", "1s")
	s.AwaitAnswer(url, model.Answer)
	s.Create(a)
	keepAlive := &http.Client{Transport: &http.Transport{}, Timeout: kube.Patience}
	defer keepAlive.CloseIdleConnections()
	for cycle := range cycles {
		s.AwaitObject(server, func(c *assert.CollectT) { assert.Zero(c, *server.Spec.Replicas) })
		first := time.Duration(random.Int64N(int64(12 * time.Second)))
		var requests sync.WaitGroup
		for i, sender := range []*http.Client{node.Patient, keepAlive} {
			moment := time.After(first + time.Duration(i)*time.Duration(random.Int64N(int64(6*time.Second))))
			requests.Go(func() {
				<-moment
				answer, err := node.RequestWith(sender, http.MethodPost, url, "{}")
				assert.NoError(s, err, "cycle %d, request %d, %v after zero, at %s", cycle, i, first, time.Now().Format(time.StampMilli))
				assert.Equal(s, model.Answer, answer)
			})
		}
		requests.Wait()
		// A pod that was stopping may have answered them. This makes sure that the cycle has a waking.
		s.Await("the server to wake", func(c *assert.CollectT) {
			_, err := node.RequestWith(node.Patient, http.MethodPost, url, "{}")
			assert.NoError(s, err, "cycle %d, at %s", cycle, time.Now().Format(time.StampMilli))
			require.NoError(c, s.Refresh(server))
			assert.Positive(c, server.Status.ReadyReplicas)
			assert.Positive(c, *server.Spec.Replicas)
		})
	}
}

// The count changes back at the moment that the controller has set one side's count to zero, while that side's pod still looks ready.
func TestAChangeOfMindDuringTheHandoverLeavesAReadyPod(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	server := node.WithActivator(s.Server("llm", s.NewModel()))
	s.Serve(server, model.Answer)
	s.Pod(server)
	s.AwaitDrained()
	stop := s.WatchEndpoints("llm")
	ctx, cancel := context.WithTimeout(t.Context(), 2*kube.Patience)
	defer cancel()
	var list appsv1.DeploymentList
	require.NoError(t, s.Client.List(ctx, &list))
	writes, err := s.Cluster.Watch(ctx, &list, &client.ListOptions{Namespace: s.Namespace, Raw: &metav1.ListOptions{ResourceVersion: list.ResourceVersion}})
	require.NoError(t, err)
	defer writes.Stop()
	awaitCount := func(role string, replicas int32) {
		for write := range writes.ResultChan() {
			if d, ok := write.Object.(*appsv1.Deployment); ok && d.Spec.Template.Labels[v1alpha1.LabelRole] == role && *d.Spec.Replicas == replicas {
				return
			}
		}
		require.Fail(t, "the watch ended", "waiting for the %s Deployment to have the count %d", role, replicas)
	}

	for range 3 {
		s.Scale(server, 0)
		awaitCount(v1alpha1.RoleActivator, 1)
		awaitCount(v1alpha1.RoleStable, 0)
		s.Scale(server, 1)
		awaitCount(v1alpha1.RoleStable, 1)
		awaitCount(v1alpha1.RoleActivator, 0)
	}
	s.AwaitDrained()
	stop()
}

func TestARecreateRolloutOfOneReplicaRefusesNoRequest(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	server := node.WithActivator(s.Server("llm", s.NewModel()))
	server.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType
	url := s.Serve(server, model.Answer)
	s.Pod(server)
	s.AwaitDrained()
	stops := []func(){s.KeepAliveTraffic(url), s.KeepAliveTraffic(url)}
	setEnv(s, server, "SUFFIX", " again")
	s.AwaitReady(server)
	s.AwaitAnswer(url, model.Answer+" again")
	s.Pod(server)
	s.AwaitDrained()
	for _, stop := range stops {
		stop()
	}
}

func TestASleepingServerWithATamperedModelGetsNoRequestAndItsClientsGet503(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	m := s.NewModel()
	m.Flip(model.Weights)
	server := node.WithActivator(s.Server("llm", m))
	server.Spec.Replicas, server.Spec.ProgressDeadlineSeconds = new(int32(0)), new(int32(5))
	s.Create(server)
	s.AwaitAsleep(server)
	s.AwaitEvent(v1alpha1.WarningNothingWakesIt, "minReplicas 0")
	s.Create(s.Waker(server, "1m", "1m"))
	s.AwaitObject(server, func(c *assert.CollectT) { assert.Empty(c, server.Status.Warnings) })

	_, err := node.RequestWith(node.Patient, http.MethodPost, s.URL("llm"), "{}")
	assert.ErrorContains(t, err, "503 Service Unavailable: the model server cannot start")
	assert.Contains(t, whyOf(s, "llm"), "waking")
	m.Flip(model.Weights)
	s.AwaitAnswer(s.URL("llm"), model.Answer)
}
