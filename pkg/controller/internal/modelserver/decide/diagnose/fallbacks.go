package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
	"github.com/modelkeel/modelkeel/pkg/internal/server/workload"
)

// quotaExceeded is in the refusal by a quota that is used up, as opposed to one that the pod's spec does not satisfy.
const quotaExceeded = "exceeded quota"

func (d *Diagnosis) isExcused(placement string, ofCanary bool) bool {
	return ofCanary && d.CanaryExcused.Has(placement) || !ofCanary && d.Excused.Has(placement)
}

// blocking drops the causes that fallbacks make up for: those of pods that have no room, or that start again once they have.
// A serious cause stays, and so do all until the latest revision has succeeded or is tried on a canary.
func (d *Diagnosis) blocking(causes []cause.Cause) []cause.Cause {
	if len(d.Excused)+len(d.CanaryExcused) == 0 {
		return causes
	}
	return slices.DeleteFunc(slices.Clone(causes), func(c cause.Cause) bool {
		i := slices.IndexFunc(d.Pods, func(pod Pod) bool { return pod.Name == c.Pod })
		ofCanary := i >= 0 && podstate.IsCanary(d.Pods[i].Pod) || i < 0 && d.CanaryRuns
		return c.Priority() < cause.Serious && (d.CanaryRuns || d.CurrentRevision == d.LatestRevision) && d.isExcused(c.Placement, ofCanary)
	})
}

// fallbackHasTime reports whether a workload's deadline does not count because of its fallback.
// That gets a deadline of its own, from when it could first stand in.
func (d *Diagnosis) fallbackHasTime(w *workload.Workload) bool {
	var wait time.Duration
	for next := d.Latest.FallbackOf(w.Placement); next != nil && next.Placement != w.Placement; next = d.Latest.FallbackOf(next.Placement) {
		wait += next.FallbackAfter + time.Second // The times of pods and blockers are rounded down.
	}
	if wait == 0 {
		return false
	}
	return d.CurrentRevision == d.LatestRevision || d.isExcused(w.Placement, d.CanaryRuns) || slices.ContainsFunc(d.found, func(c cause.Cause) bool {
		return c.Placement == w.Placement && cause.LacksRoom(c.Reason) && !d.elapsed(d.since(c).Time, wait+manifest.ProgressDeadline(d.Server))
	})
}

// shortfalls returns status.shortfalls. When fewer pods are refused, the entries that were added last go first.
func (d *Diagnosis) shortfalls() (all []v1alpha1.Shortfall) {
	for _, w := range slices.Concat(d.Workloads, d.CanaryWorkloads) {
		left := d.refusedForQuota(w)
		add := func(pods int32, since metav1.Time) {
			if pods = min(pods, left); pods > 0 {
				all, left = append(all, v1alpha1.Shortfall{Workload: w.Name, Pods: pods, Since: since}), left-pods
			}
		}
		for _, old := range d.Server.Status.Shortfalls {
			if old.Workload == w.Name {
				add(old.Pods, old.Since)
			}
		}
		add(left, d.timestamp())
	}
	slices.SortStableFunc(all, func(a, b v1alpha1.Shortfall) int {
		return cmp.Or(a.Since.Compare(b.Since.Time), cmp.Compare(a.Workload, b.Workload))
	})
	return all
}

// refusedForQuota counts the pods of a workload with a fallback that a quota refuses, or whose devices it refuses.
func (d *Diagnosis) refusedForQuota(w *workload.Workload) (pods int32) {
	if d.Latest.FallbackOf(w.Placement) == nil && d.Workloads.FallbackOf(w.Placement) == nil {
		return 0
	}
	for _, pod := range d.live {
		if w.Runs(pod.Pod) && strings.Contains(pod.claimCreationFailure(), quotaExceeded) {
			pods++
		}
	}
	refusal := w.Status.Refusal
	if d.Starting.Named(w.Name) != nil {
		refusal = cmp.Or(d.Refusals[w.Placement].Message, refusal)
	}
	if w.Status.Refused && strings.Contains(refusal, quotaExceeded) {
		beyondSurge := max(int(w.Status.Pods-w.Status.Updated)-w.Strategy.Surge(w.Replicas), 0)
		pods += max(w.Replicas-w.Status.Updated-int32(beyondSurge), 0) //nolint:gosec // It is at most Status.Pods.
	}
	return pods
}

// standsInSince returns since when a fallback has had a count. It is nil for any other workload.
func (d *Diagnosis) standsInSince(w *workload.Workload) *metav1.Time {
	if w.FallbackFor == "" || w.Replicas == 0 {
		return nil
	}
	for _, old := range d.Server.Status.Placements {
		if old.Name == w.Placement && old.FallbackFor == w.FallbackFor && old.StandsInSince != nil {
			return old.StandsInSince
		}
	}
	return new(d.timestamp())
}

// fallbackWarning is empty unless a workload stands in for another.
func (d *Diagnosis) fallbackWarning(w *workload.Workload) string {
	since := d.standsInSince(w)
	if since == nil {
		return ""
	}
	return fmt.Sprintf("placement %q has been the stand-in for %q since %s, and is to run %s; its pods drain once those of %[2]q have room and are ready",
		w.Placement, w.FallbackFor, since.UTC().Format(time.RFC3339), formatReplicas(w.Replicas))
}
