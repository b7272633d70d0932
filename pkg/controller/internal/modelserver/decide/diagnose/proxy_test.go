package diagnose_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/diagnose"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
)

// withProxy gives a pod a proxy that drains, and no model.
func withProxy(pod *corev1.Pod, role string) {
	pod.Labels[v1alpha1.LabelRole] = role
	pod.Spec.InitContainers = []corev1.Container{{
		Name: v1alpha1.AgentName, Env: []corev1.EnvVar{{Name: agentapi.EnvConfig, Value: `{"proxy": {"drainTimeout": 60000000000}}`}},
	}}
}

func TestAnAgentThatIsOnlyAProxyVerifiesNothing(t *testing.T) {
	in := input(t, "unheard")
	withProxy(in.Pods[0].Pod, v1alpha1.RoleStable)
	status, _ := statusOf(in)
	assert.Equal(t, "U:UnverifiedPods", condition(status, v1alpha1.ConditionModelVerified))
}

func TestAHungServerIsNoFailureOfItsModel(t *testing.T) {
	in := input(t, "revoked")
	in.Pods[0].Agent = says(false, good)
	in.Pods[0].Agent.Verdict.Hung = true
	status, _ := statusOf(in)
	assert.Equal(t, "F:ServerHung T:Verified", condition(status, v1alpha1.ConditionReady)+" "+condition(status, v1alpha1.ConditionModelVerified))
}

func TestAPodThatNeedsADrainingPodsGPUWaitsPastTheDeadline(t *testing.T) {
	in := input(t, "deleted", "new")
	for _, pod := range in.Pods {
		pod.Spec.Containers = []corev1.Container{*kube.Parse[corev1.Container](t, "resources: {requests: {nvidia.com/gpu: 1}}")}
		withProxy(pod.Pod, v1alpha1.RoleStable)
	}
	in.Pods[0].Spec.NodeName = "node"
	in.Pods[1].Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Message: "1 Insufficient nvidia.com/gpu."}}
	in.Workloads[0].Status.PastDeadline = true
	stalled := func() string {
		result := diagnosed(in)
		in.Server.Status = result.Status
		return fmt.Sprint(condition(result.Status, v1alpha1.ConditionStalled), " ", len(result.Failures))
	}
	assert.Equal(t, "F:Draining 0", stalled())
	in.Pods = in.Pods[1:]
	assert.Equal(t, "F:Unschedulable 0", stalled(), "the scheduler has not looked again yet")
	in.Now = in.Now.Add(time.Minute)
	assert.Equal(t, "T:ProgressDeadlineExceeded 1", stalled())
}

func TestACanaryIsNoReplicaAndFailsOnceItsOwnBlockerHasLasted(t *testing.T) {
	in := input(t, "serving", "revoked")
	in.Server.Spec.Replicas, in.LatestRevision, in.Pods[1].Revision = new(int32(1)), 2, 2
	in.Pods[1].Labels[v1alpha1.LabelRole] = v1alpha1.RoleCanary
	in.CanaryRuns = true
	in.Server.Status = diagnose.Diagnose(in).Status(diagnose.Later{Causes: []cause.Cause{{Reason: v1alpha1.ReasonCanaryPaused}}})
	assert.Equal(t, []string{v1alpha1.ReasonModelTampered, v1alpha1.ReasonCanaryPaused}, kube.Reasons(in.Server))
	assert.Equal(t, "1/1", in.Server.Status.ReplicaSummary)

	in.Now = now.Add(cause.StallDelay)
	result := diagnosed(in)
	require.Len(t, result.Failures, 1)
	assert.Equal(t, "ModelTampered weights.bin differs", result.Failures[0].Reason+" "+result.Failures[0].Message)

	in.Pods[1].Labels[v1alpha1.LabelRole] = v1alpha1.RoleStable
	assert.Empty(t, diagnosed(in).Failures, "a stable pod's blocker")
}

func TestAnUndecidedCanaryStallsItsServerAndIsNoFailure(t *testing.T) {
	in := input(t, "serving")
	in.CanaryRuns, in.RolledOut = true, false
	d := diagnose.Diagnose(in)
	status := d.Status(diagnose.Later{Causes: []cause.Cause{{Reason: v1alpha1.ReasonCanaryRunning}}, CanaryIsUndecided: true})
	assert.Equal(t, "T:ProgressDeadlineExceeded", condition(status, v1alpha1.ConditionStalled))
	assert.Empty(t, d.Failures)
}

func TestThatAServerServesBodiesOutlastsItsPods(t *testing.T) {
	in := input(t, "serving")
	in.Pods[0].Agent = says(true, good)
	in.Pods[0].Agent.Verdict.ServesBodies = true
	in.Server.Status, _ = statusOf(in)
	in.Pods = nil
	status, _ := statusOf(in)
	assert.True(t, status.ServesBodies)
}

func TestRequestsFailingGoesByAllStablePodsTogether(t *testing.T) {
	in := input(t, "serving", "serving")
	warns := func(first, second agentapi.Failures) bool {
		for i, recent := range []agentapi.Failures{first, second} {
			in.Pods[i].Agent = says(true, good)
			in.Pods[i].Agent.Verdict.Recent.WithBody = recent
		}
		status, _ := statusOf(in)
		return slices.ContainsFunc(status.Warnings, func(w v1alpha1.Warning) bool { return w.Reason == v1alpha1.WarningRequestsFailing })
	}
	failing := agentapi.Failures{Requests: 10, Failed: 10}
	assert.True(t, warns(failing, failing))
	assert.False(t, warns(agentapi.Failures{Requests: 50, Failed: 50}, agentapi.Failures{Requests: 50}))
	in.Pods[1].Labels[v1alpha1.LabelRole] = v1alpha1.RoleCanary
	assert.False(t, warns(failing, failing))
}

func TestAFaultOfTheActivatorIsNamedAsItsOwnAndFailsNoRevision(t *testing.T) {
	in := input(t)
	in.AwaitsActivator, in.Refusals = true, map[string]diagnose.Refusal{"": {Message: "exceeded quota: pods"}}
	status, _ := statusOf(in)
	require.Len(t, status.Blockers, 1)
	assert.Equal(t, "QuotaNotGranted 0 the activator: a quota refuses the pod; raise it, or ask for less. exceeded quota: pods",
		fmt.Sprint(status.Blockers[0].Reason, " ", status.Blockers[0].Revision, " ", status.Blockers[0].Message))
}
