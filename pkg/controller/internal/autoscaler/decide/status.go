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
	s := newStatusBuilder(a, now)
	s.DesiredReplicas = d.Replicas
	var failures string
	for _, entry := range out.Entries {
		s.Policies = append(s.Policies, v1alpha1.PolicyStatus{ID: entry.ID, Result: entry.Result, Message: cause.Cut(joinClauses(entry.Failure, entry.Message))})
		if entry.Failure != "" {
			failures = joinClauses(failures, fmt.Sprintf("policy %q: %s", entry.ID, entry.Failure))
		}
	}
	if out.DecidedBy != "" && out.Result != v1alpha1.ResultHeld {
		s.LastAppliedPolicy = out.DecidedBy
	}

	switch applied := fmt.Sprintf("policy %q: %s", out.DecidedBy, out.Message); {
	case scaleErr != nil:
		s.set(v1alpha1.ConditionReady, false, v1alpha1.ReasonApplyFailed, scaleErr.Error())
	case out.DecidedBy == "":
		s.set(v1alpha1.ConditionReady, false, v1alpha1.ReasonNoPolicyAnswered, "the count stays as it is: "+cmp.Or(failures, "no schedule is active"))
	case d.Delayed:
		s.set(v1alpha1.ConditionReady, true, v1alpha1.ReasonPolicyApplied, applied+"; a scale-down waits for scaleDownDelay")
	default:
		s.set(v1alpha1.ConditionReady, true, v1alpha1.ReasonPolicyApplied, applied)
	}
	if failures != "" {
		s.set(v1alpha1.ConditionDegraded, true, v1alpha1.ReasonPolicyFailed, failures)
	} else {
		s.set(v1alpha1.ConditionDegraded, false, v1alpha1.ReasonNoPolicyFailed, "no policy failed in the last round")
	}
	s.set(v1alpha1.ConditionScalingLimited, d.Limit != "", cmp.Or(d.Limit, v1alpha1.ReasonWithinLimits), map[string]string{
		"":                             "the count that the policy asks for is within the limits",
		v1alpha1.ReasonTooFewReplicas:  fmt.Sprintf("the policy asks for fewer than minReplicas (%d)", minReplicas(&a.Spec)),
		v1alpha1.ReasonTooManyReplicas: fmt.Sprintf("the policy asks for more than maxReplicas (%d)", a.Spec.MaxReplicas),
	}[d.Limit])
	if a.Spec.Load != nil && out.FromZero && d.Replicas > 0 && scaleErr == nil {
		s.set(v1alpha1.ConditionWaitingForFirstPod, true, v1alpha1.ReasonScaledFromZero, "the load counts as 0 until the first pod is ready")
	}
	return s.AutoscalerStatus
}

// BlockedStatus returns the status of an Autoscaler whose policy cannot be evaluated. It lists no policies.
func BlockedStatus(a *v1alpha1.Autoscaler, why cause.Cause, now time.Time) v1alpha1.AutoscalerStatus {
	s := newStatusBuilder(a, now)
	s.set(v1alpha1.ConditionReady, false, why.Reason, why.Message)
	if slices.Contains(stalledReasons, why.Reason) {
		s.set(v1alpha1.ConditionStalled, true, why.Reason, why.Message)
	}
	if scaledToZeroByPolicy(&a.Status) { // Without this record, the next round would take the zero for one set by hand.
		s.DesiredReplicas = 0
		s.set(v1alpha1.ConditionScalingLimited, false, v1alpha1.ReasonWithinLimits, "the Autoscaler itself has scaled to zero")
	}
	return s.AutoscalerStatus
}

// statusBuilder builds a status, and keeps the transition times of unchanged conditions.
type statusBuilder struct {
	v1alpha1.AutoscalerStatus
	before []metav1.Condition
	now    time.Time
}

func newStatusBuilder(a *v1alpha1.Autoscaler, now time.Time) *statusBuilder {
	s := &statusBuilder{AutoscalerStatus: a.Status, before: a.Status.Conditions, now: now}
	s.ObservedGeneration, s.Conditions, s.Policies = a.Generation, nil, nil
	return s
}

func (s *statusBuilder) set(kind string, isTrue bool, reason, message string) {
	c := metav1.Condition{
		Type: kind, Status: metav1.ConditionFalse, Reason: reason, Message: cause.Cut(message),
		ObservedGeneration: s.ObservedGeneration, LastTransitionTime: metav1.NewTime(s.now),
	}
	if isTrue {
		c.Status = metav1.ConditionTrue
	}
	if old := meta.FindStatusCondition(s.before, kind); old != nil && old.Status == c.Status {
		c.LastTransitionTime = old.LastTransitionTime
	}
	s.Conditions = append(s.Conditions, c)
}
