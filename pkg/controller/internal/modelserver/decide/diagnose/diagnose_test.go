package diagnose_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	_ "github.com/modelkeel/modelkeel/internal/test/property"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/diagnose"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/record"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/workload"
)

var now = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

const (
	longAgo      = `"2026-01-01T11:00:00Z"`
	agentRuns    = "name: modelkeel-agent, state: {running: {startedAt: " + longAgo + "}}"
	inService    = "conditions: [{type: Ready, status: 'True'}], initContainerStatuses: [{" + agentRuns + ", ready: true}]"
	held         = "initContainerStatuses: [{" + agentRuns + "}]"
	outOfService = "conditions: [{type: Initialized, status: 'True', lastTransitionTime: " + longAgo + "}], " + held
)

func says(ready bool, model agentapi.ModelVerdict) agentapi.Report {
	model.Path = "/m"
	return agentapi.Report{Verdict: &agentapi.Verdict{Ready: ready, Models: []agentapi.ModelVerdict{model}}}
}

var (
	good     = agentapi.ModelVerdict{Digest: "sha256:1"}
	tampered = agentapi.ModelVerdict{Fault: agentapi.FaultTampered, Message: "weights.bin differs"}
	silent   = agentapi.Report{Unreachable: "no answer"}
)

// podKinds are pods in each state that matters: a status in YAML, and the agent's report.
var podKinds = map[string]struct {
	status string
	report agentapi.Report
}{
	"serving":        {inService, says(true, good)},
	"tolerated":      {inService, says(true, tampered)},
	"unheard":        {inService, silent},
	"new":            {"", agentapi.Report{}},
	"verifying":      {held, says(false, agentapi.ModelVerdict{})},
	"held-unheard":   {held, silent},
	"unsigned":       {held, says(false, agentapi.ModelVerdict{Fault: agentapi.FaultSignature, Message: "no signature"})},
	"revoked":        {outOfService, says(false, tampered)},
	"revoked-silent": {outOfService, silent},
	"repaired":       {outOfService, agentapi.Report{Verdict: &agentapi.Verdict{NeedsReplacement: true, Models: []agentapi.ModelVerdict{good}}}},
	"agent-killed":   {"initContainerStatuses: [{name: modelkeel-agent, lastState: {terminated: {reason: OOMKilled, exitCode: 137}}}]", agentapi.Report{}},
	"agent-looping":  {"initContainerStatuses: [{" + agentRuns + ", lastState: {terminated: {exitCode: 1}}}]", silent},
	"just-revoked":   {inService, says(false, tampered)},
	"just-restarted": {inService, says(false, agentapi.ModelVerdict{})},
	"deleted":        {inService, agentapi.Report{}},
	"no-agent":       {"conditions: [{type: Ready, status: 'True'}]", agentapi.Report{}},
	"dead":           {"phase: Failed, " + outOfService, says(false, tampered)},
}

// input describes a server that wants one replica for each pod that is not dead.
func input(t *testing.T, kinds ...string) diagnose.Input {
	t.Helper()
	in := diagnose.Input{
		Server: &v1alpha1.ModelServer{ObjectMeta: metav1.ObjectMeta{Name: "llm", Generation: 7}},
		Now:    now, LatestRevision: 1, Workloads: workload.List{workload.Of(&appsv1.Deployment{})},
	}
	deployment := in.Workloads[0]
	deployment.Placement = "default"
	in.Server.Spec.Models = []v1alpha1.Model{{Path: "/m/"}}
	var wanted int32
	for i, name := range kinds {
		kind, known := podKinds[name]
		require.True(t, known, name)
		pod := kube.Parse[corev1.Pod](t, fmt.Sprintf("{metadata: {name: pod-%d, labels: {modelkeel.dev/placement: default}}, status: {%s}}", i, kind.status))
		in.Pods = append(in.Pods, diagnose.Pod{Pod: pod, Revision: 1, Agent: kind.report})
		if name != "dead" {
			wanted++
		}
		if kube.IsReady(pod) {
			deployment.Status.Ready++
			deployment.Status.Available++
		}
		if name == "deleted" { // The Deployment still counts it.
			pod.DeletionTimestamp = &metav1.Time{Time: now}
		}
	}
	in.Server.Spec.Replicas, in.RolledOut = &wanted, deployment.Status.Available == wanted
	return in
}

