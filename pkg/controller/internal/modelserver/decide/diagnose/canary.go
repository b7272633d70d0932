package diagnose

import (
	"slices"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
)

func (d *diagnosis) canaryIs(phase v1alpha1.CanaryPhase) bool {
	return d.Canary != nil && d.Canary.Phase == phase
}

// canaryCauses says why a canary keeps the latest revision from the stable pods.
func (d *diagnosis) canaryCauses() []cause.Cause {
	switch {
	case d.canaryIs(v1alpha1.CanaryPhaseFailed):
		failure := cause.New(v1alpha1.ReasonCanaryFailed, "%s", d.quote(d.Canary.Message))
		failure.Revision = d.Canary.Revision
		return []cause.Cause{failure}
	case d.canaryIs(v1alpha1.CanaryPhaseRunning) && d.awaitsPromotion():
		return []cause.Cause{cause.New(v1alpha1.ReasonCanaryPaused, "%s", d.Canary.Message)}
	case d.canaryIs(v1alpha1.CanaryPhaseRunning):
		return []cause.Cause{cause.New(v1alpha1.ReasonCanaryRunning, "%s", d.Canary.Message)}
	case d.canaryIs(v1alpha1.CanaryPhasePromoted) && slices.ContainsFunc(d.Pods, func(pod Pod) bool { return podstate.IsCanary(pod.Pod) && d.isStopping(pod) }):
		return []cause.Cause{cause.New(v1alpha1.ReasonDraining, "the canary has been promoted, and its pods finish their requests before the stable pods are replaced")}
	}
	return nil
}

// awaitsPromotion reports whether a step without a duration has begun.
func (d *diagnosis) awaitsPromotion() bool {
	step := manifest.CanaryStep(d.Server, d.Canary)
	return step.Duration == nil && d.Canary.StepStartedAt != nil && d.Canary.Weight == step.Weight
}

// blocksStableSide reports whether a blocker is that of stable pods during a canary. In a placement that the revision leaves as it is, they count as the revision's.
func (d *diagnosis) blocksStableSide(b blocker) bool {
	return d.canaryIs(v1alpha1.CanaryPhaseRunning) && slices.ContainsFunc(d.Pods, func(pod Pod) bool { return pod.Name == b.first.Pod && !podstate.IsCanary(pod.Pod) })
}

// redactedCanary removes Secrets' values from the status' message, which may quote a check's reply.
func (d *diagnosis) redactedCanary() *v1alpha1.CanaryStatus {
	status := d.Canary.DeepCopy()
	if d.canaryIs(v1alpha1.CanaryPhaseFailed) {
		status.Message = d.quote(status.Message)
	}
	return status
}

// failedCanary returns the status of a canary whose pods have a blocker that has lasted too long.
func failedCanary(running *v1alpha1.CanaryStatus, failure cause.Cause) *v1alpha1.CanaryStatus {
	status := running.DeepCopy()
	status.Phase, status.Weight, status.Message = v1alpha1.CanaryPhaseFailed, 0, cause.Cut(failure.Reason+": "+failure.Message)
	return status
}
