package manifest

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// ProgressDeadline returns spec.progressDeadlineSeconds, which the API server fills in.
func ProgressDeadline(server *v1alpha1.ModelServer) time.Duration {
	return time.Duration(ptr.Deref(server.Spec.ProgressDeadlineSeconds, 0)) * time.Second
}

// Replicas returns the number of pods that the server asks for, over all of its placements. A suspended server asks for none.
func Replicas(server *v1alpha1.ModelServer) int32 {
	if server.Spec.Suspend {
		return 0
	}
	return ptr.Deref(server.Spec.Replicas, 1)
}

// WhyIdle returns the reason and the message of a condition, for a server that asks for no pods.
func WhyIdle(server *v1alpha1.ModelServer) (reason, message string) {
	if server.Spec.Suspend {
		return v1alpha1.ReasonSuspended, fmt.Sprintf("spec.suspend is true, so no replica runs; spec.replicas is %d", ptr.Deref(server.Spec.Replicas, 1))
	}
	return v1alpha1.ReasonScaledToZero, "no replica is wanted"
}

// Placement returns the name of the placement that a Deployment or a pod belongs to.
func Placement(object metav1.Object) string { return object.GetLabels()[v1alpha1.LabelPlacement] }

// Role returns the role of a pod with a proxy, or of an extra object (see [IsExtra]). It is empty for all others.
func Role(object metav1.Object) string { return object.GetLabels()[v1alpha1.LabelRole] }

// IsExtra reports whether an object or a pod belongs to a canary or to the activator. No revision stores such an object.
func IsExtra(object metav1.Object) bool {
	return Role(object) == v1alpha1.RoleCanary || Role(object) == v1alpha1.RoleActivator
}

// NeedsPin reports whether a model is pinned at its first fetch. A digest does not cover the names of an unsigned model's files.
func NeedsPin(model v1alpha1.Model) bool {
	return model.Source != nil && (model.Digest == "" || model.Unsigned)
}

// Pins returns the names of the pins that a pod or a pod template needs.
func Pins(pod metav1.Object) []string {
	return strings.Fields(pod.GetAnnotations()[v1alpha1.AnnotationPins])
}

// FindPort returns the Service's port with the same number and protocol, or nil.
func FindPort(service *corev1.Service, like corev1.ServicePort) *corev1.ServicePort {
	if i := slices.IndexFunc(service.Spec.Ports, func(p corev1.ServicePort) bool { return p.Port == like.Port && p.Protocol == like.Protocol }); i >= 0 {
		return &service.Spec.Ports[i]
	}
	return nil
}
