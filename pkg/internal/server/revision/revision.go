// Package revision decides about a server's revisions: which one is due, when to roll back, and which can go.
// It is pure: it has no client and no clock.
package revision

import (
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
	"github.com/modelkeel/modelkeel/pkg/internal/server/refdata"
	"github.com/modelkeel/modelkeel/pkg/internal/server/workload"
)

// The annotations of a ModelServerRevision.
const (
	// annotationSnapshots lists the snapshots that the revision's pods use, separated by spaces.
	annotationSnapshots = "modelkeel.dev/snapshots"
	// annotationInputSnapshots has the snapshots that went into the revision's input hash, as JSON, by the names
	// of their sources. For a rollback, these differ from the snapshots that its pods use.
	annotationInputSnapshots = "modelkeel.dev/input-snapshots"
	// annotationRollback has the server's status.rollback as JSON, if the revision is a rollback.
	annotationRollback = "modelkeel.dev/rollback"
)

// Revision is a stored revision with its manifests decoded. It is shared with the cache, so copy it before changing it.
type Revision struct {
	*v1alpha1.ModelServerRevision
	// Phases is nil once the revision is archived, to save memory.
	Phases []manifest.Phase
	// DecodeErr is why the manifests could not be decoded.
	DecodeErr error
	// ConfigMaps are the ConfigMaps that the revision's pods refer to, and Snapshots are the snapshots among them.
	ConfigMaps, Snapshots []string
	// Pins are the names of the pins that its pods need.
	Pins []string
	// Succeeded is true if the revision has ever been rolled out completely.
	Succeeded bool
	// Served is true if it has succeeded with at least one pod, and not merely at zero replicas.
	Served   bool
	Archived bool

	// final is true once the revision is archived and its status says so. After that, its conditions no longer change.
	final          bool
	templateHashes []string
	workloads      workload.List
}

// Decode decodes a stored revision.
func Decode(stored *v1alpha1.ModelServerRevision) *Revision {
	var r Revision
	r.Phases, r.DecodeErr = DecodePhases(stored)
	r.workloads = WorkloadsIn(r.Phases)
	r.ConfigMaps = configMapsOf(r.workloads)
	for _, w := range r.workloads {
		r.templateHashes = append(r.templateHashes, w.TemplateHash())
		r.Pins = manifest.Pins(w.Template) // All placements have the same.
	}
	return r.withState(stored)
}

func configMapsOf(workloads workload.List) (configMaps []string) {
	for _, w := range workloads {
		configMaps = append(configMaps, refdata.ConfigMaps(&w.Template.Spec)...)
	}
	return configMaps
}

// Updated gives the same result as [Decode], but reuses r's manifests if stored has the same spec.
// It returns r itself if stored is the same version. r may be nil.
func (r *Revision) Updated(stored *v1alpha1.ModelServerRevision) *Revision {
	switch {
	case r == nil || r.UID != stored.UID || r.Generation != stored.Generation:
		return Decode(stored)
	case r.ResourceVersion != stored.ResourceVersion:
		return r.withState(stored)
	}
	return r
}

// withState returns a copy of r that has everything but its manifests from stored.
func (r *Revision) withState(stored *v1alpha1.ModelServerRevision) *Revision {
	r = new(*r)
	r.ModelServerRevision = new(*stored) // A pointer into a list would keep the whole list in memory.
	r.Snapshots = strings.Fields(stored.Annotations[annotationSnapshots])
	r.Succeeded = meta.IsStatusConditionTrue(stored.Status.Conditions, v1alpha1.ConditionSucceeded)
	r.Served = r.Succeeded && meta.FindStatusCondition(stored.Status.Conditions, v1alpha1.ConditionSucceeded).Reason == v1alpha1.ReasonRolledOut
	r.Archived = stored.Spec.LifecycleState == v1alpha1.LifecycleArchived
	if r.Archived {
		available := meta.FindStatusCondition(stored.Status.Conditions, v1alpha1.ConditionAvailable)
		r.Phases, r.workloads = nil, nil
		r.final = available != nil && available.ObservedGeneration == stored.Generation
	}
	return r
}

// Workloads returns the revision's workloads. A nil or archived revision has none.
func (r *Revision) Workloads() workload.List {
	if r == nil {
		return nil
	}
	return r.workloads
}

// Service returns the revision's own Service, or nil.
func (r *Revision) Service() *corev1.Service {
	if r == nil {
		return nil
	}
	if services := manifest.All[*corev1.Service](r.Phases); len(services) > 0 {
		return services[0]
	}
	return nil
}

// InputSnapshots returns the snapshots that went into the input hash, by the names of their sources. A nil revision has none.
func (r *Revision) InputSnapshots() (snapshots map[string]string) {
	if r == nil || json.Unmarshal([]byte(r.Annotations[annotationInputSnapshots]), &snapshots) != nil {
		return nil
	}
	return snapshots
}

// HasReadyPod reports whether a pod with one of the revision's templates is ready.
func (r *Revision) HasReadyPod(pods []corev1.Pod) bool {
	return slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
		return podstate.Ready(&pod) && !podstate.IsWorker(&pod) && r.HasTemplateOf(&pod)
	})
}

// HasTemplateOf reports whether the pod was made from one of the revision's templates.
func (r *Revision) HasTemplateOf(pod *corev1.Pod) bool {
	return slices.Contains(r.templateHashes, podstate.TemplateHash(pod))
}
