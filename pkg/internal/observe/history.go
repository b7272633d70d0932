package observe

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/names"
	"github.com/modelkeel/modelkeel/pkg/internal/revision"
)

// ReadHistory lists a server's revisions by their label, so that it works without a cache.
func ReadHistory(ctx context.Context, reader client.Reader, server *v1alpha1.ModelServer) (revision.History, error) {
	return listHistory(ctx, reader, server, &memory{}, client.MatchingLabels{v1alpha1.LabelServer: server.Name})
}

// IsCurrent reports whether the server and its revisions are still as they were read from the cache.
// It asks the API server for each revision by name, since a list by label can cost a read of every revision in the namespace.
func (o *Observer) IsCurrent(ctx context.Context, server *v1alpha1.ModelServer, revisions revision.State) (bool, error) {
	current := &v1alpha1.ModelServer{}
	if err := o.uncached.Get(ctx, client.ObjectKeyFromObject(server), current); err != nil || current.ResourceVersion != server.ResourceVersion {
		return false, client.IgnoreNotFound(err)
	}
	numbers := sets.New(revisions.Numbers()...).Insert(revisions.Highest, revisions.Highest+1).Delete(0)
	for _, number := range sets.List(numbers) {
		stored := &v1alpha1.ModelServerRevision{}
		err := o.uncached.Get(ctx, client.ObjectKey{Namespace: server.Namespace, Name: names.Revision(server.Name, number)}, stored)
		if client.IgnoreNotFound(err) != nil {
			return false, fmt.Errorf("reading revision %d: %w", number, err)
		}
		known, exists := revisions.Find(number), err == nil && belongsTo(stored, server)
		if exists != (known != nil) || exists && known.ResourceVersion != stored.ResourceVersion {
			return false, nil
		}
	}
	if revisions.Highest == 0 || revisions.Find(revisions.Highest) != nil {
		return true, nil
	}
	// Revisions have been deleted, so one that the cache lacks could have any number.
	history, err := ReadHistory(ctx, o.uncached, server)
	return slices.Equal(history.Numbers(), revisions.Numbers()), err
}

// cachedHistory neither copies nor decodes a revision that it has seen before, so a long history costs little.
func (o *Observer) cachedHistory(ctx context.Context, server *v1alpha1.ModelServer) (revision.History, error) {
	return listHistory(ctx, o.cache, server, o.memoryOf(server), client.MatchingFields{ServerIndex: server.Name}, client.UnsafeDisableDeepCopy)
}

func listHistory(ctx context.Context, reader client.Reader, server *v1alpha1.ModelServer, m *memory, opts ...client.ListOption) (revision.History, error) {
	var list v1alpha1.ModelServerRevisionList
	if err := reader.List(ctx, &list, append(opts, client.InNamespace(server.Namespace))...); err != nil {
		return nil, fmt.Errorf("listing revisions: %w", err)
	}
	history, changed := make(revision.History, 0, len(list.Items)), false
	for i := range list.Items {
		stored := &list.Items[i]
		if known := m.revisions[stored.UID]; known != nil && known.ResourceVersion == stored.ResourceVersion {
			history = append(history, known)
		} else if belongsTo(stored, server) {
			history, changed = append(history, known.Updated(stored)), true
		}
	}
	if changed || len(history) != len(m.revisions) {
		m.revisions = make(map[types.UID]*revision.Revision, len(history))
		for _, r := range history {
			m.revisions[r.UID] = r
		}
	}
	slices.SortFunc(history, func(a, b *revision.Revision) int { return cmp.Compare(a.Spec.Revision, b.Spec.Revision) })
	return history, nil
}

// belongsTo checks the name too, because the label can be edited.
func belongsTo(stored *v1alpha1.ModelServerRevision, server *v1alpha1.ModelServer) bool {
	return stored.Labels[v1alpha1.LabelServer] == server.Name && stored.Name == names.Revision(server.Name, stored.Spec.Revision)
}
