//go:build e2e

package groups

import (
	"net/http"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/node"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

func awaitBlocker(s *node.TwoNodes, server *v1alpha1.ModelServer, reason, pod string, parts ...string) {
	s.Helper()
	s.AwaitBlocked(server, reason, parts...)
	assert.Equal(s, []string{pod}, server.Status.Blockers[0].PodNames)
}

func TestNoServerStartsWhileAWorkerHasAnotherModelOrNone(t *testing.T) {
	s := newParallelSpace(t)
	server, copies := groupServer(s, s.NewModel())
	require.NoError(t, os.Rename(copies.worker.Dir, s.Dir+"/away"))
	s.Create(server)
	leader, worker := onlyGroup(s, server)
	awaitBlocker(s, server, v1alpha1.ReasonModelNotFound, worker.Name, "worker 1: ")
	s.AwaitObject(server, func(c *assert.CollectT) {
		require.Len(c, server.Status.Blockers, 2)
		assert.Equal(c, "the group waits for worker 1, whose models have not verified", server.Status.Blockers[1].Message)
	})
	assertNoServerHasStarted(s, server)

	other := *copies.worker
	other.Dir = s.Dir + "/away"
	other.Write(model.Weights, "Another signed answer.\n")
	other.Sign()
	require.NoError(t, os.Rename(other.Dir, copies.worker.Dir))
	awaitBlocker(s, server, v1alpha1.ReasonModelVerificationFailed, leader.Name, "worker 1 has sha256:", "and its leader has sha256:")
	assert.Equal(t, metav1.ConditionFalse, kube.Condition(server, v1alpha1.ConditionModelVerified).Status)
	assertNoServerHasStarted(s, server)

	require.NoError(t, os.RemoveAll(copies.worker.Dir))
	require.NoError(t, os.CopyFS(copies.worker.Dir, os.DirFS(copies.leader.Dir)))
	s.AwaitReady(server)
	s.AwaitAnswer(s.URL("llm"), model.Answer)
}

func TestAWorkerWithoutRoomIsNamedAndStallsTheRollout(t *testing.T) {
	s := newParallelSpace(t)
	server, _ := groupServer(s, s.NewModel())
	server.Spec.ProgressDeadlineSeconds = new(int32(5))
	server.Spec.Group.Worker.Resources.Limits = corev1.ResourceList{"example.com/absent": resource.MustParse("1")}
	s.Create(server)
	_, worker := onlyGroup(s, server)
	awaitBlocker(s, server, v1alpha1.ReasonUnschedulable, worker.Name, "worker 1: ", "example.com/absent")
	s.AwaitCondition(server, v1alpha1.ConditionStalled, metav1.ConditionTrue, v1alpha1.ReasonProgressDeadlineExceeded)
	assertNoServerHasStarted(s, server)
}

func TestAQuotaThatRefusesAWorkerIsNamed(t *testing.T) {
	s := newParallelSpace(t)
	quota := kube.Parse[corev1.ResourceQuota](t, "{metadata: {name: pods}, spec: {hard: {pods: 1}}}")
	s.Create(quota)
	s.AwaitObject(quota, func(c *assert.CollectT) { assert.NotEmpty(c, quota.Status.Used) })
	server, _ := groupServer(s, s.NewModel())
	s.Create(server)
	s.AwaitBlocked(server, v1alpha1.ReasonQuotaNotGranted, "a quota refuses a worker's pod", "exceeded quota")
	assertNoServerHasStarted(s, server)
	s.Delete(quota)
	s.AwaitReady(server)
}

func TestAGroupThatCannotFetchIsNotRecreated(t *testing.T) {
	s := newParallelSpace(t)
	server, _ := groupServer(s, s.NewModel())
	node.Main(server).VolumeMounts = node.Main(server).VolumeMounts[1:]
	server.Spec.Models[0].Source = &v1alpha1.Source{URI: "https://127.0.0.1:1/llm/"}
	s.Create(server)
	leader, worker := onlyGroup(s, server)
	s.AwaitObject(server, func(c *assert.CollectT) {
		require.Equal(c, []string{v1alpha1.ReasonModelFetchFailed, v1alpha1.ReasonModelFetchFailed}, kube.Reasons(server))
		assert.ElementsMatch(c, []string{leader.Name, worker.Name}, append(server.Status.Blockers[0].PodNames, server.Status.Blockers[1].PodNames...))
	})
	assertNoServerHasStarted(s, server)
	now, _ := onlyGroup(s, server)
	assert.Equal(t, leader.UID, now.UID)
}

func TestAPodThatIsInvalidOnlyWithTheLabelsOfItsGroupIsNamed(t *testing.T) {
	s := newParallelSpace(t)
	server, _ := groupServer(s, s.NewModel())
	term := &server.Spec.Template.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0]
	term.LabelSelector.MatchExpressions = []metav1.LabelSelectorRequirement{{Key: term.MatchLabelKeys[0], Operator: metav1.LabelSelectorOpExists}}
	s.Create(server)
	s.AwaitObject(server, func(c *assert.CollectT) {
		require.NotEmpty(c, server.Status.Blockers)
		assert.Contains(c, server.Status.Blockers[0].Message, "exists in both matchLabelKeys and labelSelector")
	})
}

func TestAGroupTakesNoRequestWhileAWorkerFailsItsProbe(t *testing.T) {
	s := newParallelSpace(t)
	server, _ := groupServer(s, s.NewModel())
	server.Spec.Group.Worker.ReadinessProbe = kube.Parse[corev1.Probe](t, "{tcpSocket: {port: 1}, periodSeconds: 1}")
	s.Create(server)
	leader, _ := onlyGroup(s, server)
	s.AwaitObject(server, func(c *assert.CollectT) {
		assert.Contains(c, plugin(s, "why", "llm"), "the leader waits for a worker to be ready")
	})
	s.AwaitObject(leader, func(c *assert.CollectT) { assert.True(c, leader.Status.ContainerStatuses[0].Ready) })
	assert.False(t, kube.IsReady(leader))
	s.AwaitRefusal(s.URL("llm"))
	assert.Contains(t, plugin(s, "why", "llm"), "✗ group/")
	metrics, err := node.RequestWith(node.Patient, http.MethodGet, "http://"+leader.Status.PodIP+":9913/metrics", "")
	require.NoError(t, err)
	assert.Contains(t, metrics, "modelkeel_agent_ready 0")

	s.Edit(server, func() { server.Spec.Group.Worker.ReadinessProbe.TCPSocket.Port.IntVal = 8000 })
	s.AwaitReady(server)
	s.AwaitAnswer(s.URL("llm"), model.Answer)
}

func TestAWorkerThatCannotBeStartedIsNamed(t *testing.T) {
	s := newParallelSpace(t)
	server, _ := groupServer(s, s.NewModel())
	server.Spec.Group.Worker.Command = []string{"/absent"}
	s.Create(server)
	s.AwaitObject(server, func(c *assert.CollectT) { assert.NotEmpty(c, server.Status.Crashes) })
	assert.Equal(t, v1alpha1.ReasonConfigurationError, server.Status.Crashes[0].Reason)
	assert.Regexp(t, `of worker 1 could not be started: .*"/absent".*no such file or directory`, server.Status.Crashes[0].Message)
}
