package diagnose

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
	"github.com/modelkeel/modelkeel/pkg/internal/server/workload"
)

func (d *Diagnosis) conditions(blockers, withExcused []blocker, later Later) []metav1.Condition {
	ready := d.ready(blockers)
	stalled := d.stalled(blockers, ready, later.CanaryIsUndecided)
	reconciling := condition(metav1.ConditionFalse, stalled.Reason, "")
	if ready.Status != metav1.ConditionTrue && stalled.Status != metav1.ConditionTrue {
		reconciling = condition(metav1.ConditionTrue, ready.Reason, ready.Message)
	}

	conditions := slices.Clone(d.Server.Status.Conditions)
	add := func(kind string, c metav1.Condition) {
		c.Type, c.ObservedGeneration, c.LastTransitionTime = kind, d.Server.Generation, d.timestamp()
		meta.SetStatusCondition(&conditions, c)
	}
	add(v1alpha1.ConditionReady, ready)
	add(v1alpha1.ConditionAvailable, d.available(blockers))
	add(v1alpha1.ConditionReconciling, reconciling)
	add(v1alpha1.ConditionStalled, stalled)
	if len(d.Server.Spec.Models) > 0 {
		add(v1alpha1.ConditionModelVerified, d.modelVerified(later.Record))
	} else {
		meta.RemoveStatusCondition(&conditions, v1alpha1.ConditionModelVerified)
	}
	add(v1alpha1.ConditionReferencedDataReady, referencedDataReady(blockers))
	add(v1alpha1.ConditionQuotaGranted, quotaGranted(withExcused))
	return conditions
}

func (d *Diagnosis) ready(blockers []blocker) metav1.Condition {
	// A server that is rolled out stays ready, even if a Secret that its next pod would need has been deleted.
	if d.RolledOut {
		blockers = without(blockers, func(b blocker) bool { return b.Pods == 0 && isReferenceReason(b.Reason) })
	}
	if r := d.Rollback; r != nil {
		// Ready reports the rollback, unless there is a worse blocker than those of the undone revisions and of starting pods.
		blockers = without(blockers, func(b blocker) bool {
			return b.first.Priority() <= cause.Waiting || b.Revision != 0 && b.Revision <= r.From
		})
		if len(blockers) == 0 {
			return rolledBack(metav1.ConditionFalse, r)
		}
	}
	switch {
	case len(blockers) > 0:
		return blockers[0].as(metav1.ConditionFalse)
	case d.desiredReplicas() == 0:
		return d.idle(metav1.ConditionTrue)
	}
	return condition(metav1.ConditionTrue, v1alpha1.ReasonRolledOut,
		fmt.Sprintf("revision %d has %s available", d.LatestRevision, formatReplicas(d.desiredReplicas())))
}

func (d *Diagnosis) available(blockers []blocker) metav1.Condition {
	switch {
	case d.replicas.available > 0:
		return condition(metav1.ConditionTrue, v1alpha1.ReasonStableInstanceFound, "at least one replica serves")
	case d.desiredReplicas() == 0:
		return d.idle(metav1.ConditionFalse)
	case len(blockers) > 0:
		return blockers[0].as(metav1.ConditionFalse)
	}
	return condition(metav1.ConditionFalse, v1alpha1.ReasonNoAvailablePlacements, "no replica serves")
}

// idle returns a condition of a server that asks for no pods.
func (d *Diagnosis) idle(status metav1.ConditionStatus) metav1.Condition {
	reason, message := manifest.WhyIdle(d.Server)
	return condition(status, reason, message)
}

func (d *Diagnosis) stalled(blockers []blocker, ready metav1.Condition, canaryIsUndecided bool) metav1.Condition {
	stalls := slices.IndexFunc(blockers, func(b blocker) bool {
		return b.first.Priority() >= cause.Fatal && !b.first.Retryable || d.isLasting(b)
	})
	switch {
	case ready.Status == metav1.ConditionTrue:
	case stalls >= 0 && ready.Reason != v1alpha1.ReasonRolledBack:
		return blockers[stalls].as(metav1.ConditionTrue)
	case d.Rollback != nil:
		return rolledBack(metav1.ConditionTrue, d.Rollback)
	case canaryIsUndecided, d.pastDeadline(blockers):
		return condition(metav1.ConditionTrue, v1alpha1.ReasonProgressDeadlineExceeded, cause.Cut(noProgress+ready.Message))
	}
	return condition(metav1.ConditionFalse, ready.Reason, "")
}

func rolledBack(status metav1.ConditionStatus, r *v1alpha1.Rollback) metav1.Condition {
	const format = "rolled back from revision %d to %d %s; that holds until the spec or its ConfigMaps change"
	message := fmt.Sprintf(format, r.From, r.To, "on request")
	if r.Reason != v1alpha1.ReasonRequested {
		message = fmt.Sprintf(format+". %s: %s", r.From, r.To, "after a failure", r.Reason, r.Message)
	}
	return condition(status, v1alpha1.ReasonRolledBack, cause.Cut(message))
}

const noProgress = "the rollout made no progress within progressDeadlineSeconds: "

