package decide

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
)

// stalledReasons last until someone acts. Flux and Helm fail on these reasons, and wait on all others.
var stalledReasons = []string{
	v1alpha1.ReasonInvalidSpec, v1alpha1.ReasonTargetConflict, v1alpha1.ReasonScalingDisabled, v1alpha1.ReasonFeatureDisabled,
}

// Status returns the status of an Autoscaler whose policy was evaluated. scaleErr is the error from setting the count, if any.
func Status(a *v1alpha1.Autoscaler, out Outcome, d Decision, scaleErr error, now time.Time) v1alpha1.AutoscalerStatus {
	var policies []v1alpha1.PolicyStatus
	var failures string
	for _, entry := range out.Entries {
		policies = append(policies, v1alpha1.PolicyStatus{ID: entry.ID, Result: entry.Result, Message: cause.Cut(joinClauses(entry.Failure, entry.Message))})
		if entry.Failure != "" {
			failures = joinClauses(failures, fmt.Sprintf("policy %q: %s", entry.ID, entry.Failure))
		}
	}
	ready := condition(v1alpha1.ConditionReady, metav1.ConditionTrue, v1alpha1.ReasonPolicyApplied, fmt.Sprintf("policy %q: %s", out.DecidedBy, out.Message))
	switch {
	case scaleErr != nil:
		ready = condition(v1alpha1.ConditionReady, metav1.ConditionFalse, v1alpha1.ReasonApplyFailed, scaleErr.Error())
	case out.DecidedBy == "":
		ready = condition(v1alpha1.ConditionReady, metav1.ConditionFalse, v1alpha1.ReasonNoPolicyAnswered, "the count stays as it is: "+cmp.Or(failures, "no schedule is active"))
	case d.Delayed:
		ready.Message += "; a scale-down waits for scaleDownDelay"
	}
	degraded := condition(v1alpha1.ConditionDegraded, metav1.ConditionFalse, v1alpha1.ReasonNoPolicyFailed, "no policy failed in the last round")
	if failures != "" {
		degraded = condition(v1alpha1.ConditionDegraded, metav1.ConditionTrue, v1alpha1.ReasonPolicyFailed, failures)
	}
	conditions := []metav1.Condition{ready, degraded, scalingLimited(&a.Spec, d.Limit)}
	if a.Spec.Load != nil && out.FromZero && d.Replicas > 0 && scaleErr == nil {
		conditions = append(conditions,
			condition(v1alpha1.ConditionWaitingForFirstPod, metav1.ConditionTrue, v1alpha1.ReasonScaledFromZero, "the load counts as 0 until the first pod is ready"))
	}
	status := withConditions(a, conditions, now)
	status.DesiredReplicas, status.Policies = d.Replicas, policies
	if out.DecidedBy != "" && out.Result != v1alpha1.ResultHeld {
		status.LastAppliedPolicy = out.DecidedBy
	}
	return status
}

func scalingLimited(spec *v1alpha1.AutoscalerSpec, limit string) metav1.Condition {
	switch limit {
	case v1alpha1.ReasonTooFewReplicas:
		return condition(v1alpha1.ConditionScalingLimited, metav1.ConditionTrue, limit, fmt.Sprintf("the policy asks for fewer than minReplicas (%d)", minReplicas(spec)))
	case v1alpha1.ReasonTooManyReplicas:
		return condition(v1alpha1.ConditionScalingLimited, metav1.ConditionTrue, limit, fmt.Sprintf("the policy asks for more than maxReplicas (%d)", spec.MaxReplicas))
	}
	return condition(v1alpha1.ConditionScalingLimited, metav1.ConditionFalse, v1alpha1.ReasonWithinLimits, "the count that the policy asks for is within the limits")
}

// BlockedStatus returns the status of an Autoscaler whose policy cannot be evaluated. It lists no policies.
func BlockedStatus(a *v1alpha1.Autoscaler, why cause.Cause, now time.Time) v1alpha1.AutoscalerStatus {
	conditions := []metav1.Condition{condition(v1alpha1.ConditionReady, metav1.ConditionFalse, why.Reason, why.Message)}
	if why.Reason == v1alpha1.ReasonSuspended {
		conditions[0].Status = metav1.ConditionTrue // It does as it was told, and nothing should wait for it.
	}
	if slices.Contains(stalledReasons, why.Reason) {
		conditions = append(conditions, condition(v1alpha1.ConditionStalled, metav1.ConditionTrue, why.Reason, why.Message))
	}
	desired := a.Status.DesiredReplicas
	if scaledToZeroByPolicy(&a.Status) { // Without this record, the next round would take the zero for one set by hand.
		desired = 0
		conditions = append(conditions, condition(v1alpha1.ConditionScalingLimited, metav1.ConditionFalse, v1alpha1.ReasonWithinLimits, "the Autoscaler itself has scaled to zero"))
	}
	status := withConditions(a, conditions, now)
	status.DesiredReplicas, status.Policies = desired, nil
	return status
}

// withConditions returns the Autoscaler's status with these conditions and no others.
func withConditions(a *v1alpha1.Autoscaler, conditions []metav1.Condition, now time.Time) v1alpha1.AutoscalerStatus {
	status := *a.Status.DeepCopy()
	status.ObservedGeneration = a.Generation
	status.Conditions = slices.DeleteFunc(status.Conditions, func(old metav1.Condition) bool { return meta.FindStatusCondition(conditions, old.Type) == nil })
	for _, c := range conditions {
		c.ObservedGeneration, c.LastTransitionTime, c.Message = a.Generation, metav1.NewTime(now), cause.Cut(c.Message)
		meta.SetStatusCondition(&status.Conditions, c)
	}
	return status
}

func condition(kind string, status metav1.ConditionStatus, reason, message string) metav1.Condition {
	return metav1.Condition{Type: kind, Status: status, Reason: reason, Message: message}
}
