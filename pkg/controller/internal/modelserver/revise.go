package modelserver

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/kube"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/render"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/service"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/revision"
)

// revise creates a revision if one is due, and reports whether that is a rollback.
// If none can be created, the previous revision stays the latest and goes on serving.
// It returns [kube.ErrStale] if the cache was behind.
func (p *pass) revise(ctx context.Context) (rolledBack bool, _ error) {
	if !p.refs.resolved {
		return false, nil
	}
	request, _ := revision.PendingRequest(p.server, p.revisions) // Next reports a malformed request.
	in, ok := p.revisionInput(ctx, request != nil)
	if !ok {
		return false, nil
	}
	draft, refusals := revision.Next(in)
	p.recordCauses(refusals...)
	if draft.Source == revision.NotDue {
		p.addMissingSpec(ctx)
		return false, nil
	}
	if !p.fillIn(ctx, &draft) {
		return false, nil
	}
	// A revision cannot be taken back, so the cache is not trusted for it. The first needs no
	// check: there is nothing that it could supersede, and if it exists already, its name is taken.
	if p.revisions.Highest > 0 {
		switch err := p.confirmCache(ctx); {
		case kube.IsStale(err):
			return false, err
		case err != nil:
			p.recordReadError(err)
			return false, nil
		}
	}
	return p.createRevision(ctx, in, draft) && draft.Rollback != nil, nil
}

// revisionInput gathers what the decisions about a new revision need. Namespaces are not cached, so it reads one only for a rollback.
func (p *pass) revisionInput(ctx context.Context, forRollback bool) (_ revision.Input, ok bool) {
	in := revision.Input{
		Server: p.server, Revisions: p.revisions, Objects: p.observed.Objects,
		InputHash: p.rendered.inputHash, InputSnapshots: p.refs.copies.Snapshots,
		AvailableSnapshots: sets.KeySet(p.observed.Snapshots).Union(sets.KeySet(p.refs.snapshotSources())),
	}
	if forRollback {
		namespace := kube.Metadata("Namespace")
		if err := p.uncached.Get(ctx, client.ObjectKey{Name: p.server.Namespace}, namespace); err != nil {
			p.recordReadError(fmt.Errorf("reading the namespace's labels for a rollback: %w", err))
			return in, false
		}
		in.Verification = namespace.Labels[v1alpha1.LabelVerification]
	}
	return in, true
}

// addMissingSpec stores the present spec in a latest revision that was made from it and lacks it. The next edit then keeps the pods that it does not change.
func (p *pass) addMissingSpec(ctx context.Context) {
	latest := p.revisions.WithoutSpec(p.rendered.inputHash)
	if latest == nil {
		return
	}
	updated := latest.WithSpec(&p.rendered.input().Server.Spec)
	if updated != nil && p.check(kube.StaleIfGone(p.client.Update(ctx, updated)), "storing the spec in "+updated.Name) {
		p.revisions = p.revisions.With(updated)
	}
}

// fillIn gives a draft its content, and reports whether that was possible.
func (p *pass) fillIn(ctx context.Context, draft *revision.Draft) bool {
	var objects []manifest.Object
	switch draft.Source {
	case revision.NotDue, revision.FromHistory:
		return true
	case revision.FromSpec:
		out := p.outputKeepingPods()
		faults := slices.Concat(out.Invalid, out.Unsafe, p.rendered.invalidAddons, p.noGroups)
		if p.refs.copies.TooLarge != nil {
			faults = append(faults, *p.refs.copies.TooLarge)
		}
		p.causes = append(p.causes, faults...)
		if len(faults) > 0 || p.refs.copies.Missing {
			return false
		}
		objects, draft.Server = append(out.Objects(), p.rendered.addons...), &p.rendered.input().Server.Spec
	case revision.FromLiveObjects:
		for _, live := range draft.LiveObjects {
			object, err := p.applier.ExtractManifest(ctx, live)
			if !p.check(kube.StaleIfGone(err), "reading back "+manifest.Describe(live)) {
				return false
			}
			objects = append(objects, object)
		}
		service.UndoInterimTargets(objects)
	}
	draft.Phases = manifest.InPhases(objects)
	return true
}

// outputKeepingPods returns the rendered spec, with the running templates wherever the pods need not change.
func (p *pass) outputKeepingPods() render.Output {
	in, out := p.rendered.input(), p.rendered.output()
	if p.RolloutOnUpgrade || p.revisions.RefetchDue(p.server) {
		return out
	}
	madeFrom := p.revisions.Latest().Server()
	if p.revisions.WithoutSpec(p.rendered.inputHash) != nil {
		madeFrom = &in.Server.Spec
	}
	return render.KeepingPods(in, out, p.running(), madeFrom)
}