type result struct {
	Status   v1alpha1.ModelServerStatus
	Recheck  time.Duration
	Failures []cause.Cause
}

func diagnosed(in diagnose.Input) result {
	d := diagnose.Diagnose(in)
	status := d.Status(diagnose.Later{Record: record.Record{Entries: in.Server.Status.Record}})
	return result{status, d.Recheck, d.Failures}
}

func parseWorkload(t *testing.T, text string) *workload.Workload {
	t.Helper()
	return workload.Of(kube.Parse[appsv1.Deployment](t, text))
}

func statusOf(in diagnose.Input) (v1alpha1.ModelServerStatus, time.Duration) {
	result := diagnosed(in)
	return result.Status, result.Recheck
}

func condition(status v1alpha1.ModelServerStatus, kind string) string {
	c := meta.FindStatusCondition(status.Conditions, kind)
	return string(c.Status[0]) + ":" + c.Reason
}

func TestConditionsFollowThePods(t *testing.T) {
	for pods, want := range map[string]string{ // Ready, Available, ModelVerified
		"":                   "T:ScaledToZero F:ScaledToZero U:ScaledToZero",
		"serving dead":       "T:RolledOut T:StableInstanceFound T:Verified",
		"unheard":            "T:RolledOut T:StableInstanceFound T:Verified",
		"tolerated":          "T:RolledOut T:StableInstanceFound F:ModelTampered",
		"new":                "F:InstancesProvisioning F:InstancesProvisioning U:ModelVerifying",
		"verifying new":      "F:ModelVerifying F:ModelVerifying U:ModelVerifying",
		"held-unheard":       "F:ModelVerifying F:ModelVerifying U:ModelVerifying",
		"serving verifying":  "F:ModelVerifying T:StableInstanceFound T:Verified",
		"serving revoked":    "F:ModelTampered T:StableInstanceFound F:ModelTampered",
		"revoked unsigned":   "F:SignatureInvalid F:SignatureInvalid F:SignatureInvalid",
		"repaired":           "F:ModelTampered F:ModelTampered F:ModelTampered",
		"revoked-silent new": "F:ModelVerificationFailed F:ModelVerificationFailed F:ModelVerificationFailed",
		"agent-looping":      "F:ModelVerificationFailed F:ModelVerificationFailed F:ModelVerificationFailed",
		"agent-killed":       "F:OutOfMemory F:OutOfMemory F:OutOfMemory",

		"just-revoked":           "F:ModelTampered F:ModelTampered F:ModelTampered",
		"deleted":                "F:InstancesProvisioning F:InstancesProvisioning U:ModelVerifying",
		"serving deleted":        "F:InstancesProvisioning T:StableInstanceFound T:Verified",
		"serving just-restarted": "F:ModelVerifying T:StableInstanceFound U:ModelVerifying",
		"no-agent":               "T:RolledOut T:StableInstanceFound U:UnverifiedPods",
		"no-agent serving":       "T:RolledOut T:StableInstanceFound U:UnverifiedPods",
		"no-agent revoked":       "F:ModelTampered T:StableInstanceFound F:ModelTampered",
	} {
		status, _ := statusOf(input(t, strings.Fields(pods)...))
		assert.Equal(t, want, condition(status, "Ready")+" "+condition(status, "Available")+" "+condition(status, "ModelVerified"), pods)
	}
}