func (d *Diagnosis) isLasting(b blocker) bool {
	return b.first.Priority() >= cause.Serious && d.elapsed(b.Since.Time, cause.StallDelay)
}

// pastDeadline reports whether a workload has exceeded its progress deadline.
// The time that a pod waits in a queue or for a drain does not count, and nor does a download that makes progress.
func (d *Diagnosis) pastDeadline(blockers []blocker) bool {
	workloads := d.Workloads
	if d.CanaryRuns {
		workloads = d.CanaryWorkloads // These have met their deadline once their pods are ready.
	}
	exceeded := slices.ContainsFunc(workloads, func(w *workload.Workload) bool { return w.Status.PastDeadline && !d.fallbackHasTime(w) }) || d.pastOwnDeadline()
	deadline := manifest.ProgressDeadline(d.Server)
	return exceeded && !d.awaitsDrain(blockers) && !slices.ContainsFunc(d.live, func(pod Pod) bool {
		scheduled := podstate.Condition(pod.Pod, corev1.PodScheduled)
		since := slices.MaxFunc([]time.Time{scheduled.LastTransitionTime.Time, d.lastFetchProgress(pod)}, time.Time.Compare)
		// A new pod that has just become ready counts too, as its workload may not have seen that yet.
		rollingOut := !podstate.Ready(pod.Pod) || pod.Revision == d.LatestRevision
		return len(pod.Spec.SchedulingGates) > 0 || rollingOut && scheduled.Status == corev1.ConditionTrue && !d.elapsed(since, deadline)
	})
}

// pastOwnDeadline is for a revision that has yet to prove itself, and whose workloads keep no deadline.
// A LeaderWorkerSet has none, and a Deployment's ends with a rollout to zero pods.
func (d *Diagnosis) pastOwnDeadline() bool {
	ready := meta.FindStatusCondition(d.Server.Status.Conditions, v1alpha1.ConditionReady)
	if d.LatestHasServed || d.desiredReplicas() == 0 || ready == nil || ready.Status == metav1.ConditionTrue || !d.Latest.HasGroups() && d.CurrentRevision < d.LatestRevision {
		return false
	}
	deadline := manifest.ProgressDeadline(d.Server)
	for _, w := range d.Latest {
		deadline += w.FallbackAfter
	}
	return d.elapsed(latest(d.LatestSince, ready.LastTransitionTime.Time), deadline)
}

// failures looks only at the latest revision's own blockers: an old revision's crash must not undo its fix.
func (d *Diagnosis) failures(blockers []blocker) []cause.Cause {
	// In a placement that a canary's revision leaves as it is, the stable pods have that revision too.
	ofStablePod := func(b blocker) bool {
		return d.CanaryRuns && slices.ContainsFunc(d.Pods, func(pod Pod) bool { return pod.Name == b.first.Pod && !podstate.IsCanary(pod.Pod) })
	}
	var lasting, overdue []cause.Cause
	for _, b := range without(blockers, func(b blocker) bool { return b.Revision != d.LatestRevision || ofStablePod(b) }) {
		failure := b.first
		failure.Message, failure.Detail = b.Message, ""
		if d.isLasting(b) {
			lasting = append(lasting, failure)
		} else if d.pastDeadline(blockers) {
			failure.Message = cause.Cut(noProgress + b.Message)
			overdue = append(overdue, failure)
		}
	}
	return append(lasting, overdue...)
}

// isDataReason reports whether a reason makes the condition ReferencedDataReady false.
func isDataReason(reason string) bool {
	return slices.Contains([]string{
		v1alpha1.ReasonSourceNotFound, v1alpha1.ReasonSourceKeyNotFound, v1alpha1.ReasonSourceUnauthorized,
		v1alpha1.ReasonSourceTooLarge, v1alpha1.ReasonReferencedDataNotReady,
	}, reason)
}

func referencedDataReady(blockers []blocker) metav1.Condition {
	if i := slices.IndexFunc(blockers, func(b blocker) bool { return isDataReason(b.Reason) }); i >= 0 {
		return blockers[i].as(metav1.ConditionFalse)
	}
	return condition(metav1.ConditionTrue, v1alpha1.ReasonResolved, "all that the template needs is there")
}

func quotaGranted(blockers []blocker) metav1.Condition {
	if i := slices.IndexFunc(blockers, blocker.refusedForQuota); i >= 0 {
		return condition(metav1.ConditionFalse, v1alpha1.ReasonQuotaNotGranted, blockers[i].Message)
	}
	return condition(metav1.ConditionTrue, v1alpha1.ReasonGranted, "no pod is refused for quota")
}

func without(blockers []blocker, drop func(blocker) bool) []blocker {
	return slices.DeleteFunc(slices.Clone(blockers), drop)
}

func (b blocker) as(status metav1.ConditionStatus) metav1.Condition {
	return condition(status, b.Reason, b.Message)
}

func condition(status metav1.ConditionStatus, reason, message string) metav1.Condition {
	return metav1.Condition{Status: status, Reason: reason, Message: message}
}

func formatReplicas(count int32) string {
	if count == 1 {
		return "1 replica"
	}
	return fmt.Sprintf("%d replicas", count)
}
