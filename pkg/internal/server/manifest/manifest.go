// Package manifest converts between objects and the manifests that a revision stores,
// and reads the labels and annotations that tie those objects to their server.
package manifest

import (
	"encoding/json"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// Object is a Kubernetes object.
type Object interface {
	metav1.Object
	runtime.Object
}

// Phase is a phase of a revision, with its objects decoded.
type Phase struct {
	Name    v1alpha1.PhaseName
	Objects []Object
}

// phaseOrder is the order in which phases are applied.
var phaseOrder = []v1alpha1.PhaseName{
	v1alpha1.PhasePolicies, v1alpha1.PhaseIdentity, v1alpha1.PhaseConfiguration, v1alpha1.PhaseDeploy, v1alpha1.PhasePublish,
}

// InPhases sorts objects into their phases, and leaves out the phases that are empty.
func InPhases(objects []Object) []Phase {
	var phases []Phase
	for _, name := range phaseOrder {
		phase := Phase{Name: name, Objects: slices.DeleteFunc(slices.Clone(objects), func(o Object) bool { return phaseOf(o) != name })}
		if len(phase.Objects) > 0 {
			phases = append(phases, phase)
		}
	}
	return phases
}

func phaseOf(object Object) v1alpha1.PhaseName {
	if name := v1alpha1.PhaseName(object.GetAnnotations()[v1alpha1.AnnotationPhase]); IsAddon(object) && slices.Contains(phaseOrder, name) {
		return name
	}
	return v1alpha1.PhaseDeploy
}

// IsAddon reports whether an object was rendered from an add-on.
func IsAddon(object metav1.Object) bool { return object.GetLabels()[v1alpha1.LabelAddon] != "" }

// Marshal returns each object as JSON.
func Marshal(objects []Object) ([]string, error) {
	var texts []string
	for _, object := range objects {
		data, err := json.Marshal(object)
		if err != nil {
			return nil, fmt.Errorf("encoding %s: %w", Describe(object), err)
		}
		texts = append(texts, string(data))
	}
	return texts, nil
}

// Encode returns phases as a revision stores them, and their size in bytes.
func Encode(phases []Phase) (stored []v1alpha1.Phase, size int, err error) {
	stored = make([]v1alpha1.Phase, len(phases))
	for i, phase := range phases {
		texts, err := Marshal(phase.Objects)
		if err != nil {
			return nil, 0, err
		}
		stored[i].Name = phase.Name
		for _, text := range texts {
			stored[i].Objects, size = append(stored[i].Objects, runtime.RawExtension{Raw: []byte(text)}), size+len(text)
		}
	}
	return stored, size, nil
}

// Decode returns a revision's phases. Every object is put in the revision's namespace, whatever its manifest says.
func Decode(revision *v1alpha1.ModelServerRevision) ([]Phase, error) {
	phases := make([]Phase, len(revision.Spec.Phases))
	for i, phase := range revision.Spec.Phases {
		phases[i].Name = phase.Name
		for _, stored := range phase.Objects {
			object, err := decode(stored.Raw)
			if err != nil {
				return nil, fmt.Errorf("ModelServerRevision %q is damaged: %w", revision.Name, err)
			}
			object.SetNamespace(revision.Namespace)
			phases[i].Objects = append(phases[i].Objects, object)
		}
	}
	return phases, nil
}

func decode(raw []byte) (Object, error) {
	var header metav1.PartialObjectMetadata
	if err := json.Unmarshal(raw, &header); err != nil {
		return nil, err
	}
	var object Object
	switch {
	case IsAddon(&header):
		object = &unstructured.Unstructured{} // An add-on may be of any kind.
	case header.TypeMeta == DeploymentKind:
		object = &appsv1.Deployment{}
	case header.TypeMeta == ServiceKind:
		object = &corev1.Service{}
	default:
		return nil, fmt.Errorf("it contains an unexpected %s of %s", header.Kind, header.APIVersion)
	}
	return object, json.Unmarshal(raw, object)
}

// The kinds that a server has without add-ons.
var (
	DeploymentKind = metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"}
	ServiceKind    = metav1.TypeMeta{APIVersion: "v1", Kind: "Service"}
)

// All returns the phases' objects of one Go type.
func All[T Object](phases []Phase) (found []T) {
	for _, phase := range phases {
		found = append(found, OfType[T](phase.Objects)...)
	}
	return found
}

// OfType returns the objects of one Go type.
func OfType[T Object](objects []Object) (found []T) {
	for _, object := range objects {
		if typed, ok := object.(T); ok {
			found = append(found, typed)
		}
	}
	return found
}

// Describe names an object in a message.
func Describe(object Object) string {
	return fmt.Sprintf("%s %q", object.GetObjectKind().GroupVersionKind().Kind, object.GetName())
}

// ID identifies an object within its namespace.
func ID(object Object) string {
	return object.GetObjectKind().GroupVersionKind().GroupKind().String() + "/" + object.GetName()
}

// IDs returns the [ID] of each object.
func IDs(phases []Phase) []string {
	var ids []string
	for _, object := range All[Object](phases) {
		ids = append(ids, ID(object))
	}
	return ids
}
