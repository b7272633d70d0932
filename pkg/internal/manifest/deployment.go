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
