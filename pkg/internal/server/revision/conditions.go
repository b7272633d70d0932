package revision

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// Progress is how far a reconcile got with the latest revision.
type Progress struct {
	// RolledOut is true if all of its objects are applied and ready.
	RolledOut bool
	// SettledStable is an earlier revision that has finished rolling out behind the latest one's canary, or 0.
	SettledStable int64
	Replicas      int32
	Pods          []corev1.Pod
}

// StatusUpdates returns a copy, with the new status, of each revision whose conditions have changed.
func StatusUpdates(revisions State, progress Progress, now time.Time) (updates []*v1alpha1.ModelServerRevision) {
	latest := revisions.Latest()
	for _, r := range revisions.History {
		if r.final {
			continue
		}
		rolledOut := r == latest && progress.RolledOut || r.Spec.Revision == progress.SettledStable
		serving := !r.Archived && r.HasReadyPod(progress.Pods)
		served := r.Served || serving || rolledOut && progress.Replicas > 0
		next, changed := slices.Clone(r.Status.Conditions), false
		for _, c := range conditions(r == latest, r.Succeeded || rolledOut, serving, served) {
			c.ObservedGeneration, c.LastTransitionTime = r.Generation, metav1.NewTime(now)
			changed = meta.SetStatusCondition(&next, c) || changed
		}
		if changed {
			updated := r.DeepCopy()
			updated.Status.Conditions = next
			updates = append(updates, updated)
		}
	}
	return updates
}

// conditions returns a revision's three conditions, without their times.
// Their messages are stored, so rewording one costs a write for every active revision at the next upgrade.
func conditions(latest, succeeded, serving, served bool) []metav1.Condition {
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
	case succeeded && served:
		success = condition(v1alpha1.ConditionSucceeded, true, v1alpha1.ReasonRolledOut, "it has been rolled out whole")
	case succeeded:
		success = condition(v1alpha1.ConditionSucceeded, true, v1alpha1.ReasonScaledToZero, "it has been applied whole, and no pod has run it")
	}
	return []metav1.Condition{progressing, available, success}
}

func condition(kind string, isTrue bool, reason, message string) metav1.Condition {
	status := metav1.ConditionFalse
	if isTrue {
		status = metav1.ConditionTrue
	}
	return metav1.Condition{Type: kind, Status: status, Reason: reason, Message: message}
}
