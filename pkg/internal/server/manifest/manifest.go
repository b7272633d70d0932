// Package manifest has sets and phases of a server's objects,
// and reads the labels and annotations that tie those objects to their server.
package manifest

import (
	"encoding/json"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
func Marshal(objects []Object) (texts []string) {
	for _, object := range objects {
		data, _ := json.Marshal(object) // An API type always encodes, and an add-on's object was decoded from JSON.
		texts = append(texts, string(data))
	}
	return texts
}

// ServiceKind is the kind of a Service.
var ServiceKind = metav1.TypeMeta{APIVersion: "v1", Kind: "Service"}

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
