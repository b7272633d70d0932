package render

import (
	"encoding/json"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/names"
	"github.com/modelkeel/modelkeel/pkg/internal/server/workload"
)

// Canary derives a canary's objects from a revision's workloads and Service: a Deployment for each, without a count, and a Service.
func Canary(workloads workload.List, service *corev1.Service, revision int64) (objects manifest.Set) {
	for _, stable := range workloads {
		objects = append(objects, canaryDeployment(stable.Object.(*appsv1.Deployment), revision))
	}
	return append(objects, extraService(names.CanaryService(service.Name), objects[0], v1alpha1.RoleCanary, service.Spec.Ports...))
}

// canaryDeployment leaves the pods the hash of their template, which ties them to their revision.
func canaryDeployment(stable *appsv1.Deployment, revision int64) *appsv1.Deployment {
	d, role := stable.DeepCopy(), map[string]string{v1alpha1.LabelRole: v1alpha1.RoleCanary}
	d.Name = names.CanaryDeployment(d.Labels[v1alpha1.LabelServer], manifest.Placement(d), revision)
	d.Labels, d.Annotations = merged(d.Labels, role), nil
	d.Spec.Selector.MatchLabels, d.Spec.Template.Labels = merged(d.Spec.Selector.MatchLabels, role), merged(d.Spec.Template.Labels, role)
	delete(d.Spec.Template.Labels, v1alpha1.LabelServiceBackend)
	settings, _ := json.Marshal(agentapi.Settings{AwaitChecks: true}) // It cannot fail for this type.
	metav1.SetMetaDataAnnotation(&d.Spec.Template.ObjectMeta, v1alpha1.AnnotationProxySettings, string(settings))
	return d
}
