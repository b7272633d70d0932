package modelserver

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/pkg/internal/refdata"
)

// heldTemplate returns the template that runs in place of the spec's while a rollback holds, or nil.
func (p *pass) heldTemplate() *corev1.PodTemplateSpec {
	if p.latest == nil || p.latest.Spec.RollbackOf == 0 {
		return nil
	}
	for _, d := range p.latest.Deployments() {
		return &d.Spec.Template
	}
	return nil
}

// readSources reads all that the server refers to.
func (p *pass) readSources(ctx context.Context) (err error) {
	refs := refdata.OfTemplate(&p.server.Spec.Template)
	if held := p.heldTemplate(); held != nil {
		refs = append(refs, refdata.OfTemplate(held)...)
	}
	var ids []refdata.ID
	for _, ref := range refs {
		ids = append(ids, ref.ID)
	}
	if p.Limits.ImportsEnabled {
		for _, source := range slices.AppendSeq(refdata.Imports(p.server), maps.Keys(p.world.Imported)) {
			ids = append(ids, source, source.Local())
		}
	}
	p.sources, err = p.observer.Sources(ctx, p.server, ids)
	return err
}

// checkReferences keeps the imports in step, and finds what the pods that are to run still lack.
func (p *pass) checkReferences(ctx context.Context) error {
	// A rollback that this pass has made has references of its own.
	if p.inputsKnown() && p.rollbackUnrecorded() {
		p.readErr = p.readSources(ctx)
	}
	if !p.inputsKnown() {
		return nil
	}
	if err := p.syncImports(ctx); err != nil {
		return err
	}
	template := &p.server.Spec.Template
	if held := p.heldTemplate(); held != nil && p.upToDate() {
		template = held
	}
	p.needs = refdata.Check(p.server, template, p.sources, p.replicas() == 0)
	p.causes = append(p.causes, p.needs.Causes...)
	// Neither networks nor what only a rollback names are watched.
	if len(p.needs.Causes) > 0 {
		p.retry()
	}
	return nil
}

func (p *pass) syncImports(ctx context.Context) error {
	copies := p.inputs.copies
	p.causes = append(p.causes, copies.Refused...)
	if copies.TooLarge && len(copies.Imports) > 0 {
		p.causes = append(p.causes, copies.Causes...)
	}
	for _, id := range copies.Imports {
		source := p.sources[id]
		inStep := p.world.Imported[id] != nil && p.sources[id.Local()].Content == source.Content &&
			slices.ContainsFunc(p.world.Imported[id].GetOwnerReferences(), func(o metav1.OwnerReference) bool { return o.UID == p.server.UID })
		if inStep || copies.TooLarge {
			continue
		}
		err := p.applier.Import(ctx, p.server, id)
		if err == nil {
			p.sources[id.Local()] = source
		}
		if err := p.absorb(ctx, err, "importing "+id.String()); err != nil {
			return err
		}
	}
	return p.absorb(ctx, p.releaseImports(ctx), "deleting an imported copy")
}

// releaseImports deletes a copy at once when its sharing ends. One that the spec has dropped stays while an old pod may need it.
func (p *pass) releaseImports(ctx context.Context) error {
	if !p.Limits.ImportsEnabled || len(p.world.Imported) == 0 {
		return nil
	}
	settled := p.upToDate() && p.latest.Succeeded && p.latest.Spec.RollbackOf == 0
	for id, imported := range p.world.Imported {
		var err error
		switch wanted := refdata.Imports(p.server); {
		case !p.sources[id].Shares(p.server.Namespace):
			err = p.applier.Delete(ctx, p.server, imported)
			delete(p.sources, id.Local())
		case slices.Contains(wanted, id):
		case settled, slices.ContainsFunc(wanted, func(other refdata.ID) bool { return other.Local() == id.Local() }):
			err = p.applier.Release(ctx, p.server, imported)
		default:
			p.retry() // Its source is no longer watched for this server.
		}
		if err != nil {
			return err
		}
	}
	return nil
}
