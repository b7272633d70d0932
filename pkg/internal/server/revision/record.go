package revision

import (
	"path"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// maxPeriods bounds a revision's periods. It is more than the models that a status can list, so no open period is dropped.
const maxPeriods = 64

// RecordUpdates returns a copy, with the new status, of each revision whose served models have changed.
// It takes the server's status.models. These periods tell which revision had which digest; the server's own record is in the package record.
func RecordUpdates(history History, models []v1alpha1.ModelStatus, now time.Time) (updates []*v1alpha1.ModelServerRevision) {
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
