package apply

import (
	"context"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/kube"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/workload"
)

// annotationOverwritten is set on a Deployment that was written with an update. A later apply would not remove its fields.
const annotationOverwritten = "modelkeel.dev/overwritten"

func wasOverwritten(object manifest.Object) bool {
	return object.GetAnnotations()[annotationOverwritten] != ""
}

// repeatsAKey reports whether a pod has a variable, port, host alias or pull Secret twice.
// That is valid, and its order has a meaning, but server-side apply cannot express it.
func repeatsAKey(pod *corev1.PodSpec) bool {
	return repeats(pod.HostAliases, func(alias corev1.HostAlias) string { return alias.IP }) ||
		repeats(pod.ImagePullSecrets, func(secret corev1.LocalObjectReference) string { return secret.Name }) ||
		slices.ContainsFunc(slices.Concat(pod.InitContainers, pod.Containers), func(c corev1.Container) bool {
			return repeats(c.Env, func(env corev1.EnvVar) string { return env.Name }) ||
				repeats(c.Ports, func(p corev1.ContainerPort) corev1.ContainerPort {
					return corev1.ContainerPort{ContainerPort: p.ContainerPort, Protocol: p.Protocol}
				})
		})
}

func repeats[T any, K comparable](list []T, key func(T) K) bool {
	keys := sets.New[K]()
	for _, item := range list {
		keys.Insert(key(item))
	}
	return keys.Len() < len(list)
}

// overwrite writes the whole spec in place of an apply. The labels, annotations and owners that others have added stay.
func (a *Applier) overwrite(ctx context.Context, wanted *appsv1.Deployment, live manifest.Object) (manifest.Object, error) {
	result := wanted.DeepCopy()
	metav1.SetMetaDataAnnotation(&result.ObjectMeta, annotationOverwritten, "true")
	if live == nil {
		return result, kube.StaleIfExists(a.client.Create(ctx, result))
	}
	result.ResourceVersion, result.Finalizers = live.GetResourceVersion(), live.GetFinalizers()
	result.Labels = labels.Merge(live.GetLabels(), result.Labels)
	result.Annotations = labels.Merge(othersAnnotations(live), result.Annotations)
	result.OwnerReferences = append(result.OwnerReferences, otherOwners(live)...)
	return result, a.client.Update(ctx, result)
}

// othersAnnotations drops our annotations, except for the revision's number, which shows that the object is ours.
func othersAnnotations(object manifest.Object) map[string]string {
	others := maps.Clone(object.GetAnnotations())
	maps.DeleteFunc(others, func(key, _ string) bool { return isOurs(key) && key != v1alpha1.AnnotationRevision })
	return others
}

func isOurs(key string) bool { return strings.HasPrefix(key, "modelkeel.dev/") }

// extractOverwritten needs no record of who owns which field, since all of the spec is ours.
func extractOverwritten(live *appsv1.Deployment) *appsv1.Deployment {
	maps.DeleteFunc(live.Annotations, func(key, _ string) bool { return !isOurs(key) || key == annotationOverwritten })
	return &appsv1.Deployment{
		TypeMeta:   workload.DeploymentKind,
		ObjectMeta: metav1.ObjectMeta{Name: live.Name, Namespace: live.Namespace, Labels: live.Spec.Selector.MatchLabels, Annotations: live.Annotations},
		Spec:       live.Spec,
	}
}
