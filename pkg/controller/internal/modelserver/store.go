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
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/observe"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/revision"
)

// maxRevisionBytes leaves room under etcd's usual limit of 1.5 MiB.
const maxRevisionBytes = 1 << 20

// confirmCache returns [kube.ErrStale] if the server or its revisions have changed since they were read.
func (r *reconciler) confirmCache(ctx context.Context, server *v1alpha1.ModelServer, revisions revision.State) error {
	current, err := r.observer.IsCurrent(ctx, server, revisions)
	if err == nil && !current {
		return kube.ErrStale
	}
	return err
}

// createRevision stores a draft and the snapshots that it needs. It returns nil if that fails.
func (r *reconciler) createRevision(ctx context.Context, observed observe.State, refs references, in revision.Input, draft revision.Draft) (_ *v1alpha1.ModelServerRevision, out outcome) {
	stored, size, err := revision.Build(in, draft)
	if err == nil && size <= maxRevisionBytes {
		if err = r.writeSnapshots(ctx, observed, refs, stored.Spec.Revision, in.SnapshotsOf(draft)); err == nil {
			err = kube.StaleIfExists(r.client.Create(ctx, stored))
		}
	}
	switch {
	case size > maxRevisionBytes, apierrors.IsRequestEntityTooLargeError(err), err != nil && strings.Contains(err.Error(), "request is too large"):
		out.causes = []cause.Cause{cause.New(v1alpha1.ReasonSourceTooLarge,
			"a revision of %d KiB is too large to store; move long values out of the template, into a ConfigMap or a volume", size>>10)}
	case err != nil:
		out.recordError(err, noRevision, fmt.Sprintf("creating ModelServerRevision %q", stored.Name))
	default:
		r.events.Record(observed.Server, stored, corev1.EventTypeNormal, eventRevisionCreated, fmt.Sprintf("rolling out revision %d", stored.Spec.Revision))
		return stored, out
	}
	return nil, out
}

// writeSnapshots creates each of the ConfigMaps that is a snapshot, does not exist, and can be made from its source.
func (r *reconciler) writeSnapshots(ctx context.Context, observed observe.State, refs references, number int64, configMaps []string) error {
	for snapshot, source := range refs.snapshotSources() {
		if observed.Snapshots[snapshot] == nil && slices.Contains(configMaps, snapshot) {
			if err := r.applier.Snapshot(ctx, observed.Server, number, source, snapshot); err != nil {
				return fmt.Errorf("copying ConfigMap %q: %w", source, err)
			}
		}
	}
	return nil
}

// restore makes the server the owner of revisions and snapshots that have come back from a backup.
// It also recreates the latest revision's deleted snapshots, if their sources are unchanged.
func (r *reconciler) restore(ctx context.Context, observed observe.State, refs references) (out outcome) {
	objects := slices.Collect(maps.Values(observed.Snapshots))
	for _, kept := range observed.Revisions.History {
		objects = append(objects, kept.ModelServerRevision)
	}
	for _, object := range objects {
		if err := r.applier.RestoreOwner(ctx, observed.Server, object); err != nil {
			out.recordError(kube.StaleIfGone(err), noRevision, "taking back objects that were restored from a backup")
			break
		}
	}
	if latest := observed.Revisions.Latest(); latest != nil {
		out.recordError(r.writeSnapshots(ctx, observed, refs, latest.Spec.Revision, latest.ConfigMaps), noRevision, "restoring a snapshot")
	}
	return out
}
