package apply

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/pkg/controller/internal/kube"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
)

// alreadyApplied reports whether applying wanted would change nothing, for an object that this process has not applied yet.
// It spares the writes after a restart. It may answer false wrongly, as where a webhook has mutated the object.
func (a *Applier) alreadyApplied(ctx context.Context, wanted, cached manifest.Object) (bool, error) {
	if manifest.AppliedRevision(cached) != manifest.AppliedRevision(wanted) || !sameSelector(wanted, cached) {
		return false, nil
	}
	// The cache has no managed fields, and only the metadata of add-ons.
	live := &unstructured.Unstructured{}
	if err := a.uncached.Get(ctx, client.ObjectKeyFromObject(wanted), withKind(live, wanted)); err != nil {
		return false, kube.StaleIfGone(err)
	}
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(wanted)
	if err != nil {
		return false, err
	}
	delete(fields, "status")
	// The API server adds defaults, so live need only contain what is wanted. That test would miss
	// what someone has added to a field that an apply replaces whole, such as a Service's selector.
	return equality.Semantic.DeepDerivative(fields, live.Object) && !slices.ContainsFunc(live.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		ours := entry.Manager == kube.FieldOwner && (wasOverwritten(live) || !isLeftByAdoption(entry))
		return !ours && ownsContent(entry)
	}), nil
}

// sameSelector is false for Services that select different pods. A rollout narrows and widens a selector within one revision.
func sameSelector(wanted, cached manifest.Object) bool {
	service, isService := wanted.(*corev1.Service)
	live, exists := cached.(*corev1.Service)
	return !isService || exists && maps.Equal(service.Spec.Selector, live.Spec.Selector)
}

// ownsContent reports whether a manager owns any field outside the metadata and the status.
func ownsContent(entry metav1.ManagedFieldsEntry) bool {
	var fields map[string]json.RawMessage
	if entry.FieldsV1 == nil || json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) != nil {
		return true
	}
	delete(fields, "f:metadata")
	delete(fields, "f:status")
	return len(fields) > 0
}
