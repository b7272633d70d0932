package rollout

import (
	"cmp"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
	"github.com/modelkeel/modelkeel/pkg/internal/server/revision"
)

// nextCanary returns the next status.canary, and how soon its step's duration ends. It takes at most one step at a time.
func nextCanary(in Input) (_ *v1alpha1.CanaryStatus, wait time.Duration) {
	status := storedCanary(in).DeepCopy()
	switch {
	case status == nil && isCanaryDue(in):
		status = &v1alpha1.CanaryStatus{Revision: in.Revisions.Highest, Phase: v1alpha1.CanaryPhaseRunning, Step: 1}
		return described(in, status, ""), 0
	case status == nil || status.Phase == v1alpha1.CanaryPhasePromoted:
		return status, 0
	case in.Server.Spec.Rollout.Canary == nil:
		return ended(status, v1alpha1.CanaryPhasePromoted, "rollout.canary was removed"), 0
	case status.Phase != v1alpha1.CanaryPhaseRunning:
		return status, 0
	}
	canary, stable := tallies(in, status)
	status.Canary = v1alpha1.RequestCounts{Requests: canary.Requests, Errors: canary.Errors}
	status.Stable = v1alpha1.RequestCounts{Requests: stable.Requests, Errors: stable.Errors}
	failure := failedCheck(in)
	if status.Weight > 0 { // Before that, the canary has only the requests of those who try it out.
		failure = cmp.Or(failure, Analyze(in.Server.Spec.Rollout.Canary.Analysis, canary, stable))
	}
	switch {
	case failure != "":
		return ended(status, v1alpha1.CanaryPhaseFailed, failure), 0
	case revision.Promotion{Revision: status.Revision}.AskedOf(in.Server, in.Revisions.Latest()):
		return ended(status, v1alpha1.CanaryPhasePromoted, "all steps were ended on request"), 0
	}
	return advance(in, status)
}

// advance begins the step once its pods are ready, and ends it once it has passed or been promoted.
func advance(in Input, status *v1alpha1.CanaryStatus) (_ *v1alpha1.CanaryStatus, wait time.Duration) {
	spec, step := in.Server.Spec.Rollout.Canary, manifest.CanaryStep(in.Server, status)
	if status.StepStartedAt == nil || status.Weight != step.Weight {
		if readyCanaries(in) < max(canaryReplicas(in, status), 1) {
			return described(in, status, ""), 0
		}
		status.Weight, status.StepStartedAt = step.Weight, new(metav1.NewTime(in.Now.Truncate(time.Second)))
		status.Canary, status.Stable = v1alpha1.RequestCounts{}, v1alpha1.RequestCounts{}
		return described(in, status, "it has just begun"), 0
	}
	awaited, wait := awaitedInStep(in, status)
	if getsOnlyRelayedConnections(in, status) {
		awaited = fmt.Sprintf("the canary cannot be judged, since the server gets only connections that are not plain HTTP, such as TLS; "+
			"the step lasts until `kubectl modelkeel promote %s`", in.Server.Name)
	}
	switch promoted := (revision.Promotion{Revision: status.Revision, Step: status.Step}).AskedOf(in.Server, in.Revisions.Latest()); {
	case awaited != "" && !promoted:
		return described(in, status, awaited), wait
	case int(status.Step) >= len(spec.Steps):
		return ended(status, v1alpha1.CanaryPhasePromoted, "the last step has ended"), 0
	}
	status.Step, status.StepStartedAt = status.Step+1, nil
	return described(in, status, ""), 0
}

