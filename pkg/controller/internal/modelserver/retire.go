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
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/revision"
)

// retireRevisions records how far each revision has got, and then deletes what the latest has replaced.
func (p *pass) retireRevisions(ctx context.Context) {
	server, applied := p.server, p.applied
	progress := revision.Progress{RolledOut: applied.rolledOut, SettledStable: p.planned.SettledStable, Replicas: manifest.Replicas(server), Pods: p.observed.Pods}
	for _, updated := range revision.StatusUpdates(p.revisions, progress, p.clock.Now()) {
		p.check(p.writeRevisionStatus(ctx, updated), "writing the status of "+updated.Name)
	}

	var garbage garbage
	if latest := p.revisions.Latest(); latest != nil {
		if latest.Succeeded {
			p.check(p.deleteAll(ctx, p.planned.DeleteAfterSuccess), "removing what the latest revision no longer has")
		}
		garbage.archive, garbage.remove = revision.Retire(p.revisions.History, applied.objects, p.observed.Pods, int(ptr.Deref(server.Spec.RevisionHistoryLimit, 0)))
	}
	if p.refs.resolved {
		// The snapshots of the present inputs stay, since a revision that could not be stored is tried again.
		candidates := sets.KeySet(p.observed.Snapshots).Delete(slices.Collect(maps.Values(p.refs.copies.Snapshots))...)
		for _, name := range revision.UnusedSnapshots(candidates, p.revisions.History, applied.objects, p.observed.Pods) {
			garbage.snapshots = append(garbage.snapshots, p.observed.Snapshots[name])
		}
	}
	p.check(p.collect(ctx, garbage), "retiring old revisions")
}

// garbage is what a server no longer needs, according to the cache.
type garbage struct {
	archive, remove revision.History
	snapshots       []manifest.Object
}

// collect archives and deletes the garbage. That cannot be undone, so it first makes sure that the cache was current.
func (p *pass) collect(ctx context.Context, g garbage) error {
	if len(g.archive)+len(g.remove)+len(g.snapshots) == 0 {
		return nil
	}
	if err := p.confirmCache(ctx); err != nil {
		return err
	}
	for _, old := range g.archive {
		archived := old.DeepCopy()
		archived.Spec.LifecycleState = v1alpha1.LifecycleArchived
		if err := p.client.Update(ctx, archived); err != nil {
			return fmt.Errorf("archiving %s: %w", old.Name, kube.StaleIfGone(err))
		}
	}
	for _, old := range g.remove {
		if err := p.applier.Delete(ctx, p.server, old.ModelServerRevision); err != nil {
			return fmt.Errorf("deleting %s: %w", old.Name, err)
		}
	}
	return p.deleteAll(ctx, g.snapshots)
}

// deleteAll deletes objects in order, and stops at the first error.
func (p *pass) deleteAll(ctx context.Context, objects []manifest.Object) error {
	for _, object := range objects {
		if err := p.applier.Delete(ctx, p.server, object); err != nil {
			return fmt.Errorf("deleting %s: %w", manifest.Describe(object), err)
		}
	}
	return nil
}
