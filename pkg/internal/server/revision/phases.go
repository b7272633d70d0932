package revision

import (
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/workload"
)

// EncodePhases returns phases as a revision stores them.
func EncodePhases(phases []manifest.Phase) []v1alpha1.Phase {
	stored := make([]v1alpha1.Phase, len(phases))
	for i, phase := range phases {
		stored[i].Name = phase.Name
		for _, text := range manifest.Marshal(phase.Objects) {
			stored[i].Objects = append(stored[i].Objects, runtime.RawExtension{Raw: []byte(text)})
		}
	}
	return stored
}

// DecodePhases returns a revision's phases. Every object is put in the revision's namespace, whatever its manifest says.
func DecodePhases(revision *v1alpha1.ModelServerRevision) ([]manifest.Phase, error) {
	phases := make([]manifest.Phase, len(revision.Spec.Phases))
	for i, phase := range revision.Spec.Phases {
		phases[i].Name = phase.Name
		for _, stored := range phase.Objects {
			object, err := decodeObject(stored.Raw)
			if err != nil {
				return nil, fmt.Errorf("ModelServerRevision %q is damaged: %w", revision.Name, err)
			}
			object.SetNamespace(revision.Namespace)
			phases[i].Objects = append(phases[i].Objects, object)
		}
	}
	return phases, nil
}

func decodeObject(raw []byte) (manifest.Object, error) {
	var header metav1.PartialObjectMetadata
	if err := json.Unmarshal(raw, &header); err != nil {
		return nil, err
	}
	var object manifest.Object
	switch {
	case manifest.IsAddon(&header):
		object = &unstructured.Unstructured{} // An add-on may be of any kind.
	case header.TypeMeta == workload.DeploymentKind:
		object = workload.Empty()
	case header.TypeMeta == workload.GroupSetKind:
		object = workload.EmptyGroupSet()
	case header.TypeMeta == manifest.ServiceKind:
		object = &corev1.Service{}
	default:
		return nil, fmt.Errorf("it contains an unexpected %s of %s", header.Kind, header.APIVersion)
	}
	return object, json.Unmarshal(raw, object)
}

// WorkloadsIn returns the workloads of all phases.
func WorkloadsIn(phases []manifest.Phase) workload.List {
	return workload.In(manifest.All[manifest.Object](phases))
}

// Server decodes the spec that the revision was made from. It returns nil if there is none, or a damaged one: a revision works without it.
func (r *Revision) Server() (spec *v1alpha1.ModelServerSpec) {
	if r == nil || r.Spec.Server == nil || json.Unmarshal(r.Spec.Server.Raw, &spec) != nil {
		return nil
	}
	return spec
}

// storeServer gives a revision the spec that it was made from, and reports whether that fits beside its manifests. spec may be nil.
func storeServer(stored *v1alpha1.ModelServerRevision, spec *v1alpha1.ModelServerSpec) bool {
	if spec == nil {
		return false
	}
	raw, _ := json.Marshal(content(*spec)) // It was decoded from JSON.
	if len(raw)+Size(stored) > MaxBytes {
		return false
	}
	stored.Spec.Server = &runtime.RawExtension{Raw: raw}
	return true
}

// MaxBytes is the most that a revision's [Size] may be. It leaves room under etcd's usual limit of 1.5 MiB.
const MaxBytes = 1 << 20

// Size returns the size of a revision's manifests in bytes.
func Size(stored *v1alpha1.ModelServerRevision) (size int) {
	for _, phase := range stored.Spec.Phases {
		for _, object := range phase.Objects {
			size += len(object.Raw)
		}
	}
	return size
}