// awaitedInStep says what keeps a step that has begun from passing, or is empty.
func awaitedInStep(in Input, status *v1alpha1.CanaryStatus) (awaited string, wait time.Duration) {
	step, analysis := manifest.CanaryStep(in.Server, status), in.Server.Spec.Rollout.Canary.Analysis
	if step.Duration == nil {
		return fmt.Sprintf("it lasts until `kubectl modelkeel promote %s`", in.Server.Name), 0
	}
	end, enough := status.StepStartedAt.Add(step.Duration.Duration), int64(max(analysis.MinRequests, 1))
	switch {
	case in.Now.Before(end):
		return "it lasts until " + end.UTC().Format(time.RFC3339), end.Sub(in.Now)
	case step.Weight > 0 && status.Canary.Requests < enough:
		return fmt.Sprintf("it cannot pass until the canary has answered %d requests, and it has answered %d", enough, status.Canary.Requests), 0
	case step.Weight > 0 && lacksComparison(analysis, status):
		return fmt.Sprintf("it cannot pass until the stable pods have answered %d requests to compare with, and they have answered %d", enough, status.Stable.Requests), 0
	case readyCanaries(in) == 0:
		return "it cannot pass while no pod of the canary is ready", 0
	}
	return "", 0
}

// getsOnlyRelayedConnections reports whether the step has a weight, and the proxies have had connections but could read no request.
func getsOnlyRelayedConnections(in Input, status *v1alpha1.CanaryStatus) bool {
	canary, stable := tallies(in, status)
	both := canary.Plus(stable)
	return status.Weight > 0 && both.Relayed > 0 && both.Requests+both.InFlight == 0
}

// lacksComparison reports whether the stable pods have answered too few requests for the canary to be judged.
// Few errors need no comparison: they are within the margin even if the stable pods make none.
func lacksComparison(analysis v1alpha1.CanaryAnalysis, status *v1alpha1.CanaryStatus) bool {
	compares := analysis.MaxLatencyRatio > 0 || float64(status.Canary.Errors) > errorMargin(analysis)*float64(status.Canary.Requests)
	return compares && status.Stable.Requests < int64(max(analysis.MinRequests, 1))
}

func ended(status *v1alpha1.CanaryStatus, phase v1alpha1.CanaryPhase, why string) *v1alpha1.CanaryStatus {
	status.Phase, status.Weight, status.Message = phase, 0, cause.Cut(why)
	return status
}

// described sets the status' message. awaited is empty for a step that has not begun.
func described(in Input, status *v1alpha1.CanaryStatus, awaited string) *v1alpha1.CanaryStatus {
	status.Message = fmt.Sprintf("step %d of %d ", status.Step, max(int(status.Step), len(in.Server.Spec.Rollout.Canary.Steps)))
	switch pods := canaryReplicas(in, status); {
	case pods == 0:
		status.Message += "waits until the server is scaled up"
	case awaited != "":
		status.Message += fmt.Sprintf("gives revision %d %d%% of the requests; %s", status.Revision, status.Weight, awaited)
	default:
		status.Message += fmt.Sprintf("begins once the canary of revision %d has its pods ready (%d)", status.Revision, pods)
	}
	return status
}

// failedCheck returns why a check has failed in one of the canary's pods, or "".
func failedCheck(in Input) (failure string) {
	for i := range in.Pods {
		pod := &in.Pods[i]
		if v := in.Agents[pod.UID].Verdict; v != nil && podstate.IsCanary(pod) && in.Revisions.RevisionOf(pod) == in.Revisions.Highest {
			failure = max(failure, v.FailedCheck)
		}
	}
	return failure
}

// tallyName changes when a step begins, which makes the proxies count from zero.
func tallyName(status *v1alpha1.CanaryStatus) string {
	begun := status.Step
	if status.StepStartedAt == nil {
		begun--
	}
	return fmt.Sprintf("%d/%d/%d", status.Revision, begun, status.Weight)
}

// tallies adds up what each side's proxies have counted in this step. At a weight of 100, the stable pods still have the step before.
func tallies(in Input, status *v1alpha1.CanaryStatus) (canary, stable agentapi.Tally) {
	for i := range in.Pods {
		pod := &in.Pods[i]
		switch v := in.Agents[pod.UID].Verdict; {
		case v == nil:
		case podstate.IsCanary(pod) && v.Tally.Name == tallyName(status):
			canary = canary.Plus(v.Tally)
		case !podstate.IsCanary(pod) && (v.Tally.Name == tallyName(status) || status.Weight == 100):
			stable = stable.Plus(v.Tally)
		}
	}
	return canary, stable
}
