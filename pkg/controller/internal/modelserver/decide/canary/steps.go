package canary

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
	"github.com/modelkeel/modelkeel/pkg/internal/server/revision"
)

// Next is a canary's next state.
type Next struct {
	// Status is the next status.canary.
	Status *v1alpha1.CanaryStatus
	// Causes say why the canary keeps the latest revision from the stable pods.
	Causes []cause.Cause
	// Undecided is true if a step has neither passed nor failed by its deadline.
	Undecided bool
	// Recheck is how soon the passing of time alone would change the state, or 0.
	Recheck time.Duration
}

// Failed reports whether the canary has failed. Its Causes then call for a rollback.
func (n Next) Failed() bool { return n.Status != nil && n.Status.Phase == v1alpha1.CanaryPhaseFailed }

// Advance is the only writer of status.canary. It takes at most one step at a time.
// failures are the blockers of the canary's pods that have lasted too long, the most actionable first.
func Advance(in Input, failures []cause.Cause) Next {
	c := evaluate(in)
	next := c.next(failures)
	switch status := next.Status; {
	case status == nil:
	case next.Failed():
		next.Causes = []cause.Cause{{Reason: v1alpha1.ReasonCanaryFailed, Message: status.Message, Revision: status.Revision}}
	case status.Phase == v1alpha1.CanaryPhasePromoted:
		if c.standsIn {
			next.Causes = []cause.Cause{cause.New(v1alpha1.ReasonCanaryRunning, "the canary has been promoted, and takes all requests until a stable pod is ready")}
		}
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

func (c *canary) next(failures []cause.Cause) Next {
	status := c.stored.DeepCopy()
	switch {
	case c.due:
		return c.described(&v1alpha1.CanaryStatus{Revision: c.Revisions.Highest, Phase: v1alpha1.CanaryPhaseRunning, Step: 1}, "")
	case status == nil || status.Phase == v1alpha1.CanaryPhasePromoted:
		return Next{Status: status}
	case c.spec == nil:
		return ended(status, v1alpha1.CanaryPhasePromoted, "rollout.canary was removed")
	case status.Phase != v1alpha1.CanaryPhaseRunning:
		return Next{Status: status}
	}
	counted := c.count(status)
	status.Checked = status.Checked || len(c.spec.Checks) > 0 && c.readyPods() > 0
	failure := cmp.Or(c.failedCheck(), c.hang())
	if status.Weight > 0 { // Before that, the canary has only the requests of those who try it out.
		failure = cmp.Or(failure, whyWorse(c.spec.Analysis, counted.comparable, counted.stable),
			whyWorse(v1alpha1.CanaryAnalysis{MaxErrorPercent: c.spec.Analysis.MaxErrorPercent}, counted.canaryPolls, counted.stablePolls))
	}
	switch {
	case failure != "":
		return ended(status, v1alpha1.CanaryPhaseFailed, failure)
	case revision.Promotion{Revision: status.Revision}.AskedOf(c.Server, c.Revisions.Latest()):
		return ended(status, v1alpha1.CanaryPhasePromoted, "all steps were ended on request")
	case len(failures) > 0:
		return ended(status, v1alpha1.CanaryPhaseFailed, failures[0].Reason+": "+failures[0].Message)
	case !hasBegun(c.spec, status):
		return c.beginStep(status)
	}
	return c.takeStep(status, counted)
}

// hang says that a pod of the canary has hung, or is empty. A new pod would only get its share of the requests again.
func (c *canary) hang() string {
	if slices.ContainsFunc(c.Pods, func(pod corev1.Pod) bool { v := c.Agents[pod.UID].Verdict; return v != nil && v.Hung && c.isOwn(&pod) }) {
		return v1alpha1.ReasonServerHung + ": a pod of the canary has left requests waiting without progress for proxy.hangTimeout"
	}
	return ""
}

// stepOf returns the step that a canary is in. If that has been removed, the last step stands in for it.
// The number in the status never goes down, or the promotion of an earlier step would act again.
func stepOf(spec *v1alpha1.Canary, status *v1alpha1.CanaryStatus) v1alpha1.CanaryStep {
	return spec.Steps[min(int(status.Step), len(spec.Steps))-1]
}

func hasBegun(spec *v1alpha1.Canary, status *v1alpha1.CanaryStatus) bool {
	return status.StepStartedAt != nil && status.Weight == stepOf(spec, status).Weight
}

// beginStep gives the canary the step's weight, once its pods are ready and a stable pod can forward to them.
func (c *canary) beginStep(status *v1alpha1.CanaryStatus) Next {
	if !c.stableServes || manifest.Replicas(c.Server) == 0 || c.readyPods() < c.wantedPods(status) {
		return c.described(status, "")
	}
	status.Weight, status.StepStartedAt, status.UnansweredSince = stepOf(c.spec, status).Weight, new(metav1.NewTime(c.Now.Truncate(time.Second))), nil
	status.Canary, status.Stable, status.Carried = v1alpha1.RequestCounts{}, v1alpha1.RequestCounts{}, v1alpha1.CarriedCounts{}
	return c.described(status, "it has just begun")
}

// takeStep ends a step that has begun, once it has passed or been promoted.
func (c *canary) takeStep(status *v1alpha1.CanaryStatus, counted counts) Next {
	switch awaited := c.awaitedInStep(status, counted); {
	case awaited != "" && !(revision.Promotion{Revision: status.Revision, Step: status.Step}).AskedOf(c.Server, c.Revisions.Latest()):
		return c.wait(status, awaited)
	case int(status.Step) >= len(c.spec.Steps):
		return ended(status, v1alpha1.CanaryPhasePromoted, "the last step has ended")
	}
	status.Step, status.StepStartedAt = status.Step+1, nil
	return c.described(status, "")
}

// awaitedInStep says what keeps a step that has begun from passing, or is empty.
func (c *canary) awaitedInStep(status *v1alpha1.CanaryStatus, counted counts) (awaited string) {
	switch step := stepOf(c.spec, status); {
	case step.Weight > 0 && counted.onlyRelayed:
		return "the canary cannot be judged, since the server gets only connections that are not plain HTTP, such as TLS; the step lasts until " + c.promoteCommand("")
	case step.Duration == nil:
		return "it lasts until " + c.promoteCommand("")
	case c.Now.Before(status.StepStartedAt.Add(step.Duration.Duration)):
		return "it lasts until " + status.StepStartedAt.Add(step.Duration.Duration).UTC().Format(time.RFC3339)
	case step.Weight > 0:
		awaited = whyNotProven(c.spec.Analysis, counted.canary, counted.stable)
	}
	if placement := c.returningTo(); placement != "" {
		return fmt.Sprintf("it cannot pass until the canary's pod in placement %q is ready", placement)
	}
	if c.readyPods() == 0 || !c.stableServes {
		return cmp.Or(awaited, "it cannot pass while no pod of the canary is ready")
	}
	return awaited
}

// wait keeps a step going. Past its deadline the step is undecided, and may still pass. A canary that has finished no request by then has failed.
func (c *canary) wait(status *v1alpha1.CanaryStatus, awaited string) Next {
	next, duration := c.described(status, awaited), stepOf(c.spec, status).Duration
	if duration == nil || manifest.Replicas(c.Server) == 0 {
		return next
	}
	passed := func(moment time.Time) bool {
		next.Recheck = max(moment.Sub(c.Now), 0)
		return next.Recheck == 0
	}
	end, patience, unanswered := status.StepStartedAt.Add(duration.Duration), manifest.ProgressDeadline(c.Server), status.UnansweredSince
	// The time that the server has slept does not count.
	if born := c.oldestPod(); !passed(end) || born.IsZero() || !c.stableServes || !passed(end.Add(patience)) || !passed(born.Add(patience)) {
		return next
	}
	if unanswered != nil && status.Weight > 0 && passed(unanswered.Add(patience)) {
		return ended(status, v1alpha1.CanaryPhaseFailed, "the canary has got requests, and has finished none of them within progressDeadlineSeconds")
	}
	next.Undecided = true
	status.Message += fmt.Sprintf(". Decide with %s or `kubectl modelkeel rollback %s`", c.promoteCommand(""), c.Server.Name)
	return next
}

// oldestPod returns when the oldest of the canary's live pods was made, or the zero time.
func (c *canary) oldestPod() (created time.Time) {
	for i := range c.Pods {
		if pod := &c.Pods[i]; c.isOwn(pod) && podstate.Live(pod) && (created.IsZero() || pod.CreationTimestamp.Time.Before(created)) {
			created = pod.CreationTimestamp.Time
		}
	}
	return created
}

func (c *canary) promoteCommand(flags string) string {
	return "`kubectl modelkeel promote " + c.Server.Name + flags + "`"
}

func ended(status *v1alpha1.CanaryStatus, phase v1alpha1.CanaryPhase, why string) Next {
	status.Phase, status.Weight, status.Message = phase, 0, cause.Cut(why)
	return Next{Status: status}
}

// described sets the status' message. awaited is empty for a step that has not begun.
func (c *canary) described(status *v1alpha1.CanaryStatus, awaited string) Next {
	status.Message = fmt.Sprintf("step %d of %d ", status.Step, max(int(status.Step), len(c.spec.Steps)))
	switch pods, asleep := c.wantedPods(status), manifest.Replicas(c.Server) == 0; {
	case c.Server.Spec.Suspend:
		status.Message += "waits while the server is suspended; to release without it, run " + c.promoteCommand(" --full")
	case asleep && pods > 0:
		status.Message += fmt.Sprintf("begins after one pod of revision %d has passed its checks, and the server has been scaled up", status.Revision)
	case asleep:
		status.Message += "waits for requests, until the server is scaled up; to release without it, run " + c.promoteCommand(" --full")
	case c.standsIn:
		status.Message += fmt.Sprintf("cannot pass while no stable pod serves. The canary of revision %d takes all requests meanwhile; to keep it, run %s",
			status.Revision, c.promoteCommand(" --full"))
	case !c.stableServes:
		status.Message += "waits for a stable pod to be ready; to release without it, run " + c.promoteCommand(" --full")
	case awaited != "":
		status.Message += fmt.Sprintf("gives revision %d %d%% of the %s; %s", status.Revision, status.Weight, map[bool]string{false: "requests", true: "clients"}[c.Objects.HasClientAffinity()], awaited)
	default:
		status.Message += fmt.Sprintf("begins once the canary of revision %d has its pods ready (%d)", status.Revision, pods)
	}
	return Next{Status: status}
}
