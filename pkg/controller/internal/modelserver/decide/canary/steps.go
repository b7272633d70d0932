package canary

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
	"github.com/modelkeel/modelkeel/pkg/internal/server/refdata"
	"github.com/modelkeel/modelkeel/pkg/internal/server/revision"
)

// Evidence is what the diagnosis adds to an [Input].
type Evidence struct {
	// Failures are the blockers of the canary's pods that have lasted too long, the most actionable first.
	Failures []cause.Cause
	// Secrets has the values to redact from what a container has written. It is nil while those are not known.
	Secrets refdata.Sources
}

// Next is a canary's next state.
type Next struct {
	// Status is the next status.canary.
	Status *v1alpha1.CanaryStatus
	// Causes say why the canary keeps the latest revision from the stable pods.
	Causes []cause.Cause
	// Recheck is how soon the passing of time alone would change the state, or 0.
	Recheck time.Duration
}

// Failed reports whether the canary has failed. Its Causes then call for a rollback.
func (n Next) Failed() bool { return n.Status != nil && n.Status.Phase == v1alpha1.CanaryPhaseFailed }

// Advance is the only writer of status.canary. It takes at most one step at a time.
func Advance(in Input, evidence Evidence) (next Next) {
	c := evaluate(in)
	next.Status, next.Recheck = c.nextStatus(evidence)
	switch status := next.Status; {
	case status == nil:
	case next.Failed():
		next.Causes = []cause.Cause{{Reason: v1alpha1.ReasonCanaryFailed, Message: status.Message, Revision: status.Revision}}
	case status.Phase == v1alpha1.CanaryPhasePromoted:
		for _, pod := range in.Pods {
			if podstate.IsCanary(&pod) && podstate.Stopping(&pod, in.Now) {
				next.Causes = []cause.Cause{cause.New(v1alpha1.ReasonDraining, "the canary has been promoted, and its pods finish their requests before the stable pods are replaced")}
				next.Recheck = max(next.Recheck, pod.DeletionTimestamp.Add(podstate.CleanupTime).Sub(in.Now))
			}
		}
	case stepOf(c.spec, status).Duration == nil && hasBegun(c.spec, status):
		next.Causes = []cause.Cause{{Reason: v1alpha1.ReasonCanaryPaused, Message: status.Message}}
	default:
		next.Causes = []cause.Cause{{Reason: v1alpha1.ReasonCanaryRunning, Message: status.Message}}
	}
	return next
}

func (c *canary) nextStatus(evidence Evidence) (_ *v1alpha1.CanaryStatus, wait time.Duration) {
	status := c.stored.DeepCopy()
	switch {
	case c.due:
		return described(c.Server, &v1alpha1.CanaryStatus{Revision: c.Revisions.Highest, Phase: v1alpha1.CanaryPhaseRunning, Step: 1}, ""), 0
	case status == nil || status.Phase == v1alpha1.CanaryPhasePromoted:
		return status, 0
	case c.spec == nil:
		return ended(status, v1alpha1.CanaryPhasePromoted, "rollout.canary was removed"), 0
	case status.Phase != v1alpha1.CanaryPhaseRunning:
		return status, 0
	}
	canary, stable := tallies(c.Pods, c.Agents, status)
	status.Canary = v1alpha1.RequestCounts{Requests: canary.Requests, Errors: canary.Errors}
	status.Stable = v1alpha1.RequestCounts{Requests: stable.Requests, Errors: stable.Errors}
	failure := c.failedCheck(evidence.Secrets)
	if status.Weight > 0 { // Before that, the canary has only the requests of those who try it out.
		failure = cmp.Or(failure, Analyze(c.spec.Analysis, canary, stable))
	}
	switch {
	case failure != "":
		return ended(status, v1alpha1.CanaryPhaseFailed, failure), 0
	case revision.Promotion{Revision: status.Revision}.AskedOf(c.Server, c.Revisions.Latest()):
		return ended(status, v1alpha1.CanaryPhasePromoted, "all steps were ended on request"), 0
	case len(evidence.Failures) > 0:
		return ended(status, v1alpha1.CanaryPhaseFailed, evidence.Failures[0].Reason+": "+evidence.Failures[0].Message), 0
	}
	return c.takeStep(status, canary.Plus(stable))
}

// stepOf returns the step that a canary is in. If that has been removed, the last step stands in for it.
// The number in the status never goes down, or the promotion of an earlier step would act again.
func stepOf(spec *v1alpha1.Canary, status *v1alpha1.CanaryStatus) v1alpha1.CanaryStep {
	return spec.Steps[min(int(status.Step), len(spec.Steps))-1]
}

func hasBegun(spec *v1alpha1.Canary, status *v1alpha1.CanaryStatus) bool {
	return status.StepStartedAt != nil && status.Weight == stepOf(spec, status).Weight
}

