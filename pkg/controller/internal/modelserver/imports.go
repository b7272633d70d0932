package modelserver

import (
	"context"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/observe"
	"github.com/modelkeel/modelkeel/pkg/internal/server/refdata"
)

// syncImports creates, updates and deletes the copies of what the server imports, and returns the sources as they are afterwards.
func (r *reconciler) syncImports(ctx context.Context, observed observe.State, before refdata.Sources, copies refdata.Copies, upToDate bool) (_ refdata.Sources, out outcome) {
	if !r.Limits.ImportsEnabled {
		return before, out
	}
	server, sources := observed.Server, maps.Clone(before)
	for _, id := range copies.Imports {
		if copies.TooLarge != nil {
			out.recordCauses(*copies.TooLarge)
			break
		}
		copied := observed.Imported[id]
		if copied != nil && sources[id.Local()].Content == sources[id].Content &&
			slices.ContainsFunc(copied.GetOwnerReferences(), func(o metav1.OwnerReference) bool { return o.UID == server.UID }) {
			continue
		}
		err := r.applier.Import(ctx, server, id)
		if out.recordError(err, noRevision, "importing "+id.String()); err == nil {
			sources[id.Local()] = sources[id]
		}
	}

	// A copy is deleted at once when its source is no longer shared. One that the spec has dropped stays while an old pod may need it.
	wanted, latest := refdata.Imports(server), observed.Revisions.Latest()
	specRolledOut := upToDate && latest.Succeeded && latest.Spec.RollbackOf == 0
	for id, copied := range observed.Imported {
		var err error
		switch {
		case copied.GetDeletionTimestamp() != nil:
		case !sources[id].IsSharedWith(server.Namespace):
			err = r.applier.Delete(ctx, server, copied)
			delete(sources, id.Local())
		case slices.Contains(wanted, id):
		case specRolledOut, slices.ContainsFunc(wanted, func(other refdata.ID) bool { return other.Local() == id.Local() }):
			err = r.applier.ReleaseImport(ctx, server, copied)
		default:
			out.requeueIn(retryPeriod) // The source is no longer watched for this server.
		}
		out.recordError(err, noRevision, "deleting the copy of "+id.String())
	}
	return sources, out
}
