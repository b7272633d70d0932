package observe

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/kube"
	"github.com/modelkeel/modelkeel/pkg/internal/server/names"
	"github.com/modelkeel/modelkeel/pkg/internal/server/revision"
)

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
		known, exists := revisions.Find(number), err == nil && revision.BelongsTo(stored, server)
		if exists != (known != nil) || exists && known.ResourceVersion != stored.ResourceVersion {
			return false, nil
		}
	}
	if revisions.Highest == 0 || revisions.Find(revisions.Highest) != nil {
		return true, nil
	}
	// Revisions have been deleted, so one that the cache lacks could have any number.
	var list v1alpha1.ModelServerRevisionList
	err := o.uncached.List(ctx, &list, client.InNamespace(server.Namespace), client.MatchingLabels{v1alpha1.LabelServer: server.Name})
	return slices.Equal(revision.History{}.Updated(server, list.Items).Numbers(), revisions.Numbers()), err
}

// cachedHistory neither copies nor decodes a revision that it has seen before, so a long history costs little.
func (o *Observer) cachedHistory(ctx context.Context, server *v1alpha1.ModelServer) (revision.History, error) {
	var list v1alpha1.ModelServerRevisionList
	err := o.cache.List(ctx, &list, client.InNamespace(server.Namespace), client.MatchingFields{kube.ServerIndex: server.Name}, client.UnsafeDisableDeepCopy)
	if err != nil {
		return nil, fmt.Errorf("listing revisions: %w", err)
	}
	memory := o.memoryOf(server)
	memory.history = memory.history.Updated(server, list.Items)
	return memory.history, nil
}
