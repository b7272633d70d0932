package revision

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
	"github.com/modelkeel/modelkeel/pkg/internal/server/refdata"
	"github.com/modelkeel/modelkeel/pkg/internal/server/workload"
)

// Retire returns the revisions to archive and those to delete, the newest first.
// No revision is in both lists: one is deleted only after it has been seen archived.
func Retire(history History, objects manifest.Set, pods []corev1.Pod, limit int) (archive, remove History) {
	lastSuccess, lastServed := history.LastSuccess(), history.lastServed()
	for i, r := range slices.Backward(history) {
		number, newer := r.Spec.Revision, len(history)-1-i
		runsIn := func(pod corev1.Pod) bool { return !podstate.Dead(&pod) && r.HasTemplateOf(&pod) }
		appliedTo := func(object manifest.Object) bool { return manifest.AppliedRevision(object) == number }
		switch {
		case newer == 0, number == lastSuccess, r == lastServed:
		case !r.Archived && (number < lastSuccess || !slices.ContainsFunc(pods, runsIn)):
			archive = append(archive, r)
		case r.Archived && newer > limit && !slices.ContainsFunc(objects, appliedTo):
			remove = append(remove, r)
		}
	}
	return archive, remove
}

// UnusedSnapshots returns those of the snapshots that no revision, workload or pod refers to.
func UnusedSnapshots(snapshots sets.Set[string], history History, objects manifest.Set, pods []corev1.Pod) []string {
	unused := snapshots.Clone()
	for _, r := range history {
		unused.Delete(r.ConfigMaps...)
	}
	if len(unused) == 0 {
		return nil // This is the usual case, and there may be many pods.
	}
	unused.Delete(configMapsOf(workload.In(objects))...)
	for i := range pods {
		if !podstate.Dead(&pods[i]) {
			unused.Delete(refdata.ConfigMaps(&pods[i].Spec)...)
		}
	}
	return sets.List(unused)
}
