package modelserver

import (
	"context"
	"maps"
	"slices"

	"github.com/modelkeel/modelkeel/pkg/internal/server/refdata"
)

// references is everything outside the spec that a new revision or its pods depend on.
type references struct {
	// resolved is false if something could not be read. The other fields are then empty,
	// and the pass looks after what already runs, but decides nothing new.
	resolved bool
	sources  refdata.Sources
	copies   refdata.Copies
}

// readReferences reads the objects that the server refers to, and plans their copies.
func (p *pass) readReferences(ctx context.Context) references {
	sources, err := p.sources.Read(ctx, p.server, p.referencedIDs())
	if err != nil {
		p.recordReadError(err)
		return references{}
	}
	return references{resolved: true, sources: sources, copies: refdata.PlanCopies(p.server, sources, p.revisions.Latest().InputSnapshots(), p.Limits)}
}

// referencedIDs lists what the spec, a rollback that holds, and the imports refer to.
func (p *pass) referencedIDs() (ids []refdata.ID) {
	spec := &p.server.Spec
	ofRollback, _ := p.revisions.RollbackRefs()
	for _, ref := range slices.Concat(refdata.OfSpec(spec), refdata.OfChecks(spec.Rollout.Canary), ofRollback) {
		ids = append(ids, ref.ID)
	}
	if p.Limits.ImportsEnabled {
		for _, source := range slices.AppendSeq(refdata.Imports(p.server), maps.Keys(p.observed.Imported)) {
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

// checkReferences finds what the pods that are meant to run still lack. Those are the spec's pods, unless a rollback holds.
func (p *pass) checkReferences(ctx context.Context) refdata.Findings {
	if !p.refs.resolved {
		return refdata.Findings{}
	}
	spec := &p.server.Spec
	in := refdata.CheckInput{Server: p.server, Template: &spec.Template, Refs: refdata.OfSpec(spec), Sources: p.refs.sources, Limits: p.Limits, Now: p.clock.Now()}
	if p.upToDate() {
		in.Revision = p.revisions.Highest
		if refs, template := p.revisions.RollbackRefs(); template != nil {
			in.Template, in.Refs = template, refs
		}
	}
	findings := refdata.Check(in)
	p.recordCauses(findings.Causes...) // No watch covers networks, resource claims, objects that only a rollback refers to, or a wait for the Karmada hub.
	policies, err := p.observer.NetworkPolicies(ctx, p.server.Namespace)
	if err != nil {
		p.recordReadError(err)
		findings.DataMissing = true
	}
	for _, w := range p.revisions.Latest().Workloads() {
		for _, blocked := range refdata.BlockedPorts(w.Template, policies) {
			blocked.Revision = p.revisions.Highest
			p.causes, findings.DataMissing = append(p.causes, blocked), true
		}
	}
	return findings
}
