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
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"pgregory.net/rapid"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/diagnose"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
)

// signal is a pod of revision 2 as the kubelet shows it, and the one blocker that must come of it.
type signal struct {
	status       string
	note         podstate.PodEvent
	reason, says string
}

func ago(seconds int) string {
	return now.Add(-time.Duration(seconds) * time.Second).Format(`"` + time.RFC3339 + `"`)
}

func server(fields string) string { return "containerStatuses: [{name: server, " + fields + "}]" }

func ended(from, to int, fields string) string {
	return fmt.Sprintf("{terminated: {startedAt: %s, finishedAt: %s, %s}}", ago(from), ago(to), fields)
}

func runs(since int) string { return "state: {running: {startedAt: " + ago(since) + "}}" }

func probe(reason, kind, message string) podstate.PodEvent {
	return podstate.PodEvent{Reason: reason, Container: "server", Probe: kind, Message: message, Time: now.Add(-2 * time.Second)}
}

var (
	noSandbox   = "conditions: [{type: PodReadyToStartContainers, status: 'False', lastTransitionTime: " + ago(30) + "}]"
	longAgoKill = podstate.PodEvent{Reason: podstate.Killing, Container: "server", Probe: "liveness", Time: now.Add(-time.Hour)}
	signals     = map[string]signal{
		"sandbox pending": {noSandbox, podstate.PodEvent{}, "NetworkProvisioning", "network"},
		"no address":      {noSandbox, podstate.PodEvent{Reason: podstate.FailedSandbox, Message: "no IP addresses available", Time: now}, "NetworkFailedToCreate", "no IP addresses"},
		"no network": {noSandbox, podstate.PodEvent{Reason: podstate.FailedSandbox, Message: "cannot find a network-attachment-definition (rdma)", Time: now},
			"NetworkNotFound", "(rdma)"},
		"multi-attach": {noSandbox, podstate.PodEvent{Reason: podstate.FailedAttach, Message: `Multi-Attach error for volume "pvc-1"`, Time: now},
			"VolumeUnavailable", "an old pod uses the volume, which can be attached to only one node; the strategy Recreate"},
		"Secret has come": {noSandbox, podstate.PodEvent{Reason: podstate.FailedMount, Message: `secret "tls" not found`, Time: now}, "InstancesProvisioning", "starting"},
		"pull back-off": {server("state: {waiting: {reason: ImagePullBackOff, message: Back-off}}"),
			podstate.PodEvent{Reason: podstate.Failed, Container: "server", Message: "Failed to pull image: 401", Time: now}, "ImageUnavailable", "401"},
		"the old pod's GPU": {"conditions: [{type: PodScheduled, status: 'False', message: '1 Insufficient nvidia.com/gpu. preemption: no'}]",
			podstate.PodEvent{}, "NoRoomToSurge", "maxSurge: 0"},
		"more memory than it": {"conditions: [{type: PodScheduled, status: 'False', message: '1 Insufficient memory.'}]", podstate.PodEvent{}, "Unschedulable", "memory"},
		"never restarted":     {server("state: " + ended(100, 60, "exitCode: 255")), podstate.PodEvent{}, "InstanceCrashing", "delete the pod"},
		"between two crashes": {server("ready: true, restartCount: 3, " + runs(2) + ", lastState: " + ended(40, 35, "exitCode: 1")), podstate.PodEvent{}, "InstanceCrashing", "exit code 1"},
		"loading after a crash": {server("restartCount: 1, " + runs(30) + ", lastState: " + ended(40, 35, "exitCode: 1")),
			probe(podstate.Unhealthy, "readiness", "HTTP probe failed with statuscode: 503"), "InstancesProvisioning", "loading"},
		"refusing at first":     {server("started: false, " + runs(600)), probe(podstate.Unhealthy, "startup", "connect: connection refused"), "InstancesProvisioning", "loading"},
		"listening on loopback": {server(runs(600)), probe(podstate.Unhealthy, "readiness", "connect: connection refused"), "InstancesProvisioning", "loopback (127.0.0.1)"},
		"refusing later": {"conditions: [{type: ContainersReady, status: 'False', lastTransitionTime: " + ago(5) + "}], " + server(runs(600)),
			probe(podstate.Unhealthy, "readiness", "connect: connection refused"), "ProbeFailing", "connection refused"},
		"killed by its probe": {server("restartCount: 1, state: " + ended(20, 1, "exitCode: 137")), probe(podstate.Killing, "liveness", ""), "ProbeFailing", "startup probe"},
		"killed, and its end forgotten": {server("restartCount: 2, ready: true, " + runs(1)),
			podstate.PodEvent{Reason: podstate.Killing, Container: "server", Probe: "liveness", Time: now.Add(-3 * time.Second)}, "ProbeFailing", "liveness probe kills"},
		"killed, and the Event rationed": {server("restartCount: 6, state: " + ended(13, 1, "exitCode: 2")), longAgoKill, "ProbeFailing", "liveness"},
		"crashing after an old kill":     {server("restartCount: 6, state: " + ended(2, 1, "exitCode: 2")), longAgoKill, "InstanceCrashing", " new -c server --previous"},
		"out of memory":                  {server("restartCount: 1, state: " + ended(20, 1, "exitCode: 137, reason: OOMKilled")), probe(podstate.Killing, "liveness", ""), "OutOfMemory", "2Gi"},
		"device refused":                 {"phase: Failed, reason: UnexpectedAdmissionError, message: 'Allocate failed for nvidia.com/gpu'", podstate.PodEvent{}, "Evicted", "Allocate failed"},
	}
)

