package revision

import (
	"path"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/podstate"
)

const (
	// maxPeriods bounds a revision's record. It is more than the models that a status can list, so no open period is dropped.
	maxPeriods = 64
	// recordLag is how long a pod may serve before the record says so. After longer, the controller was not watching.
	recordLag = time.Minute
)

// RecordUpdates returns a copy, with the new status, of each revision whose record of served models has changed.
// It takes the server's status.models, and its pods.
func RecordUpdates(history History, models []v1alpha1.ModelStatus, pods []corev1.Pod, now time.Time) (updates []*v1alpha1.ModelServerRevision) {
	at := metav1.NewTime(now.Truncate(time.Second))
	for _, r := range history {
		var serving []v1alpha1.ServedModel
		for _, m := range models {
			if m.Revision == r.Spec.Revision && m.ReadyPods > 0 {
				serving = append(serving, v1alpha1.ServedModel{Path: path.Clean(m.Path), Digest: m.Digest, Signer: m.Signer, ServedFrom: at})
			}
		}
		if len(serving) == 0 && !slices.ContainsFunc(r.Status.Models, isOpen) {
			continue
		}
		status := r.Status.DeepCopy()
		if !slices.ContainsFunc(status.Models, isOpen) && r.servedBefore(now.Add(-recordLag), pods) {
			status.RecordedSince = &at
		}
		status.Models = updatePeriods(status.Models, serving, at)
		dropOldestPeriods(status)
		if !equality.Semantic.DeepEqual(*status, r.Status) {
			updated := r.DeepCopy()
			updated.Status = *status
			updates = append(updates, updated)
		}
	}
	return updates
}

func isOpen(period v1alpha1.ServedModel) bool { return period.ServedUntil == nil }

// servedBefore reports whether one of the revision's pods was ready before t, though no period in its record ends after t.
func (r *Revision) servedBefore(t time.Time, pods []corev1.Pod) bool {
	recorded := slices.ContainsFunc(r.Status.Models, func(period v1alpha1.ServedModel) bool { return period.ServedUntil.After(t) })
	return !recorded && r.CreationTimestamp.Time.Before(t) && slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
		return podstate.Ready(&pod) && r.HasTemplateOf(&pod) && podstate.Condition(&pod, corev1.PodReady).LastTransitionTime.Time.Before(t)
	})
}

// updatePeriods closes the open periods of models that no longer serve, and adds those of models that have begun to.
func updatePeriods(periods, serving []v1alpha1.ServedModel, now metav1.Time) []v1alpha1.ServedModel {
	for i, period := range periods {
		if !isOpen(period) {
			continue
		}
		same := slices.IndexFunc(serving, func(m v1alpha1.ServedModel) bool {
			return m.Path == period.Path && m.Digest == period.Digest && m.Signer == period.Signer
		})
		if same < 0 {
			periods[i].ServedUntil = &now
		} else {
			serving = slices.Delete(serving, same, same+1)
		}
	}
	return append(periods, serving...)
}

// dropOldestPeriods keeps the record within its limit, and notes from when it is still complete.
func dropOldestPeriods(status *v1alpha1.ModelServerRevisionStatus) {
	for len(status.Models) > maxPeriods {
		i := slices.IndexFunc(status.Models, func(period v1alpha1.ServedModel) bool { return !isOpen(period) })
		if end := status.Models[i].ServedUntil; status.RecordedSince == nil || status.RecordedSince.Before(end) {
			status.RecordedSince = end
		}
		status.Models = slices.Delete(status.Models, i, i+1)
	}
}

// LastDigest returns the digest that was last served at a clean path, or "".
func (h History) LastDigest(modelPath string) string {
	var last v1alpha1.ServedModel
	for _, r := range h {
		for _, period := range r.Status.Models {
			if period.Path == modelPath && !period.ServedFrom.Before(&last.ServedFrom) {
				last = period
			}
		}
	}
	return last.Digest
}
