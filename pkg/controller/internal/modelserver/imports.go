package modelserver

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/pkg/internal/server/refdata"
)

// syncImports creates, updates and deletes the copies of what the server imports, and brings the sources in p.refs up to date with them.
func (p *pass) syncImports(ctx context.Context) {
	if !p.Limits.ImportsEnabled || !p.refs.resolved {
		return
	}
	server, sources, copies := p.server, p.refs.sources, p.refs.copies
	for _, id := range copies.Imports {
		if copies.TooLarge != nil {
			p.recordCauses(*copies.TooLarge)
			break
		}
		copied := p.observed.Imported[id]
		if copied != nil && sources[id.Local()].Content == sources[id].Content &&
			slices.ContainsFunc(copied.GetOwnerReferences(), func(o metav1.OwnerReference) bool { return o.UID == server.UID }) {
			continue
		}
		if p.check(p.applier.Import(ctx, server, id), "importing "+id.String()) {
			sources[id.Local()] = sources[id]
		}
	}

	// A copy is deleted at once when its source is no longer shared. One that the spec has dropped stays while an old pod may need it.
	wanted, latest := refdata.Imports(server), p.revisions.Latest()
	specRolledOut := p.upToDate() && latest.Succeeded && latest.Spec.RollbackOf == 0
	for id, copied := range p.observed.Imported {
		var err error
		switch {
		case copied.GetDeletionTimestamp() != nil:
		case !sources[id].IsSharedWith(server.Namespace):
			err = p.applier.Delete(ctx, server, copied)
			delete(sources, id.Local())
		case slices.Contains(wanted, id):
		case specRolledOut, slices.ContainsFunc(wanted, func(other refdata.ID) bool { return other.Local() == id.Local() }):
			err = p.applier.ReleaseImport(ctx, server, copied)
		default:
			p.requeueIn(retryPeriod) // The source is no longer watched for this server.
		}
		p.check(err, "deleting the copy of "+id.String())
	}
}
