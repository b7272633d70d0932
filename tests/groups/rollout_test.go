//go:build e2e

package groups

import (
	"context"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/node"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// steadyStreams begins a stream of two seconds five times a second. The function that it returns ends that, and fails the test if one was cut.
func steadyStreams(s *node.TwoNodes, url string) (stop func()) {
	const tokens = 20
	stopClients := s.Clients(200*time.Millisecond, kube.Patience, func(ctx context.Context) error {
		reply, err := node.Send(ctx, http.MethodPost, url+"/v1/completions?period=100ms&count=20", `{"prompt": "hello"}`, "")
		if ctx.Err() == nil && assert.NoError(s, err) {
			assert.Equal(s, tokens, strings.Count(reply, "\n"))
		}
		return err
	})
	return func() {
		whole := stopClients()
		s.Logf("%d streams were whole", whole)
		assert.Greater(s, whole, 10, "too few streams to tell")
	}
}

func awaitCurrent(s *node.TwoNodes, server *v1alpha1.ModelServer, revision int64) {
	s.Helper()
	s.AwaitObject(server, func(c *assert.CollectT) { assert.Equal(c, revision, server.Status.CurrentRevision) })
}

func TestARolloutAndARollbackOfTwoGroupsCutNoStream(t *testing.T) {
	s := newParallelSpace(t)
	server, _ := groupServer(s, s.NewModel())
	server.Spec.Replicas = new(int32(2))
	url := s.Serve(server, model.Answer)
	stop := steadyStreams(s, url)
	setSuffix(s, server, "?")
	awaitCurrent(s, server, 2)
	s.AwaitAnswer(url, model.Answer+"?")
	assert.Contains(t, plugin(s, "rollback", "llm"), "from revision 2 to 1")
	awaitCurrent(s, server, 3)
	s.AwaitDrained()
	stop()
	s.AwaitAnswer(url, model.Answer)
	assert.Len(t, s.Pods(server), 4)
	assert.Empty(t, server.Status.Crashes)
}

func TestGroupsOfTheOldSizeAreStillRecreatedWhileTheNewOnesCannotStart(t *testing.T) {
	s := newParallelSpace(t)
	server, copies := groupServer(s, s.NewModel())
	server.Spec.Template.Spec.Affinity = nil
	require.NoError(t, os.Mkdir(s.Dir+"/llm-2", 0o755))
	url := s.Serve(server, model.Answer)
	leader, _ := onlyGroup(s, server)
	s.Edit(server, func() { server.Spec.Group.Size = 3 })
	s.AwaitBlocked(server, v1alpha1.ReasonModelNotFound, "worker 2: ")
	old := leader.UID
	s.Delete(leader)
	s.AwaitObject(leader, func(c *assert.CollectT) { assert.True(c, leader.UID != old && kube.IsReady(leader)) })
	s.AwaitAnswer(url, model.Answer)

	stop := steadyStreams(s, url)
	require.NoError(t, os.CopyFS(s.Dir+"/llm-2/llm", os.DirFS(copies.leader.Dir)))
	s.AwaitReady(server)
	// A worker is deleted only once its leader is gone, so for a moment no pod is stopping.
	s.Await("the old group to be gone", func(c *assert.CollectT) { assert.Len(c, s.Pods(server), 3) })
	s.AwaitDrained()
	stop()
}

func TestGoingFromPlainPodsToAGroupAndBackFailsNoRequest(t *testing.T) {
	for name, strategy := range map[string]string{"with a surge": "{}", "without, behind the activator": "rollingUpdate: {maxSurge: 0}"} {
		t.Run(name, func(t *testing.T) {
			s := newParallelSpace(t)
			server, _ := groupServer(s, s.NewModel())
			group, affinity := server.Spec.Group, server.Spec.Template.Spec.Affinity
			server.Spec.Group, server.Spec.Template.Spec.Affinity, node.Main(server).VolumeMounts[0].SubPathExpr = nil, nil, "llm-0"
			server.Spec.Strategy = *kube.Parse[appsv1.DeploymentStrategy](t, strategy)
			if server.Spec.Strategy.RollingUpdate != nil {
				// The nodes have room for a plain pod or for a group, and not for both.
				node.Main(node.WithActivator(server)).Resources.Limits = corev1.ResourceList{s.Devices(1): resource.MustParse("1")}
			}
			url := s.Serve(server, model.Answer)
			stop := steadyStreams(s, url)
			s.Edit(server, func() { server.Spec.Group, server.Spec.Template.Spec.Affinity = group, affinity })
			s.AwaitReady(server)
			onlyGroup(s, server)
			s.Edit(server, func() { server.Spec.Group, server.Spec.Template.Spec.Affinity = nil, nil })
			s.AwaitReady(server)
			s.Pod(server)
			s.AwaitDrained()
			stop()
			assert.Empty(t, s.Kubectl("get", "leaderworkersets", "--ignore-not-found"))
		})
	}
}

func TestARequestWakesAGroupAndItsAutoscalerAddsAnother(t *testing.T) {
	s := newParallelSpace(t)
	server, _ := groupServer(s, s.NewModel())
	node.WithActivator(server).Spec.Replicas = new(int32(0))
	autoscaler := s.Waker(server, "1s", "1h")
	autoscaler.Spec.MaxReplicas, autoscaler.Spec.Load.CapacityPerReplica = 2, 3
	s.Create(server, autoscaler)
	s.AwaitAsleep(server)
	url := s.URL("llm")
	answer, err := node.RequestWith(node.Patient, http.MethodPost, url, "{}")
	require.NoError(t, err)
	assert.Equal(t, model.Answer, answer)

	for range 4 {
		s.Stream(url+"/stream", "")
	}
	s.AwaitObject(server, func(c *assert.CollectT) { assert.Equal(c, "2/2", server.Status.ReplicaSummary) })
	s.AwaitAutoscaler(autoscaler, "Degraded=False NoPolicyFailed")
	assert.EqualValues(t, 2, server.Status.Replicas)
	s.Await("the leaders to be each other's peers", func(c *assert.CollectT) {
		for _, leader := range s.PodsWithRole(server, v1alpha1.RoleStable) {
			assert.Equal(c, 2, strings.Count(leader.Annotations[v1alpha1.AnnotationProxySettings], `"key"`))
		}
	})

	signal(s, "end")
	s.Edit(server, func() { server.Spec.Suspend = true })
	s.AwaitCondition(server, v1alpha1.ConditionReady, metav1.ConditionTrue, v1alpha1.ReasonSuspended)
	assert.Len(t, s.Pods(server), 1)
}
