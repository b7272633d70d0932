package modelserver

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/kube"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/revision"
)

// confirmCache returns [kube.ErrStale] if the server or its revisions have changed since they were read.
func (p *pass) confirmCache(ctx context.Context) error {
	current, err := p.observer.IsCurrent(ctx, p.server, p.revisions)
	if err == nil && !current {
		return kube.ErrStale
	}
	return err
}

// createRevision stores a draft and the snapshots that it needs, and reports whether it could.
func (p *pass) createRevision(ctx context.Context, in revision.Input, draft revision.Draft) bool {
	stored := revision.Build(in, draft)
	size := revision.Size(stored)
	var err error
	if size <= revision.MaxBytes {
		if err = p.writeSnapshots(ctx, stored.Spec.Revision, in.SnapshotsOf(draft)); err == nil {
			err = kube.StaleIfExists(p.client.Create(ctx, stored))
		}
	}
	if size > revision.MaxBytes || apierrors.IsRequestEntityTooLargeError(err) || err != nil && strings.Contains(err.Error(), "request is too large") {
		p.causes = append(p.causes, cause.New(v1alpha1.ReasonSourceTooLarge,
			"a revision of %d KiB is too large to store; move long values out of the template, into a ConfigMap or a volume", size>>10))
		return false
	}
	if !p.check(err, fmt.Sprintf("creating ModelServerRevision %q", stored.Name)) {
		return false
	}
	p.events.Record(p.server, stored, corev1.EventTypeNormal, eventRevisionCreated, fmt.Sprintf("rolling out revision %d", stored.Spec.Revision))
	p.revisions = p.revisions.With(stored)
	return true
}

// writeRevisionStatus writes the status of a revision that has been updated.
func (p *pass) writeRevisionStatus(ctx context.Context, updated *v1alpha1.ModelServerRevision) error {
	err := p.client.Status().Update(ctx, updated)
	if err == nil {
		p.revisions = p.revisions.With(updated)
	}
	return kube.StaleIfGone(err)
}

// writeSnapshots creates each of the ConfigMaps that is a snapshot, does not exist, and can be made from its source.
func (p *pass) writeSnapshots(ctx context.Context, number int64, configMaps []string) error {
	for snapshot, source := range p.refs.snapshotSources() {
		if p.observed.Snapshots[snapshot] == nil && slices.Contains(configMaps, snapshot) {
			if err := p.applier.Snapshot(ctx, p.server, number, source, snapshot); err != nil {
				return fmt.Errorf("copying ConfigMap %q: %w", source, err)
			}
		}
	}
	return nil
}

// restore makes the server the owner of revisions and snapshots that have come back from a backup.
// It also recreates the latest revision's deleted snapshots, if their sources are unchanged.
func (p *pass) restore(ctx context.Context) {
	objects := slices.Collect(maps.Values(p.observed.Snapshots))
	for _, kept := range p.revisions.History {
		objects = append(objects, kept.ModelServerRevision)
	}
	for _, object := range objects {
		if !p.check(kube.StaleIfGone(p.applier.RestoreOwner(ctx, p.server, object)), "taking back objects that were restored from a backup") {
			break
		}
	}
	if latest := p.revisions.Latest(); latest != nil {
		p.check(p.writeSnapshots(ctx, latest.Spec.Revision, latest.ConfigMaps), "restoring a snapshot")
	}
}
