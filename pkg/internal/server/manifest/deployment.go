package manifest

import (
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// Replicas returns the number of pods that the server asks for, over all of its Deployments.
func Replicas(server *v1alpha1.ModelServer) int32 { return ptr.Deref(server.Spec.Replicas, 1) }

// Placement returns the name of the placement that a Deployment or a pod belongs to.
func Placement(object metav1.Object) string { return object.GetLabels()[v1alpha1.LabelPlacement] }

// Role returns the role of a pod with a proxy, or of an auxiliary object. It is empty for all others.
func Role(object metav1.Object) string { return object.GetLabels()[v1alpha1.LabelRole] }

// IsAuxiliary reports whether an object or a pod belongs to a canary or to the activator. No revision stores such an object.
func IsAuxiliary(object metav1.Object) bool {
	return Role(object) == v1alpha1.RoleCanary || Role(object) == v1alpha1.RoleActivator
}

// NotActivator ends the selector in the status of a server with an activator.
// The client of the scale subresource, which kubectl and the HPA use, refuses the operator "!=".
const NotActivator = v1alpha1.LabelRole + " notin (" + v1alpha1.RoleActivator + ")"

// HasActivator reports whether Deployments were rendered for a server with an activator.
func HasActivator(deployments []*appsv1.Deployment) bool {
	return len(deployments) > 0 && deployments[0].Annotations[v1alpha1.AnnotationActivator] != ""
}

// TemplateHash identifies the pod template that a Deployment was rendered with.
func TemplateHash(d *appsv1.Deployment) string {
	return d.Spec.Template.Annotations[v1alpha1.AnnotationTemplateHash]
}

// Weights returns the weights that Deployments were rendered with, by placement.
func Weights(deployments []*appsv1.Deployment) map[string]int64 {
	weights := map[string]int64{}
	for _, d := range deployments {
		weight, _ := strconv.ParseInt(d.Annotations[v1alpha1.AnnotationWeight], 10, 32) // The default, 1, is not written.
		weights[Placement(d)] = max(weight, 1)
	}
	return weights
}

// CanaryStep returns the step that a canary is in. If that has been removed, the last step stands in for it.
// The number in the status never goes down, or the promotion of an earlier step would act again.
func CanaryStep(server *v1alpha1.ModelServer, status *v1alpha1.CanaryStatus) v1alpha1.CanaryStep {
	steps := server.Spec.Rollout.Canary.Steps
	return steps[min(int(status.Step), len(steps))-1]
}
