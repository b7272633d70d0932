package cli

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// recordDelay is how long after a rollout its first period may be recorded, by a controller that keeps the record.
const recordDelay = time.Minute

// serverRecord is a server with the revisions that it has kept, the oldest first.
type serverRecord struct {
	server    *v1alpha1.ModelServer
	revisions []*v1alpha1.ModelServerRevision
}

// gapsAt returns the reasons why the record may lack a model that was served at a time. In doubt, it reports a gap.
func (r serverRecord) gapsAt(at time.Time) (gaps []string) {
	if created := r.server.CreationTimestamp; created.After(at) {
		return []string{"it was created at " + utc(created.Time) + "; an earlier server of this name would have left no record"}
	}
	var previous int64
	deletedBefore := func(next int64) {
		switch first, last := previous+1, next-1; {
		case first > last || r.replacedBy(last, at):
		case first == last:
			gaps = append(gaps, fmt.Sprintf("revision %d has been deleted, and its record with it", first))
		default:
			gaps = append(gaps, fmt.Sprintf("revisions %d to %d have been deleted, and their record with them", first, last))
		}
	}
	for _, revision := range r.revisions {
		deletedBefore(revision.Spec.Revision)
		if revision.CreationTimestamp.After(at) {
			return gaps // All later revisions, kept or deleted, are younger still.
		}
		if gap := r.gapIn(revision, at); gap != "" {
			gaps = append(gaps, fmt.Sprintf("revision %d %s", revision.Spec.Revision, gap))
		}
		previous = revision.Spec.Revision
	}
	deletedBefore(r.server.Status.LatestRevision + 1)
	return gaps
}

// gapIn says what is missing from the record of a revision that existed at a time, or returns "".
func (r serverRecord) gapIn(revision *v1alpha1.ModelServerRevision, at time.Time) string {
	status, success := revision.Status, successOf(revision)
	served := success != nil && success.Reason == v1alpha1.ReasonRolledOut || meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionAvailable)
	since := status.RecordedSince
	// A revision that had no pod during the upgrade from the first release has no recordedSince, though it may have served before.
	if since == nil && success != nil && len(status.Models) > 0 && status.Models[0].ServedFrom.After(success.LastTransitionTime.Add(recordDelay)) {
		since = &status.Models[0].ServedFrom
	}
	switch {
	case since != nil && since.After(at):
		return "may have an incomplete record before " + utc(since.Time)
	case len(status.Models) > 0 || r.replacedBy(revision.Spec.Revision, at):
		return ""
	case len(listedModels(revision)) == 0:
		return "lists no models, so what its pods served was neither verified nor recorded"
	case served:
		return "has served, but has no record; the first release kept none"
	case !r.beganBy(at):
		return "has no record: either none of its pods became ready, or it ran under the first release, which kept none"
	}
	return ""
}

// replacedBy reports whether a later revision had been rolled out before a time, so that no pod of this one served any more.
func (r serverRecord) replacedBy(number int64, at time.Time) bool {
	return slices.ContainsFunc(r.revisions, func(later *v1alpha1.ModelServerRevision) bool {
		success := successOf(later)
		return later.Spec.Revision > number && success != nil && success.LastTransitionTime.Time.Before(at)
	})
}

// beganBy reports whether a period had begun by a time, which shows that the controller kept the record then.
func (r serverRecord) beganBy(at time.Time) bool {
	return slices.ContainsFunc(r.revisions, func(revision *v1alpha1.ModelServerRevision) bool {
		return len(revision.Status.Models) > 0 && !revision.Status.Models[0].ServedFrom.After(at)
	})
}

// successOf returns a revision's condition Succeeded if it is true, or else nil.
func successOf(revision *v1alpha1.ModelServerRevision) *metav1.Condition {
	if c := meta.FindStatusCondition(revision.Status.Conditions, v1alpha1.ConditionSucceeded); c != nil && c.Status == metav1.ConditionTrue {
		return c
	}
	return nil
}