func TestEveryPodWithoutAnAgentThatMayGetRequestsLeavesTheModelsUnverified(t *testing.T) {
	for name, c := range map[string]struct {
		change      func(in *diagnose.Input, pod *corev1.Pod)
		want, names string
	}{
		"not ours":       {func(_ *diagnose.Input, pod *corev1.Pod) { pod.Labels = nil }, "U:UnverifiedPods", "pod-1"},
		"draining":       {func(_ *diagnose.Input, pod *corev1.Pod) { pod.DeletionTimestamp = &metav1.Time{Time: now} }, "U:UnverifiedPods", "pod-1"},
		"rolled back":    {func(in *diagnose.Input, _ *corev1.Pod) { in.Rollback = &v1alpha1.Rollback{From: 2, To: 1} }, "U:UnverifiedPods", "pod-1"},
		"not ready":      {func(_ *diagnose.Input, pod *corev1.Pod) { pod.Status.Conditions = nil }, "T:Verified", ""},
		"ended for good": {func(_ *diagnose.Input, pod *corev1.Pod) { pod.Status.Phase = corev1.PodFailed }, "T:Verified", ""},
		"behind a Service that is yet to be adopted": {func(in *diagnose.Input, _ *corev1.Pod) {
			in.Pods, in.Server.Spec.Rollout.CollisionProtection = in.Pods[:1], v1alpha1.CollisionIfNoController
		}, "U:UnverifiedPods", `Service "llm"`},
	} {
		in := input(t, "serving", "no-agent")
		c.change(&in, in.Pods[1].Pod)
		status, _ := statusOf(in)
		assert.Equal(t, c.want, condition(status, "ModelVerified"), name)
		assert.Contains(t, meta.FindStatusCondition(status.Conditions, "ModelVerified").Message, c.names, name)
	}
}

func TestOnlyOurPodsThatServeAreCountedThoughTheDeploymentLags(t *testing.T) {
	in := input(t, "serving", "just-revoked", "deleted", "no-agent")
	in.Pods[3].Labels = nil
	status, _ := statusOf(in)
	assert.Equal(t, "1/4", status.ReplicaSummary)
	assert.EqualValues(t, 1, status.Placements[0].ReadyReplicas)
	assert.True(t, status.Placements[0].Available)

	in.Pods = in.Pods[1:]
	status, _ = statusOf(in)
	assert.Zero(t, status.ReadyReplicas)
	assert.False(t, status.Placements[0].Available)
}

func TestAnAgentKilledForMemoryIsReportedThoughItRestartsAtOnce(t *testing.T) {
	in := input(t, "serving")
	pod := in.Pods[0]
	pod.Spec = *kube.Parse[corev1.PodSpec](t, "initContainers: [{name: modelkeel-agent, restartPolicy: Always, resources: {limits: {memory: 128Mi}}}]")
	pod.Status.InitContainerStatuses[0] = *kube.Parse[corev1.ContainerStatus](t,
		"{name: modelkeel-agent, ready: true, started: true, "+runs(1)+", lastState: "+ended(3600, 2, "reason: OOMKilled, exitCode: 137")+"}")
	status, recheck := statusOf(in)
	assert.Equal(t, "F:OutOfMemory T:StableInstanceFound T:Verified",
		condition(status, "Ready")+" "+condition(status, "Available")+" "+condition(status, "ModelVerified"))
	require.Len(t, status.Blockers, 1)
	assert.Regexp(t, `128Mi.*spec\.agent\.resources`, status.Blockers[0].Message)

	later := after(in, recheck)
	assert.Equal(t, "T:RolledOut", condition(later.Status, "Ready"))
	assert.Less(t, recheck, time.Minute, "one kill must not stall the server")

	// The kubelet's garbage collection removes the dead container, and the last state with it.
	agent := &pod.Status.InitContainerStatuses[0]
	agent.RestartCount, agent.LastTerminationState = 1, corev1.ContainerState{}
	unreported, _ := statusOf(in)
	assert.Equal(t, "T:RolledOut", condition(unreported, "Ready"), "a restart alone is no kill for memory")
	in.Server.Status = status
	forgotten, recheck := statusOf(in)
	assert.Equal(t, status.Blockers, forgotten.Blockers)
	assert.Equal(t, 30*time.Second, recheck)
	assert.Equal(t, "T:RolledOut", condition(after(in, recheck).Status, "Ready"))
}

func TestAnUnheardAgentIsNotTakenAsVerifiedWhereFailuresAreTolerated(t *testing.T) {
	in := input(t, "unheard")
	in.Server.Spec.ContinuousValidation.FailureThreshold = new(int32(0))
	status, _ := statusOf(in)
	assert.Equal(t, "U:ModelVerificationFailed", condition(status, "ModelVerified"))
}

