package refdata

import (
	"maps"
	"slices"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/names"
)

// Limits are what the chart's values allow a server to copy.
type Limits struct {
	ImportsEnabled bool
	MaxBytes       int64
}

// Copies are the objects that are copied for a server.
type Copies struct {
	// Snapshots has the snapshot's name for each ConfigMap that gets one.
	Snapshots map[string]string
	// Imports are the sources of the server's imports that are shared with its namespace.
	Imports []ID
	// Missing is true if a required ConfigMap does not exist, which [Check] reports. No revision can be made then.
	Missing bool
	// TooLarge is set if the copies would exceed the limit. Then none of them is made, and no revision either.
	TooLarge *cause.Cause
}

// Imports returns the sources of a server's imports.
func Imports(server *v1alpha1.ModelServer) []ID {
	var ids []ID
	for _, i := range server.Spec.Imports {
		ids = append(ids, ID{Kind: Kind(i.Kind), Namespace: i.Namespace, Name: i.Name})
	}
	return ids
}

func isImported(server *v1alpha1.ModelServer, id ID) bool {
	return slices.ContainsFunc(Imports(server), func(source ID) bool { return source.Local() == id })
}

// PlanCopies decides what is copied. earlier has the latest revision's input snapshots, by the names of their sources.
// Such a snapshot stands in for a source that has been deleted, so that the deletion does not change the input hash.
func PlanCopies(server *v1alpha1.ModelServer, sources Sources, earlier map[string]string, limits Limits) Copies {
	c := Copies{Snapshots: map[string]string{}}
	var total int64
	for _, id := range Imports(server) {
		if limits.ImportsEnabled && sources[id].IsSharedWith(server.Namespace) {
			c.Imports, total = append(c.Imports, id), total+sources[id].Bytes
		}
	}
	seen := map[ID]bool{}
	for _, ref := range OfServer(server) {
		live := slices.Contains(server.Spec.Rollout.LiveConfigMaps, ref.Name)
		switch source := sources[ref.ID]; {
		case ref.Kind != ConfigMap, seen[ref.ID], isImported(server, ref.ID):
		case !source.Found && !ref.Optional:
			seen[ref.ID], c.Missing = true, true
			if name := earlier[ref.Name]; name != "" && !live {
				c.Snapshots[ref.Name] = name
			}
		case source.Found && !live:
			seen[ref.ID], c.Snapshots[ref.Name] = true, names.Snapshot(server.Name, ref.Name, source.Content)
			total += source.Bytes
		}
	}
	if total > limits.MaxBytes {
		c.TooLarge = new(cause.New(v1alpha1.ReasonSourceTooLarge,
			"a revision would need copies of %d bytes, and the chart's referencedData.maxBytes is %d; import less, "+
				"or list the large ones among the ConfigMaps %q in rollout.liveConfigMaps", total, limits.MaxBytes, slices.Sorted(maps.Keys(c.Snapshots))))
	}
	return c
}
