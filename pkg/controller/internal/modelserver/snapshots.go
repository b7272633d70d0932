package modelserver

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/observe"
	"github.com/modelkeel/modelkeel/pkg/internal/podstate"
	"github.com/modelkeel/modelkeel/pkg/internal/refdata"
)

// annotationInputs holds, on a revision, the snapshots among the inputs that it was made at, as
// JSON by their sources' names. For a rollback those are not the ones that its pods use.
const annotationInputs = "modelkeel.dev/input-snapshots"

func (p *pass) earlierSnapshots() (earlier map[string]string) {
	if p.latest != nil && json.Unmarshal([]byte(p.latest.Annotations[annotationInputs]), &earlier) == nil {
		return earlier
	}
	return nil
}

// restorable reports whether a snapshot can be made again from its source.
func (p *pass) restorable(snapshot string) bool {
	for source, name := range p.inputs.copies.Snapshots {
		if name == snapshot {
			return p.hasConfigMap(source)
		}
	}
	return false
}

func (p *pass) hasConfigMap(name string) bool {
	return p.sources[refdata.ID{Kind: refdata.ConfigMap, Name: name}].Found
}

// attachSnapshots writes a new revision's snapshots and lists them on it, so that it can be told later whether one is gone.
func (p *pass) attachSnapshots(ctx context.Context, stored *v1alpha1.ModelServerRevision) error {
	revision := observe.NewRevision(stored)
	if err := p.writeSnapshots(ctx, revision); err != nil {
		return err
	}
	snapshots := slices.DeleteFunc(slices.Sorted(maps.Keys(p.world.Snapshots)), func(name string) bool { return !slices.Contains(revision.ConfigMaps, name) })
	if len(snapshots) > 0 {
		metav1.SetMetaDataAnnotation(&stored.ObjectMeta, observe.AnnotationSnapshots, strings.Join(snapshots, " "))
	}
	if inputs := p.inputs.copies.Snapshots; len(inputs) > 0 {
		data, _ := json.Marshal(inputs) // Strings always encode.
		metav1.SetMetaDataAnnotation(&stored.ObjectMeta, annotationInputs, string(data))
	}
	return nil
}

// writeSnapshots makes those of the inputs' snapshots that the revision names and that do not exist.
func (p *pass) writeSnapshots(ctx context.Context, revision *observe.Revision) error {
	for _, source := range slices.Sorted(maps.Keys(p.inputs.copies.Snapshots)) {
		name := p.inputs.copies.Snapshots[source]
		if p.world.Snapshots[name] != nil || !slices.Contains(revision.ConfigMaps, name) || !p.hasConfigMap(source) {
			continue
		}
		snapshot, err := p.applier.Snapshot(ctx, p.server, revision.Spec.Revision, source, name)
		if err != nil {
			return fmt.Errorf("copying ConfigMap %q: %w", source, err)
		}
		p.world.Snapshots[name] = snapshot
	}
	return nil
}

// restoreSnapshots makes a snapshot again that was deleted by hand, as long as its source has the same content.
func (p *pass) restoreSnapshots(ctx context.Context) error {
	if p.latest == nil {
		return nil
	}
	return p.writeSnapshots(ctx, p.latest)
}

// collectSnapshots deletes the snapshots that nothing names. The cache only tells whether there is anything to do.
func (p *pass) collectSnapshots(ctx context.Context) error {
	if !p.inputsKnown() || len(p.unusedSnapshots()) == 0 {
		return nil
	}
	if err := p.rereadHistory(ctx); err != nil {
		return err
	}
	for name := range p.unusedSnapshots() {
		if err := p.applier.Delete(ctx, p.server, p.world.Snapshots[name]); err != nil {
			return err
		}
	}
	return nil
}

func (p *pass) unusedSnapshots() map[string]manifest.Object {
	unused := maps.Clone(p.world.Snapshots)
	keep := func(names []string) {
		for _, name := range names {
			delete(unused, name)
		}
	}
	for _, revision := range p.world.History {
		keep(revision.ConfigMaps)
	}
	if len(unused) == 0 {
		return nil
	}
	keep(slices.Collect(maps.Values(p.inputs.copies.Snapshots))) // A revision that could not be stored is tried again.
	for _, d := range p.world.Deployments() {
		keep(refdata.ConfigMaps(&d.Spec.Template.Spec))
	}
	for i := range p.world.Pods {
		if pod := &p.world.Pods[i]; !podstate.Dead(pod) {
			keep(refdata.ConfigMaps(&pod.Spec))
		}
	}
	return unused
}