func podOf(t *testing.T, name, placement string, revision int64, s signal) diagnose.Pod {
	t.Helper()
	pod := kube.Parse[corev1.Pod](t, fmt.Sprintf(`{metadata: {name: %q, creationTimestamp: %s, labels: {modelkeel.dev/placement: %s}}, status: {%s},
		spec: {containers: [{name: server, livenessProbe: {periodSeconds: 5, failureThreshold: 3}, resources: {requests: {nvidia.com/gpu: 1, memory: %dGi}, limits: {memory: 2Gi}}}]}}`,
		name, ago(60), placement, s.status, revision))
	return diagnose.Pod{Pod: pod, Revision: revision, Events: []podstate.PodEvent{s.note}}
}

// rollingOut is revision 2 on its way, beside one serving pod of revision 1 in the placement a.
func rollingOut(t *testing.T, pods ...diagnose.Pod) diagnose.Input {
	t.Helper()
	in := diagnose.Input{Server: &v1alpha1.ModelServer{}, Now: now, LatestRevision: 2, CurrentRevision: 1}
	in.Pods = append(slices.Clone(pods), podOf(t, "old", "a", 1, signal{status: "conditions: [{type: Ready, status: 'True'}]"}))
	for placement, available := range map[string]int{"a": 1, "b": 0} {
		in.Workloads = append(in.Workloads, parseWorkload(t, fmt.Sprintf(
			"{metadata: {labels: {modelkeel.dev/placement: %s}}, spec: {strategy: {rollingUpdate: {maxUnavailable: 25%%}}}, status: {availableReplicas: %d}}",
			placement, available)))
	}
	return in
}

func TestEachSignalHasOneCause(t *testing.T) {
	for name, s := range signals {
		blockers := diagnosed(rollingOut(t, podOf(t, "new", "a", 2, s))).Status.Blockers
		require.Len(t, blockers, 1, name)
		assert.Equal(t, s.reason, blockers[0].Reason, name)
		assert.Contains(t, blockers[0].Message, s.says, name)
	}
}

func TestTheFirstPlacementWinsATieAndAHigherCauseBeatsTheName(t *testing.T) {
	top := func(a, b string) string {
		status := diagnosed(rollingOut(t, podOf(t, "2", "a", 2, signals[a]), podOf(t, "1", "b", 2, signals[b]))).Status
		assert.True(t, meta.IsStatusConditionTrue(status.Conditions, "Available"), "one placement serves")
		assert.Equal(t, []string{signals[a].reason, signals[b].reason}, []string{status.Placements[0].Reason, status.Placements[1].Reason})
		return status.Blockers[0].Placement
	}
	assert.Equal(t, "a", top("out of memory", "out of memory"))
	assert.Equal(t, "a", top("out of memory", "pull back-off"))
	assert.Equal(t, "b", top("refusing later", "more memory than it"))
	assert.Equal(t, "b", top("more memory than it", "killed by its probe"), "a probe that kills has the priority of a crash")
}

