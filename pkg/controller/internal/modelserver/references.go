package modelserver

import (
	"context"
	"maps"
	"slices"

	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/render"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/observe"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/refdata"
	"github.com/modelkeel/modelkeel/pkg/internal/server/revision"
)

// references is everything outside the spec that a new revision or its pods depend on.
type references struct {
	// resolved is false if something could not be read. The other fields are then empty,
	// and the reconcile looks after what already runs, but decides nothing new.
	resolved bool
	sources  refdata.Sources
	copies   refdata.Copies
	switches render.Switches
	// addons are the add-ons' objects, and invalidAddons says why the others could not be rendered.
	addons        []manifest.Object
	invalidAddons []cause.Cause
	inputHash     string
}

// resolveReferences reads the objects that the server refers to, updates its imported copies, and computes the input hash.
func (r *reconciler) resolveReferences(ctx context.Context, observed observe.State) (_ references, out outcome) {
	server, latest := observed.Server, observed.Revisions.Latest()
	sources, err := r.sources.Read(ctx, server, r.referencedIDs(observed))
	if err != nil {
		out.recordReadError(err)
		return references{}, out
	}
	refs := references{resolved: true, copies: refdata.PlanCopies(server, sources, latest.InputSnapshots(), r.Limits)}
	if refs, err = r.withInputHash(observed, refs); err != nil {
		out.recordError(err, noRevision, "rendering the add-ons")
		return references{}, out
	}
	refs.sources, out = r.syncImports(ctx, observed, sources, refs.copies, observed.Revisions.UpToDate(refs.inputHash))
	return refs, out
}

// withInputHash fills in the switches, the add-ons and the input hash.
func (r *reconciler) withInputHash(observed observe.State, refs references) (references, error) {
	// A rollback may bring back pods with other switches. That must not count as a change of the inputs, which would end it.
	if rollback := observed.Revisions.Rollback(); rollback != nil {
		for _, switches := range render.PossibleSwitches(observed.Server) {
			if held, err := r.withSwitches(observed, refs, switches); err != nil || held.inputHash == rollback.InputHash {
				return held, err
			}
		}
	}
	return r.withSwitches(observed, refs, render.SwitchesOf(observed.Server, runningDeployments(observed)))
}

func (r *reconciler) withSwitches(observed observe.State, refs references, switches render.Switches) (_ references, err error) {
	server := switches.Set(observed.Server)
	refs.switches = switches
	if len(server.Spec.Addons) > 0 {
		refs.addons, refs.invalidAddons = r.renderAddons(server, switches.Proxy, r.renderSpec(observed, refs).Phases)
	}
	inputs := revision.OtherInputs{Snapshots: refs.copies.Snapshots}
	if r.RolloutOnUpgrade && (len(server.Spec.Models) > 0 || switches.Proxy) {
		inputs.AgentImage = r.AgentImage
	}
	inputs.Addons, err = manifest.Marshal(refs.addons)
	refs.inputHash = revision.InputHash(server, inputs)
	return refs, err
}

// referencedIDs lists what the spec, a rollback that holds, and the imports refer to.
func (r *reconciler) referencedIDs(observed observe.State) (ids []refdata.ID) {
	refs := append(refdata.OfTemplate(&observed.Server.Spec.Template), refdata.OfModels(observed.Server.Spec.Models)...)
	if template := observed.Revisions.RollbackTemplate(); template != nil {
		refs = append(refs, refdata.OfTemplate(template)...)
	}
	for _, ref := range refs {
		ids = append(ids, ref.ID)
	}
	if r.Limits.ImportsEnabled {
		for _, source := range slices.AppendSeq(refdata.Imports(observed.Server), maps.Keys(observed.Imported)) {
			ids = append(ids, source, source.Local())
		}
	}
	return ids
}

// redact removes the values of the server's Secrets from text that a container may have written.
func (refs references) redact(text string) string {
	if !refs.resolved {
		return "" // The values are not known, so any part of the text could be one.
	}
	return refs.sources.Redact(text)
}

// snapshotSources returns the snapshots that can be made now, each with the name of its source.
func (refs references) snapshotSources() map[string]string {
	sources := map[string]string{}
	for source, snapshot := range refs.copies.Snapshots {
		if refs.sources[refdata.ID{Kind: refdata.ConfigMap, Name: source}].Found {
			sources[snapshot] = source
		}
	}
	return sources
}
