package manifest

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// NeedsPin reports whether a model is pinned at its first fetch.
func NeedsPin(model v1alpha1.Model) bool { return model.Source != nil && model.Digest == "" }

// Pins returns the names of the pins that a pod or a pod template needs.
func Pins(pod metav1.Object) []string {
	return strings.Fields(pod.GetAnnotations()[v1alpha1.AnnotationPins])
}