// takeStep begins the step once its pods are ready, and ends it once it has passed or been promoted. counted is for both sides.
func (c *canary) takeStep(status *v1alpha1.CanaryStatus, counted agentapi.Tally) (_ *v1alpha1.CanaryStatus, wait time.Duration) {
	if !hasBegun(c.spec, status) {
		if c.readyPods() < max(replicasFor(c.Server, status), 1) {
			return described(c.Server, status, ""), 0
		}
		status.Weight, status.StepStartedAt = stepOf(c.spec, status).Weight, new(metav1.NewTime(c.Now.Truncate(time.Second)))
		status.Canary, status.Stable = v1alpha1.RequestCounts{}, v1alpha1.RequestCounts{}
		return described(c.Server, status, "it has just begun"), 0
	}
	awaited, wait := c.awaitedInStep(status)
	if status.Weight > 0 && counted.Relayed > 0 && counted.Requests+counted.InFlight == 0 {
		awaited = fmt.Sprintf("the canary cannot be judged, since the server gets only connections that are not plain HTTP, such as TLS; "+
			"the step lasts until `kubectl modelkeel promote %s`", c.Server.Name)
	}
	switch promoted := (revision.Promotion{Revision: status.Revision, Step: status.Step}).AskedOf(c.Server, c.Revisions.Latest()); {
	case awaited != "" && !promoted:
		return described(c.Server, status, awaited), wait
	case int(status.Step) >= len(c.spec.Steps):
		return ended(status, v1alpha1.CanaryPhasePromoted, "the last step has ended"), 0
	}
	status.Step, status.StepStartedAt = status.Step+1, nil
	return described(c.Server, status, ""), 0
}

// awaitedInStep says what keeps a step that has begun from passing, or is empty.
func (c *canary) awaitedInStep(status *v1alpha1.CanaryStatus) (awaited string, wait time.Duration) {
	step, analysis := stepOf(c.spec, status), c.spec.Analysis
	if step.Duration == nil {
		return fmt.Sprintf("it lasts until `kubectl modelkeel promote %s`", c.Server.Name), 0
	}
	end, enough := status.StepStartedAt.Add(step.Duration.Duration), int64(max(analysis.MinRequests, 1))
	switch {
	case c.Now.Before(end):
		return "it lasts until " + end.UTC().Format(time.RFC3339), end.Sub(c.Now)
	case step.Weight > 0 && status.Canary.Requests < enough:
		return fmt.Sprintf("it cannot pass until the canary has answered %d requests, and it has answered %d", enough, status.Canary.Requests), 0
	case step.Weight > 0 && lacksComparison(analysis, status):
		return fmt.Sprintf("it cannot pass until the stable pods have answered %d requests to compare with, and they have answered %d", enough, status.Stable.Requests), 0
	case c.readyPods() == 0:
		return "it cannot pass while no pod of the canary is ready", 0
	}
	return "", 0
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
func described(server *v1alpha1.ModelServer, status *v1alpha1.CanaryStatus, awaited string) *v1alpha1.CanaryStatus {
	status.Message = fmt.Sprintf("step %d of %d ", status.Step, max(int(status.Step), len(server.Spec.Rollout.Canary.Steps)))
	switch pods := replicasFor(server, status); {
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
// The reply is redacted before it is cut or escaped, since only a whole value is recognized.
func (c *canary) failedCheck(secrets refdata.Sources) (failure string) {
	for i := range c.Pods {
		v := c.Agents[c.Pods[i].UID].Verdict
		if v == nil || v.FailedCheck == "" || !c.isOwn(&c.Pods[i]) {
			continue
		}
		if secrets == nil {
			return "a check has failed; see the log of the canary's agent"
		}
		text := cause.SingleLine(secrets.Redact(v.FailedCheck))
		if v.FailedCheckReply != "" {
			text += fmt.Sprintf(", and begins with %q", strings.ToValidUTF8(secrets.RedactStart(v.FailedCheckReply, agentapi.QuotedCheckReplyBytes), ""))
		}
		failure = max(failure, text)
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
func tallies(pods []corev1.Pod, agents map[types.UID]agentapi.Report, status *v1alpha1.CanaryStatus) (canary, stable agentapi.Tally) {
	for i := range pods {
		pod := &pods[i]
		switch v := agents[pod.UID].Verdict; {
		case v == nil:
		case podstate.IsCanary(pod) && v.Tally.Name == tallyName(status):
			canary = canary.Plus(v.Tally)
		case !podstate.IsCanary(pod) && (v.Tally.Name == tallyName(status) || status.Weight == 100):
			stable = stable.Plus(v.Tally)
		}
	}
	return canary, stable
}
