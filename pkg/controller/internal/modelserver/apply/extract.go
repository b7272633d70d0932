package apply

import (
	"context"
	"encoding/json"
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	appsapply "k8s.io/client-go/applyconfigurations/apps/v1"
	coreapply "k8s.io/client-go/applyconfigurations/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	lwsv1 "sigs.k8s.io/lws/api/leaderworkerset/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/kube"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/workload"
)

// ExtractManifest reads back the manifest that a live object was applied from.
func (a *Applier) ExtractManifest(ctx context.Context, known manifest.Object) (manifest.Object, error) {
	// The cache has no managed fields.
	live := withKind(&unstructured.Unstructured{}, known)
	if !manifest.IsAddon(known) {
		live = emptyLike(known)
	}
	if err := a.uncached.Get(ctx, client.ObjectKeyFromObject(known), live); err != nil {
		return nil, err
	}
	if d, ok := live.(*appsv1.Deployment); ok && wasOverwritten(d) {
		return withoutOwnership(extractOverwritten(d)), nil
	}
	if set, ok := live.(*lwsv1.LeaderWorkerSet); ok { // Nothing knows its schema, and all of its spec is ours.
		maps.DeleteFunc(set.Annotations, func(key, _ string) bool { return !isOurs(key) })
		set.Spec.Replicas = nil
		identity := metav1.ObjectMeta{Name: set.Name, Namespace: set.Namespace, Labels: set.Labels, Annotations: set.Annotations}
		return withoutOwnership(&lwsv1.LeaderWorkerSet{TypeMeta: workload.GroupSetKind, ObjectMeta: identity, Spec: set.Spec}), nil
	}
	extracted := emptyLike(known)
	var ours runtime.ApplyConfiguration
	var err error
	switch live := live.(type) {
	case *appsv1.Deployment:
		ours, err = appsapply.ExtractDeployment(live, kube.FieldOwner)
	case *corev1.Service:
		ours, err = coreapply.ExtractService(live, kube.FieldOwner)
	case *unstructured.Unstructured:
		// Without a schema its fields cannot be told apart, so all are kept.
		delete(live.Object, "status")
		delete(live.Object, "metadata")
		live.SetName(known.GetName())
		live.SetLabels(known.GetLabels())
		live.SetAnnotations(known.GetAnnotations())
		ours, extracted = client.ApplyConfigurationFromUnstructured(live), &unstructured.Unstructured{}
	}
	if err != nil {
		return nil, err
	}
	data, err := json.Marshal(ours)
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(data, extracted); err != nil {
		return nil, err
	}
	return withoutOwnership(extracted), nil
}

// withoutOwnership removes what is added when an object is applied.
func withoutOwnership(extracted manifest.Object) manifest.Object {
	annotations := extracted.GetAnnotations()
	delete(annotations, v1alpha1.AnnotationRevision)
	extracted.SetAnnotations(annotations)
	extracted.SetOwnerReferences(nil)
	workload.Unscale(extracted)
	return extracted
}
