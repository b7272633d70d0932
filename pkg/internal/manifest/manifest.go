// Package manifest converts between objects and the manifests that a revision stores.
package manifest

import (
	"encoding/json"
	"fmt"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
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

// Encode returns phases as a revision stores them.
func Encode(phases []Phase) ([]v1alpha1.Phase, error) {
	stored := make([]v1alpha1.Phase, len(phases))
	for i, phase := range phases {
		stored[i].Name = phase.Name
		for _, object := range phase.Objects {
			raw, err := json.Marshal(object)
			if err != nil {
				return nil, fmt.Errorf("encoding %s: %w", Describe(object), err)
			}
			stored[i].Objects = append(stored[i].Objects, runtime.RawExtension{Raw: raw})
		}
	}
	return stored, nil
}

// Decode returns a revision's phases. Whatever a manifest says, its object is in the revision's namespace.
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
	var kind metav1.TypeMeta
	if err := json.Unmarshal(raw, &kind); err != nil {
		return nil, err
	}
	var object Object
	switch kind {
	case DeploymentKind:
		object = &appsv1.Deployment{}
	case ServiceKind:
		object = &corev1.Service{}
	default:
		return nil, fmt.Errorf("it holds a %s of %s", kind.Kind, kind.APIVersion)
	}
	return object, json.Unmarshal(raw, object)
}

// The kinds of the phase deploy.
var (
	DeploymentKind = metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"}
	ServiceKind    = metav1.TypeMeta{APIVersion: "v1", Kind: "Service"}
)

// All returns the objects of one Go type.
func All[T Object](phases []Phase) []T {
	var found []T
	for _, phase := range phases {
		for _, object := range phase.Objects {
			if typed, ok := object.(T); ok {
				found = append(found, typed)
			}
		}
	}
	return found
}

// Describe names an object in a message.
func Describe(object Object) string {
	return fmt.Sprintf("%s %q", object.GetObjectKind().GroupVersionKind().Kind, object.GetName())
}

// ID tells an object from all others in its namespace.
func ID(object Object) string {
	return object.GetObjectKind().GroupVersionKind().GroupKind().String() + "/" + object.GetName()
}

// Mark returns the number of the revision that an object was last applied from, or 0.
func Mark(object metav1.Object) int64 {
	// The bound keeps a mark that was edited by hand from using up the revision numbers.
	number, err := strconv.ParseUint(object.GetAnnotations()[v1alpha1.AnnotationRevision], 10, 40)
	if err != nil {
		return 0
	}
	return int64(number)
}

// Belongs reports whether an object was made for the server. That includes one
// restored from a backup, whose owner reference is gone or names an earlier UID.
func Belongs(object metav1.Object, server *v1alpha1.ModelServer) bool {
	owner := metav1.GetControllerOfNoCopy(object)
	if owner == nil {
		return object.GetLabels()[v1alpha1.LabelServer] == server.Name && Mark(object) > 0
	}
	return owner.Name == server.Name && IsServer(owner)
}

// IsServer reports whether an owner is a ModelServer.
func IsServer(owner *metav1.OwnerReference) bool {
	return owner.Kind == v1alpha1.KindModelServer && owner.APIVersion == v1alpha1.GroupVersion.String()
}

// Owner returns the reference that everything made for the server carries. It
// does not block deletion: where owner references are policed, as on OpenShift,
// that is refused for up to 30 s after the CRD is installed.
func Owner(server *v1alpha1.ModelServer) metav1.OwnerReference {
	return metav1.OwnerReference{
		APIVersion: v1alpha1.GroupVersion.String(), Kind: v1alpha1.KindModelServer,
		Name: server.Name, UID: server.UID, Controller: new(true),
	}
}
