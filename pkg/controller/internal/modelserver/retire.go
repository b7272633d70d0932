package modelserver

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/kube"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/observe"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/revision"
)

// retire records how far each revision has got, and then deletes what the latest has replaced.
// It returns the revisions with their new statuses.
func (r *reconciler) retire(ctx context.Context, observed observe.State, refs references, revisions revision.State, applied applyResult) (_ revision.State, out outcome) {
	server := observed.Server
	progress := revision.Progress{RolledOut: applied.rolledOut, SettledStable: applied.plan.SettledStable, Replicas: manifest.Replicas(server), Pods: observed.Pods}
	for _, updated := range revision.StatusUpdates(revisions, progress, r.clock.Now()) {
		err := r.client.Status().Update(ctx, updated)
		if out.recordError(kube.StaleIfGone(err), noRevision, "writing the status of "+updated.Name); err == nil {
			revisions = revisions.With(updated)
		}
	}

	var garbage garbage
	if latest := revisions.Latest(); latest != nil {
		if latest.Succeeded {
			out.recordError(r.deleteAll(ctx, server, applied.plan.Obsolete), noRevision, "removing what the latest revision no longer has")
		}
		garbage.archive, garbage.remove = revision.Retire(revisions.History, applied.objects, observed.Pods, int(ptr.Deref(server.Spec.RevisionHistoryLimit, 0)))
	}
	if refs.resolved {
		// The snapshots of the present inputs stay, since a revision that could not be stored is tried again.
		candidates := sets.KeySet(observed.Snapshots).Delete(slices.Collect(maps.Values(refs.copies.Snapshots))...)
		for _, name := range revision.UnusedSnapshots(candidates, revisions.History, applied.objects, observed.Pods) {
			garbage.snapshots = append(garbage.snapshots, observed.Snapshots[name])
		}
	}
	out.recordError(r.collect(ctx, server, revisions, garbage), noRevision, "retiring old revisions")
	return revisions, out
}

// garbage is what a server no longer needs, according to the cache.
type garbage struct {
	archive, remove revision.History
	snapshots       []manifest.Object
}

// collect archives and deletes the garbage. That cannot be undone, so it first makes sure that the cache was current.
func (r *reconciler) collect(ctx context.Context, server *v1alpha1.ModelServer, revisions revision.State, g garbage) error {
	if len(g.archive)+len(g.remove)+len(g.snapshots) == 0 {
		return nil
	}
	if err := r.confirmCache(ctx, server, revisions); err != nil {
		return err
	}
	for _, old := range g.archive {
		archived := old.DeepCopy()
		archived.Spec.LifecycleState = v1alpha1.LifecycleArchived
		if err := r.client.Update(ctx, archived); err != nil {
			return fmt.Errorf("archiving %s: %w", old.Name, kube.StaleIfGone(err))
		}
	}
	for _, old := range g.remove {
		if err := r.applier.Delete(ctx, server, old.ModelServerRevision); err != nil {
			return fmt.Errorf("deleting %s: %w", old.Name, err)
		}
	}
	return r.deleteAll(ctx, server, g.snapshots)
}

// deleteAll deletes objects in order, and stops at the first error.
func (r *reconciler) deleteAll(ctx context.Context, server *v1alpha1.ModelServer, objects []manifest.Object) error {
	for _, object := range objects {
		if err := r.applier.Delete(ctx, server, object); err != nil {
			return fmt.Errorf("deleting %s: %w", manifest.Describe(object), err)
		}
	}
	return nil
}
