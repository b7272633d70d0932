package modelserver

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/apply"
	"github.com/modelkeel/modelkeel/pkg/internal/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/observe"
	"github.com/modelkeel/modelkeel/pkg/internal/revision"
)

// revise creates a revision if one is due, and returns the revisions as they are afterwards.
// If none can be created, the previous revision stays the latest and goes on serving.
// It returns [apply.ErrStale] if the reconcile must start again.
func (r *reconciler) revise(ctx context.Context, observed observe.State, refs references) (_ revision.State, out outcome, _ error) {
	out.recordError(r.restoreOwners(ctx, observed), noRevision, "taking back objects that were restored from a backup")
	if !refs.resolved {
		return observed.Revisions, out, nil
	}
	request, _ := revision.PendingRequest(observed.Server, observed.Revisions) // Next reports a malformed one.
	in, err := r.revisionInput(ctx, observed, refs, observed.Revisions, request != nil)
	if err != nil {
		out.recordReadError(err)
		return observed.Revisions, out, nil
	}
	draft, refusals := revision.Next(in)
	out.recordCauses(refusals...)

	draft, defaultProbe, ofContent := r.fillIn(ctx, observed, refs, draft)
	if out = merge(out, ofContent); draft.Source == revision.NotDue {
		if latest := observed.Revisions.Latest(); latest != nil {
			out.recordError(r.writeSnapshots(ctx, observed, refs, latest.Spec.Revision, latest.ConfigMaps), noRevision, "restoring a snapshot")
		}
		return observed.Revisions, out, nil
	}
	// A revision cannot be taken back, so the cache is not trusted for it. The first needs no
	// check: there is nothing that it could supersede, and if it exists already, its name is taken.
	if observed.Revisions.Highest > 0 {
		if err := r.confirmCache(ctx, observed.Server, observed.Revisions); err != nil {
			return revision.State{}, out, err
		}
	}
	created, ofCreate := r.createRevision(ctx, observed, refs, in, draft)
	switch out = merge(out, ofCreate); {
	case created == nil:
		return observed.Revisions, out, nil
	case draft.Rollback != nil:
		return revision.State{}, out, apply.ErrStale // The references that were resolved are not the rollback's.
	case defaultProbe != "":
		r.events.Record(observed.Server, created, corev1.EventTypeWarning, eventDefaultProbe, fmt.Sprintf(
			"container %q has no readiness probe and gets a TCP probe, which cannot see a model that is still loading; give it an HTTP probe", defaultProbe))
	}
	return observed.Revisions.With(created), out, nil
}

// revisionInput gathers what the decisions about a new revision need. Namespaces are not cached, so it reads one only for a rollback.
func (r *reconciler) revisionInput(ctx context.Context, observed observe.State, refs references, revisions revision.State, forRollback bool) (revision.Input, error) {
	in := revision.Input{
		Server: observed.Server, Revisions: revisions, Objects: observed.Objects,
		InputHash: refs.inputHash, InputSnapshots: refs.copies.Snapshots,
		AvailableSnapshots: sets.KeySet(observed.Snapshots).Union(sets.KeySet(refs.snapshotSources())),
	}
	if forRollback {
		namespace := observe.Metadata("Namespace")
		if err := r.uncached.Get(ctx, client.ObjectKey{Name: observed.Server.Namespace}, namespace); err != nil {
			return in, fmt.Errorf("reading the namespace's labels for a rollback: %w", err)
		}
		in.Verification = namespace.Labels[v1alpha1.LabelVerification]
	}
	return in, nil
}

// fillIn returns the draft with its content, or the zero draft if there can be none.
// defaultProbe names the container that was given a TCP readiness probe, if one was.
func (r *reconciler) fillIn(ctx context.Context, observed observe.State, refs references, draft revision.Draft) (_ revision.Draft, defaultProbe string, out outcome) {
	var objects []manifest.Object
	switch draft.Source {
	case revision.NotDue, revision.FromHistory:
		return draft, "", out
	case revision.FromSpec:
		rendered := r.renderSpec(observed, refs.copies)
		if out.causes = slices.Concat(rendered.Invalid, refs.invalidAddons); refs.copies.TooLarge != nil {
			out.causes = append(out.causes, *refs.copies.TooLarge)
		}
		if len(out.causes) > 0 || refs.copies.Missing {
			return revision.Draft{}, "", out
		}
		objects, defaultProbe = append(manifest.All[manifest.Object](rendered.Phases), refs.addons...), rendered.DefaultProbe
	case revision.FromLiveObjects:
		for _, live := range draft.LiveObjects {
			object, err := r.applier.ExtractManifest(ctx, live)
			if err != nil {
				out.recordError(apply.StaleIfGone(err), noRevision, "reading back "+manifest.Describe(live))
				return revision.Draft{}, "", out
			}
			objects = append(objects, object)
		}
	}
	draft.Phases = manifest.InPhases(objects)
	return draft, defaultProbe, out
}
