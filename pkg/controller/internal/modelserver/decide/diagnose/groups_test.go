package diagnose_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	lwsv1 "sigs.k8s.io/lws/api/leaderworkerset/v1"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/diagnose"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/record"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/workload"
)

// groupsOfTwo returns a server whose pods are all of one kind: each group's leader, and then its worker.
func groupsOfTwo(t *testing.T, count int32, kind string) diagnose.Input {
	t.Helper()
	set := &lwsv1.LeaderWorkerSet{
		ObjectMeta: metav1.ObjectMeta{Name: "s", Labels: map[string]string{v1alpha1.LabelPlacement: "default"}},
		Spec:       lwsv1.LeaderWorkerSetSpec{Replicas: &count, LeaderWorkerTemplate: lwsv1.LeaderWorkerTemplate{Size: new(int32(2))}},
		Status:     lwsv1.LeaderWorkerSetStatus{Replicas: count, ReadyReplicas: count, UpdatedReplicas: count},
	}
	in, serves := input(t), kind == "serving"
	in.Workloads, in.Latest, in.Server.Spec.Replicas = workload.List{workload.Of(set)}, workload.List{workload.Of(set)}, &count
	in.RolledOut, in.WatchedSince = serves, now
	for i := range 2 * count {
		p := recordedInput(t, cut, kind).Pods[0]
		p.Name, p.Labels[v1alpha1.LabelRole] = fmt.Sprint("s-", i/2), v1alpha1.RoleStable
		p.Labels[lwsv1.SetNameLabelKey], p.Labels[lwsv1.GroupIndexLabelKey], p.Labels[lwsv1.WorkerIndexLabelKey] = "s", fmt.Sprint(i/2), fmt.Sprint(i%2)
		if i%2 == 1 {
			p.Name, p.Labels[v1alpha1.LabelRole] = p.Name+"-1", v1alpha1.RoleWorker
		}
		p.UID, p.Spec.Containers, p.Spec.InitContainers[0].RestartPolicy = types.UID(p.Name), []corev1.Container{{Name: "s"}}, new(corev1.ContainerRestartPolicyAlways)
		p.Status.InitContainerStatuses[0].Started, p.Status.ContainerStatuses[0].Name, p.Status.ContainerStatuses[0].Ready = &serves, "s", serves
		if serves {
			p.Status.Conditions[0].LastTransitionTime = metav1.NewTime(now.Add(-5 * time.Minute))
		}
		in.Pods = append(in.Pods, p)
	}
	return in
}

func earlierCrash(group int, inARow int32) v1alpha1.Crash {
	return v1alpha1.Crash{Group: fmt.Sprint("s-", group), LeaderUID: "gone", Revision: 1, Reason: v1alpha1.ReasonInstanceCrashing, Message: "it ended", InARow: inARow}
}

func restart(p diagnose.Pod) {
	c := &p.Status.ContainerStatuses[0]
	c.RestartCount, c.LastTerminationState.Terminated = 1, &corev1.ContainerStateTerminated{ExitCode: 1, FinishedAt: metav1.NewTime(now.Add(-15 * time.Minute))}
}

func TestARefusalSaysIfItIsAWorkers(t *testing.T) {
	for refusal, want := range map[diagnose.Refusal]string{
		{Message: "violates"}:                                          "the API server refuses the pod;",
		{Message: "violates", OfWorker: true}:                          "the API server refuses a worker's pod;",
		{Message: "exceeded quota: q", OfWorker: true}:                 "a quota refuses a worker's pod;",
		{Message: "failed quota: q: must specify cpu", OfWorker: true}: "what a worker's pod does not declare",
	} {
		in := groupsOfTwo(t, 1, "verifying")
		in.Refusals = map[string]diagnose.Refusal{"default": refusal}
		assert.Contains(t, diagnosed(in).Status.Blockers[0].Message, want)
	}
}

