package refdata

import (
	"maps"
	"slices"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/names"
)

// Limits are the platform team's.
type Limits struct {
	ImportsEnabled bool
	MaxBytes       int64
}

// Copies are the objects that are copied for a server.
type Copies struct {
	// Snapshots holds the snapshot's name for each ConfigMap that gets one.
	Snapshots map[string]string
	// Imports are those that are shared with the server's namespace.
	Imports []ID
	// Refused holds the cause of each import that is not.
	Refused []cause.Cause
	// TooLarge is true if nothing may be copied.
	TooLarge bool
	// Causes stand in the way of a revision.
	Causes []cause.Cause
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

// Plan decides what is copied. earlier holds the snapshots among the latest revision's inputs, by
// their sources' names: one stands in for a source that has gone, so that its loss is no change of the inputs.
func Plan(server *v1alpha1.ModelServer, sources Sources, earlier map[string]string, limits Limits) Copies {
	c := Copies{Snapshots: map[string]string{}}
	total := c.planImports(server, sources, limits)
	seen := map[ID]bool{}
	for _, ref := range Of(&server.Spec.Template.Spec) {
		live := slices.Contains(server.Spec.Rollout.LiveConfigMaps, ref.Name)
		switch source := sources[ref.ID]; {
		case ref.Kind != ConfigMap, seen[ref.ID], isImported(server, ref.ID):
		case !source.Found && !ref.Optional:
			seen[ref.ID], c.Causes = true, append(c.Causes, notFound(ref))
			if name := earlier[ref.Name]; name != "" && !live {
				c.Snapshots[ref.Name] = name
			}
		case source.Found && !live:
			seen[ref.ID], c.Snapshots[ref.Name] = true, names.Snapshot(server.Name, ref.Name, source.Content)
			total += source.Bytes
		}
	}
	if c.TooLarge = total > limits.MaxBytes; c.TooLarge {
		c.Causes = append(c.Causes, cause.New(v1alpha1.ReasonSourceTooLarge,
			"a revision would need copies of %d bytes, and the chart's referencedData.maxBytes is %d; import less, "+
				"or list the large ones among the ConfigMaps %q in rollout.liveConfigMaps", total, limits.MaxBytes, slices.Sorted(maps.Keys(c.Snapshots))))
	}
	return c
}

func (c *Copies) planImports(server *v1alpha1.ModelServer, sources Sources, limits Limits) (bytes int64) {
	for _, id := range Imports(server) {
		switch source := sources[id]; {
		case !limits.ImportsEnabled:
			c.Refused = append(c.Refused, cause.New(v1alpha1.ReasonSourceUnauthorized,
				"%s cannot be imported, as the chart's imports.enabled is false; ask the platform team", id))
		case !source.Shares(server.Namespace):
			// The same words whether or not it exists, which is not this tenant's to know.
			c.Refused = append(c.Refused, cause.New(v1alpha1.ReasonSourceUnauthorized,
				"%s does not exist or is not shared with this namespace; its owner can annotate it with %s=%s", id, v1alpha1.AnnotationShareWith, server.Namespace))
		default:
			c.Imports, bytes = append(c.Imports, id), bytes+source.Bytes
		}
	}
	return bytes
}
