package rollout

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// Conditions returns a revision's three conditions, without their times. ran is true if a pod of it has ever served.
func Conditions(latest, succeeded, serving, ran bool) []metav1.Condition {
	progressing := condition(v1alpha1.ConditionProgressing, false, v1alpha1.ReasonSuperseded, "a newer revision has taken its place")
	switch {
	case latest && succeeded:
		progressing = condition(v1alpha1.ConditionProgressing, false, v1alpha1.ReasonRolledOut, "every object is applied")
	case latest:
		progressing = condition(v1alpha1.ConditionProgressing, true, v1alpha1.ReasonRollingOut, "the ModelServer's status says what it waits for")
	}
	available := condition(v1alpha1.ConditionAvailable, false, v1alpha1.ReasonNoAvailablePlacements, "no pod serves for it")
	if serving {
		available = condition(v1alpha1.ConditionAvailable, true, v1alpha1.ReasonStableInstanceFound, "a pod with its template serves")
	}
	success := condition(v1alpha1.ConditionSucceeded, false, progressing.Reason, progressing.Message)
	switch {
	case succeeded && ran:
		success = condition(v1alpha1.ConditionSucceeded, true, v1alpha1.ReasonRolledOut, "it has been rolled out whole")
	case succeeded:
		success = condition(v1alpha1.ConditionSucceeded, true, v1alpha1.ReasonScaledToZero, "it has been applied whole, and no pod has run it")
	}
	return []metav1.Condition{progressing, available, success}
}

func condition(kind string, holds bool, reason, message string) metav1.Condition {
	status := metav1.ConditionFalse
	if holds {
		status = metav1.ConditionTrue
	}
	return metav1.Condition{Type: kind, Status: status, Reason: reason, Message: message}
}