func TestPodsWithTheSameCauseShareABlocker(t *testing.T) {
	status, _ := statusOf(input(t, strings.Fields(strings.Repeat("revoked ", 7)+"serving")...))
	assert.Equal(t, []v1alpha1.Blocker{{
		Reason: "ModelTampered", Message: "weights.bin differs", Placement: "default", Revision: 1, Since: metav1.NewTime(now),
		Pods: 7, PodNames: []string{"pod-0", "pod-1", "pod-2", "pod-3", "pod-4"},
	}}, status.Blockers)
	assert.Equal(t, []v1alpha1.ModelStatus{{Path: "/m/", Digest: "sha256:1", Revision: 1, ReadyPods: 1}}, status.Models)
}

func TestAModelThatOldPodsStillServeStaysInTheStatus(t *testing.T) {
	in := input(t, "serving", "new")
	in.Server.Spec.Models[0].Path = "/next"
	status, _ := statusOf(in)
	assert.Equal(t, []v1alpha1.ModelStatus{{Path: "/m", Digest: "sha256:1", Revision: 1, ReadyPods: 1}}, status.Models)
}

func TestASeriousCauseStallsAfterAMinuteAndAFatalOneAtOnce(t *testing.T) {
	in := input(t, "revoked")
	status, recheck := statusOf(in)
	assert.Equal(t, "F:ModelTampered", condition(status, "Stalled"))
	assert.Equal(t, time.Minute, recheck)

	in.Server.Status, in.Now = status, now.Add(recheck)
	in.Pods[0].Agent = says(false, agentapi.ModelVerdict{Fault: agentapi.FaultTampered, Message: "another file"})
	status, recheck = statusOf(in)
	assert.Equal(t, "T:ModelTampered", condition(status, "Stalled"))
	assert.Zero(t, recheck)

	in = input(t, "serving")
	for i := range 30 {
		in.Causes = append(in.Causes, cause.New(v1alpha1.ReasonInvalidSpec, "fault %d", i))
	}
	status, _ = statusOf(in)
	assert.Equal(t, "T:InvalidSpec", condition(status, "Stalled"))
	assert.Len(t, status.Blockers, 20)
}

func TestConditionsNeverContradictAndOrderNeverMatters(t *testing.T) {
	kinds := rapid.SliceOfN(rapid.SampledFrom(slices.Sorted(maps.Keys(podKinds))), 0, 6)
	rapid.Check(t, func(r *rapid.T) {
		in := input(t, kinds.Draw(r, "pods")...)
		for _, reason := range rapid.SliceOfN(rapid.SampledFrom(cause.Table[0].Reasons), 0, 2).Draw(r, "causes") {
			in.Causes = append(in.Causes, cause.New(reason, "about %s", reason))
		}
		status, _ := statusOf(in)
		holds := func(kind string) bool { return meta.IsStatusConditionTrue(status.Conditions, kind) }
		assert.Len(r, slices.DeleteFunc([]bool{holds("Ready"), holds("Reconciling"), holds("Stalled")}, func(b bool) bool { return !b }), 1)
		assert.Equal(r, holds("Ready"), len(status.Blockers) == 0)
		var serving int32
		for _, pod := range in.Pods {
			if v := pod.Agent.Verdict; kube.IsReady(pod.Pod) && pod.DeletionTimestamp == nil && (v == nil || v.Ready) {
				serving++
			}
		}
		assert.Equal(r, serving, status.ReadyReplicas)
		assert.Equal(r, serving > 0, holds("Available"))
		assert.False(r, holds("Ready") && serving < *in.Server.Spec.Replicas)
		for _, c := range status.Conditions {
			assert.EqualValues(r, 7, c.ObservedGeneration)
		}

		in.Pods, in.Causes = rapid.Permutation(in.Pods).Draw(r, "order"), rapid.Permutation(in.Causes).Draw(r, "order")
		in.Server.Status, in.Now = status, now.Add(time.Second)
		again, _ := statusOf(in)
		assert.Equal(r, status, again)
	})
}
