package rollout

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/fallback"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
	"github.com/modelkeel/modelkeel/pkg/internal/server/workload"
)

// schedulerBackoff is how long the scheduler may take to try a pod again, once an old pod has made room for it.
const schedulerBackoff = 10 * time.Second

// excuse notes the placements whose missing pods the server does not wait for.
//
// Until the latest revision has succeeded, a covered placement is excused only for pods that have no room.
// A pod that has a node, or is about to get an old pod's, must prove the revision as any other does.
func (a *Actions) excuse(in Input, live workload.List, final fallback.Plan) {
	latest := in.Revisions.Latest()
	if in.Canary.Holds || latest == nil || latest.Succeeded {
		a.Excused = final.Covered
		return
	}
	a.Excused = sets.New[string]()
	for _, w := range live {
		if w.Revision != latest.Spec.Revision || !w.HasOnlyNewPods() {
			continue
		}
		// Pods that are kept only until the revision has succeeded may have no room, which is why it moves them.
		if count := final.Counts[w.Placement]; a.Counts[w.Placement] > count && w.Status.Available >= count {
			a.Excused.Insert(w.Placement)
		}
		starts := func(pod corev1.Pod) bool {
			return manifest.Placement(&pod) == w.Placement && podstate.MayRun(&pod, in.Now) && podstate.HasRoomAndIsNotReady(&pod)
		}
		i := slices.IndexFunc(in.Server.Status.Blockers, func(b v1alpha1.Blocker) bool {
			return b.Placement == w.Placement && b.Revision == w.Revision && (b.Reason == v1alpha1.ReasonUnschedulable || b.Reason == v1alpha1.ReasonQuotaNotGranted)
		})
		if !final.Covered.Has(w.Placement) || i < 0 || slices.ContainsFunc(in.Pods, starts) {
			continue
		}
		if due := in.Server.Status.Blockers[i].Since.Add(schedulerBackoff); due.After(in.Now) {
			a.Due = append(a.Due, due)
		} else {
			a.Excused.Insert(w.Placement)
		}
	}
}

// Ready reports whether an object that has been applied lets the rollout go on.
func (a Actions) Ready(object manifest.Object) bool {
	if w := workload.Of(object); w != nil {
		return w.RolledOut() || a.Excused.Has(w.Placement)
	}
	return object.GetDeletionTimestamp() == nil
}

// settledRevision returns the revision that all workloads have finished rolling out, or 0.
func (a Actions) settledRevision(workloads workload.List) int64 {
	unsettled := func(w *workload.Workload) bool {
		return !a.Ready(w.Object) || !w.HasOnlyNewPods() || w.Revision != workloads[0].Revision
	}
	if len(workloads) == 0 || slices.ContainsFunc(workloads, unsettled) {
		return 0
	}
	return workloads[0].Revision
}
