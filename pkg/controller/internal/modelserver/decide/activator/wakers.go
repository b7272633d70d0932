package activator

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// CanWake reports whether the Autoscaler acts, and has a policy that can answer more than zero.
func CanWake(a *v1alpha1.Autoscaler) bool {
	return !meta.IsStatusConditionTrue(a.Status.Conditions, v1alpha1.ConditionStalled) && canAnswerAboveZero(&a.Spec.Policy)
}

func canAnswerAboveZero(policy *v1alpha1.Policy) bool {
	switch policy.Type {
	case v1alpha1.PolicyFixed:
		return policy.Fixed.Replicas > 0
	case v1alpha1.PolicySchedule:
		return canAnswerAboveZero(&policy.Schedule.Policy)
	case v1alpha1.PolicyChain:
		return slices.ContainsFunc(policy.Chain, func(entry v1alpha1.ChainEntry) bool { return canAnswerAboveZero(&entry.Policy) })
	}
	return true
}