func TestADeadPodIsACauseOnlyUntilItsSuccessorIsReady(t *testing.T) {
	dead := podOf(t, "dead", "a", 2, signals["device refused"])
	reasons := func(successor string) []string {
		return kube.Reasons(&v1alpha1.ModelServer{Status: diagnosed(rollingOut(t, dead, podOf(t, "next", "a", 2, signal{status: successor}))).Status})
	}
	assert.Equal(t, []string{"Evicted"}, reasons(noSandbox))
	assert.Equal(t, []string{"InstancesProvisioning"}, reasons("conditions: [{type: Ready, status: 'True'}]"))
}

// after diagnoses the same input again, later.
func after(in diagnose.Input, d time.Duration) result {
	in.Server = &v1alpha1.ModelServer{Spec: in.Server.Spec, Status: diagnosed(in).Status}
	in.Now = in.Now.Add(d)
	return diagnosed(in)
}

func TestOnlyARevisionsOwnSeriousCauseOrItsDeadlineIsAFailure(t *testing.T) {
	crash := rollingOut(t, podOf(t, "new", "a", 2, signals["out of memory"]))
	assert.Empty(t, after(crash, 59*time.Second).Failures)
	assert.Equal(t, "OutOfMemory", after(crash, time.Minute).Failures[0].Reason)
	assert.Empty(t, after(rollingOut(t, podOf(t, "older", "a", 1, signals["out of memory"])), time.Hour).Failures, "an old revision's crash must not undo its fix")

	waits := rollingOut(t, podOf(t, "new", "a", 2, signals["more memory than it"]))
	result := after(waits, 3*time.Minute)
	assert.Empty(t, result.Failures)
	assert.Equal(t, "T:Unschedulable", condition(result.Status, "Reconciling"))

	waits.Workloads[0].Status.PastDeadline = true
	assert.Equal(t, "Unschedulable", diagnosed(waits).Failures[0].Reason)
	waits.Pods[0].Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "queue"}}
	assert.Empty(t, diagnosed(waits).Failures, "time in a queue does not count")
}

func TestOverAllSignalsOrderNeverMattersAndConditionsNeverContradict(t *testing.T) {
	names := slices.Sorted(maps.Keys(signals))
	rapid.Check(t, func(r *rapid.T) {
		var pods []diagnose.Pod
		for i, name := range rapid.SliceOfN(rapid.SampledFrom(names), 0, 8).Draw(r, "signals") {
			pods = append(pods, podOf(t, fmt.Sprint("pod-", i), rapid.SampledFrom([]string{"a", "b"}).Draw(r, "placement"),
				rapid.Int64Range(1, 2).Draw(r, "revision"), signals[name]))
		}
		in := rollingOut(t, pods...)
		in.RolledOut = rapid.Bool().Draw(r, "rolled out")
		in.Refusals = rapid.MapOf(rapid.SampledFrom([]string{"a", "b"}), rapid.SampledFrom([]diagnose.Refusal{{Message: "exceeded quota: q"}, {Message: "violates"}})).Draw(r, "refusals")
		if rapid.Bool().Draw(r, "held") {
			in.Rollback = &v1alpha1.Rollback{To: 1, From: 1}
		}
		later := time.Duration(rapid.IntRange(0, 120).Draw(r, "seconds")) * time.Second
		result := after(in, later)

		var holding []string
		for _, kind := range []string{"Ready", "Reconciling", "Stalled"} {
			if meta.IsStatusConditionTrue(result.Status.Conditions, kind) {
				holding = append(holding, kind)
			}
		}
		assert.Len(r, holding, 1)
		assert.Equal(r, strings.Contains(fmt.Sprint(in.Refusals), "quota"), meta.IsStatusConditionFalse(result.Status.Conditions, "QuotaGranted"))

		in.Pods, in.Workloads = rapid.Permutation(in.Pods).Draw(r, "order"), rapid.Permutation(in.Workloads).Draw(r, "order")
		assert.Equal(r, result, after(in, later))
	})
}
