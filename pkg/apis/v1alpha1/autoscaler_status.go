package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Conditions of an Autoscaler, beside [ConditionReady] and [ConditionStalled].
const (
	// ConditionDegraded is true while a policy or the load fails, even if another policy answers.
	ConditionDegraded = "Degraded"
	// ConditionScalingLimited is true while the policy asks for fewer than minReplicas or more than maxReplicas.
	ConditionScalingLimited = "ScalingLimited"
	// ConditionWaitingForFirstPod is true while the first pod after zero replicas is on its way, so that there is no load to read.
	ConditionWaitingForFirstPod = "WaitingForFirstPod"
)

// Reasons of an Autoscaler's conditions, beside [ReasonInvalidSpec] and [ReasonApplyFailed].
const (
	ReasonPolicyApplied    = "PolicyApplied"
	ReasonTargetNotFound   = "TargetNotFound"
	ReasonTargetConflict   = "TargetConflict"
	ReasonScalingDisabled  = "ScalingDisabled"
	ReasonFeatureDisabled  = "FeatureDisabled"
	ReasonNoPolicyAnswered = "NoPolicyAnswered"

	ReasonPolicyFailed   = "PolicyFailed"
	ReasonNoPolicyFailed = "NoPolicyFailed"

	ReasonTooFewReplicas  = "TooFewReplicas"
	ReasonTooManyReplicas = "TooManyReplicas"
	ReasonWithinLimits    = "WithinLimits"

	ReasonScaledFromZero = "ScaledFromZero"
)

// AutoscalerStatus holds the replica count that was decided, and the result of each policy.
type AutoscalerStatus struct {
	// ObservedGeneration is the generation that this status describes. It is -1 until the controller first writes the status.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Conditions are Ready, Degraded and ScalingLimited. Stalled and WaitingForFirstPod are listed only while they are true.
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// CurrentReplicas is how many pods the target had when it was last read.
	CurrentReplicas int32 `json:"currentReplicas"`
	// DesiredReplicas is the count that was last decided.
	DesiredReplicas int32 `json:"desiredReplicas"`
	// LastScaleTime is when this Autoscaler last changed the count.
	LastScaleTime *metav1.Time `json:"lastScaleTime,omitempty"`
	// LastAppliedPolicy is the id of the policy that last answered.
	LastAppliedPolicy string `json:"lastAppliedPolicy,omitempty"`
	// Policies has the result of each entry of the chain. A policy that is not a chain has one entry, with the id "0".
	Policies []PolicyStatus `json:"policies,omitempty"`
}

// PolicyStatus is the result of one policy in the last round.
type PolicyStatus struct {
	ID      string       `json:"id"`
	Result  PolicyResult `json:"result"`
	Message string       `json:"message,omitempty"`
}

// PolicyResult is a policy's result, as one word.
type PolicyResult string

// The values of PolicyResult.
const (
	// ResultApplied means that the policy decided the count.
	ResultApplied PolicyResult = "Applied"
	// ResultFellBack means that a webhook failed, and its fallback decided the count.
	ResultFellBack PolicyResult = "FellBack"
	// ResultHeld means that a webhook failed, but fewer times in a row than its failureThreshold.
	ResultHeld PolicyResult = "Held"
	// ResultFailed means that the policy could not answer.
	ResultFailed PolicyResult = "Failed"
	// ResultInactive means that a schedule is not active now.
	ResultInactive PolicyResult = "Inactive"
	// ResultNotReached means that an earlier entry of the chain decided.
	ResultNotReached PolicyResult = "NotReached"
)
