package modelserver

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/kube"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/rollout"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/observe"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/revision"
)

// revise creates a revision if one is due, and returns the revisions as they are afterwards.
// If none can be created, the previous revision stays the latest and goes on serving.
// It returns [kube.ErrStale] if the reconcile must start again.
func (r *reconciler) revise(ctx context.Context, observed observe.State, refs references) (_ revision.State, out outcome, _ error) {
	revisions := observed.Revisions
	if !refs.resolved {
		return revisions, out, nil
	}
	request, _ := revision.PendingRequest(observed.Server, revisions) // Next reports a malformed request.
	in, err := r.revisionInput(ctx, observed, refs, revisions, request != nil)
	if err != nil {
		out.recordReadError(err)
		return revisions, out, nil
	}
	draft, refusals := revision.Next(in)
	draft, out = r.withContent(ctx, observed, refs, draft)
	if out.recordCauses(refusals...); draft.Source == revision.NotDue {
		return revisions, out, nil
	}

	// A revision cannot be taken back, so the cache is not trusted for it. The first needs no
	// check: there is nothing that it could supersede, and if it exists already, its name is taken.
	if revisions.Highest > 0 {
		switch err := r.confirmCache(ctx, observed.Server, revisions); {
		case kube.IsStale(err):
			return revisions, out, err
		case err != nil:
			out.recordReadError(err)
			return revisions, out, nil
		}
	}
	created, createOutcome := r.createRevision(ctx, observed, refs, in, draft)
	switch out = merge(out, createOutcome); {
	case created == nil:
		return revisions, out, nil
	case draft.Rollback != nil:
		return revisions, out, kube.ErrStale // The rollback's pods may refer to objects that have not been read.
	}
	return revisions.With(created), out, nil
}

// revisionInput gathers what the decisions about a new revision need. Namespaces are not cached, so it reads one only for a rollback.
func (r *reconciler) revisionInput(ctx context.Context, observed observe.State, refs references, revisions revision.State, forRollback bool) (revision.Input, error) {
	in := revision.Input{
		Server: observed.Server, Revisions: revisions, Objects: observed.Objects,
		InputHash: refs.inputHash, InputSnapshots: refs.copies.Snapshots,
		AvailableSnapshots: sets.KeySet(observed.Snapshots).Union(sets.KeySet(refs.snapshotSources())),
	}
	if forRollback {
		namespace := kube.Metadata("Namespace")
		if err := r.uncached.Get(ctx, client.ObjectKey{Name: observed.Server.Namespace}, namespace); err != nil {
			return in, fmt.Errorf("reading the namespace's labels for a rollback: %w", err)
		}
		in.Verification = namespace.Labels[v1alpha1.LabelVerification]
	}
	return in, nil
}

// withContent returns the draft with its phases filled in, or the zero draft if that is not possible.
func (r *reconciler) withContent(ctx context.Context, observed observe.State, refs references, draft revision.Draft) (_ revision.Draft, out outcome) {
	var objects []manifest.Object
	switch draft.Source {
	case revision.NotDue, revision.FromHistory:
		return draft, out
	case revision.FromSpec:
		rendered := r.renderSpec(observed, refs)
		if out.causes = slices.Concat(rendered.Invalid, refs.invalidAddons); refs.copies.TooLarge != nil {
			out.causes = append(out.causes, *refs.copies.TooLarge)
		}
		if len(out.causes) > 0 || refs.copies.Missing {
			return revision.Draft{}, out
		}
		objects = append(manifest.All[manifest.Object](rendered.Phases), refs.addons...)
	case revision.FromLiveObjects:
		for _, live := range draft.LiveObjects {
			object, err := r.applier.ExtractManifest(ctx, live)
			if err != nil {
				out.recordError(kube.StaleIfGone(err), noRevision, "reading back "+manifest.Describe(live))
				return revision.Draft{}, out
			}
			objects = append(objects, object)
		}
		rollout.UndoInterimTargets(objects)
	}
	draft.Phases = manifest.InPhases(objects)
	return draft, out
}
