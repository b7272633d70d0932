package diagnose_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/diagnose"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

// fetchingPod returns the input for one pod that was scheduled an hour ago, whose fetcher has the given state.
func fetchingPod(t *testing.T, state string, report agentapi.Report) diagnose.Input {
	t.Helper()
	in := input(t, "new")
	in.Pods[0].Agent, in.Pods[0].Pod = report, kube.Parse[corev1.Pod](t, `{metadata: {name: pod},
		spec: {nodeName: n1, initContainers: [{name: modelkeel-fetch, command: [/modelkeel/bin/fetcher]}, {name: modelkeel-agent}]},
		status: {conditions: [{type: PodScheduled, status: "True", lastTransitionTime: `+longAgo+`}],
			initContainerStatuses: [{name: modelkeel-fetch, `+state+`}, {name: modelkeel-agent, state: {waiting: {reason: PodInitializing}}}]}}`)
	in.Redact = func(text string) string { return strings.ReplaceAll(text, "hunter2", "[secret]") }
	return in
}

func fetcherSays(status agentapi.FetchStatus, failures ...agentapi.ModelVerdict) agentapi.Report {
	status.Path = "/m"
	return agentapi.Report{Verdict: &agentapi.Verdict{Fetch: status, Models: failures}}
}

func TestTheFetchersAccountBecomesTheOnlyBlocker(t *testing.T) {
	none := agentapi.FetchStatus{}
	for want, row := range map[string]struct {
		state    string
		report   agentapi.Report
		verified string
	}{
		`ModelFetching: fetching "/m". 1.0 GiB of 4.0 GiB at 32 MiB/s, about 1m37s left`: {
			runs(60), fetcherSays(agentapi.FetchStatus{DoneBytes: 1 << 30, TotalBytes: 4 << 30, BytesPerSecond: 32 << 20}), "U:ModelVerifying",
		},
		`ModelFetching: fetching "/m". 0 B of 1 B; the source sends nothing`: {runs(60), fetcherSays(agentapi.FetchStatus{TotalBytes: 1}), "U:ModelVerifying"},
		"ModelFetching: waiting for another pod":                             {runs(60), fetcherSays(agentapi.FetchStatus{Waiting: true}), "U:ModelVerifying"},
		"ModelFetching: the pod is fetching its models. The controller":      {runs(60), silent, "U:ModelVerifying"},
		"ModelFetchFailed: [secret] is wrong": {
			runs(60), fetcherSays(none, agentapi.ModelVerdict{Fault: agentapi.FaultFetch, Message: "hunter2 is wrong"}), "U:ModelVerifying",
		},
		"ModelTampered: weights.bin differs":          {runs(60), fetcherSays(none, tampered), "F:ModelTampered"},
		"OutOfMemory: the fetcher ran out of memory;": {"state: {terminated: {reason: OOMKilled, exitCode: 137}}", agentapi.Report{}, "U:ModelVerifying"},
	} {
		status, _ := statusOf(fetchingPod(t, row.state, row.report))
		require.Len(t, status.Blockers, 1, want)
		assert.Contains(t, status.Blockers[0].Reason+": "+status.Blockers[0].Message, want)
		assert.Equal(t, row.verified, condition(status, "ModelVerified"), want)
	}
}

func TestADownloadThatMakesProgressIsWithinTheDeadline(t *testing.T) {
	progressed := func(ago time.Duration) agentapi.Report {
		return fetcherSays(agentapi.FetchStatus{ProgressTime: now.Add(-ago).Unix()})
	}
	ready := fetchingPod(t, "state: {terminated: {exitCode: 0, finishedAt: "+ago(60)+"}}", says(true, good))
	ready.Pods[0].Status.Conditions = append(ready.Pods[0].Status.Conditions, corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue})
	for name, row := range map[string]struct {
		in      diagnose.Input
		stalled string
	}{
		"it is ready, and its Deployment does not know": {ready, "F:InstancesProvisioning"},
		"the agent answers before the status says so":   {fetchingPod(t, runs(3000), says(true, good)), "F:InstancesProvisioning"},
		"lately":          {fetchingPod(t, runs(3000), progressed(time.Minute)), "F:ModelFetching"},
		"long ago":        {fetchingPod(t, runs(3000), progressed(11*time.Minute)), "T:ProgressDeadlineExceeded"},
		"it has finished": {fetchingPod(t, "state: {terminated: {exitCode: 0, finishedAt: "+ago(60)+"}}", agentapi.Report{}), "F:InstancesProvisioning"},
	} {
		row.in.Server.Spec.ProgressDeadlineSeconds = new(int32(600))
		row.in.Workloads[0].Status.PastDeadline = true
		status, _ := statusOf(row.in)
		assert.Equal(t, row.stalled, condition(status, "Stalled"), name)
	}
}