func TestASilentWorkerFailsVerificationOnlyWhileItsPodRuns(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*diagnose.Input)
		ready  string
		fails  bool
	}{
		"it runs":    {func(*diagnose.Input) {}, "F:ModelVerificationFailed", true},
		"it is gone": {func(in *diagnose.Input) { in.Pods = in.Pods[:1] }, "F:InstancesProvisioning", false},
		"it is new":  {func(in *diagnose.Input) { in.Pods[1].Status.Conditions = nil }, "F:InstancesProvisioning", false},
		"a lost node": {func(in *diagnose.Input) {
			in.Pods[1].Status.Conditions = *kube.Parse[[]corev1.PodCondition](t, markedNotReady)
		}, "F:NodeNotReady", false},
	} {
		t.Run(name, func(t *testing.T) {
			in := groupsOfTwo(t, 1, "serving")
			leader := in.Pods[0]
			leader.Spec.InitContainers[0].Env[0].Value, leader.Status.Conditions[0].Status = `{"group": {"size": 2}, `+cut+"}", corev1.ConditionFalse
			leader.Agent.Verdict.Ready, leader.Agent.Verdict.Group = false, agentapi.GroupVerdict{Message: "no answer", Failed: true, Silent: true}
			in.LatestHasServed = true
			c.change(&in)
			result := after(in, 2*time.Minute)
			assert.Equal(t, c.ready, condition(result.Status, "Ready"))
			assert.Equal(t, c.fails, condition(result.Status, "ModelVerified") == "F:ModelVerificationFailed")
			assert.Equal(t, c.fails, len(result.Failures) > 0, result.Failures)
			assert.NotContains(t, result.Status.Blockers[0].Message, "delete the pod", "its StatefulSet would wait for the kubelet")
		})
	}
}

func TestOnlyAGroupThatKeepsCrashingStallsWhileItLoads(t *testing.T) {
	for inARow, stalled := range []bool{false, false, true} {
		in := groupsOfTwo(t, 1, "verifying")
		in.LatestSince, in.Server.Spec.ProgressDeadlineSeconds = now, new(int32(1800))
		in.Server.Status.Crashes = []v1alpha1.Crash{earlierCrash(0, int32(inARow))}
		in.Server.Status, in.Now = diagnosed(in).Status, now.Add(90*time.Second)
		later := diagnosed(in)
		assert.Equal(t, stalled, len(later.Failures) > 0, "%d: %v", inARow, later.Failures)
		assert.Contains(t, fmt.Sprint(later.Status.Blockers, later.Status.Warnings), "it ended")
	}
}

func TestCrashesCountUntilTheGroupServes(t *testing.T) {
	in := groupsOfTwo(t, 1, "serving")
	in.Server.Status.Crashes = []v1alpha1.Crash{earlierCrash(0, 2)}
	assert.Equal(t, []v1alpha1.Crash{earlierCrash(0, 0)}, diagnosed(in).Status.Crashes)
	restart(in.Pods[1])
	for range 2 {
		in.Server.Status = diagnosed(in).Status
		require.Len(t, in.Server.Status.Crashes, 1)
		assert.EqualValues(t, 3, in.Server.Status.Crashes[0].InARow)
	}
}

func TestANewCrashGetsIntoAFullList(t *testing.T) {
	in := groupsOfTwo(t, 8, "serving")
	for i := range 20 {
		in.Server.Status.Crashes = append(in.Server.Status.Crashes, earlierCrash(i/3, 0))
	}
	restart(in.Pods[15])
	status := diagnosed(in).Status
	require.Len(t, status.Crashes, 20)
	assert.Equal(t, "s-7-1/s", status.Crashes[0].Container)
	assert.Equal(t, v1alpha1.ReasonInstanceCrashing, status.Blockers[0].Reason)
}

func TestTheRecordTakesNoWorkerForAReplica(t *testing.T) {
	in := groupsOfTwo(t, 1, "serving")
	in.Pods[0].Status.Conditions = nil
	assert.Empty(t, diagnose.Sightings(in, record.Record{}, time.Time{}))

	in = groupsOfTwo(t, 1, "serving")
	away := now.Add(-10 * time.Minute)
	in.Server.Status.Replicas = 1
	assert.NotContains(t, recorded(in, away), "!")
	in.Server.Status.Replicas = 2
	assert.Contains(t, recorded(in, away), "!")
}

func TestAPlacementHasOneStatusWhileItsGroupsChangeSize(t *testing.T) {
	in := groupsOfTwo(t, 1, "serving")
	larger := *in.Workloads[0]
	larger.Name, larger.GroupSize, larger.Replicas = "larger", 3, 2
	in.Workloads, in.Latest = append(in.Workloads, &larger), workload.List{&larger}
	placements := diagnosed(in).Status.Placements
	require.Len(t, placements, 1)
	assert.EqualValues(t, 2, placements[0].Replicas)
	assert.EqualValues(t, 1, placements[0].ReadyReplicas)
}
