// Package kube has what the reconcilers share: stale reads, referenced objects, indexes and Events.
package kube

import (
	"strings"
	"sync"

	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
)

// FieldOwner is the field manager of all that the controller writes.
const FieldOwner = "modelkeel"

// ServerIndex is the name of the cache's index on the server label.
const ServerIndex = "server"

// IndexByServer computes [ServerIndex]: the value of the server label or, for an imported copy, the names of its owners.
func IndexByServer(object client.Object) (servers []string) {
	if server, ok := object.GetLabels()[v1alpha1.LabelServer]; ok {
		return []string{server}
	}
	for _, owner := range object.GetOwnerReferences() {
		if manifest.IsServer(&owner) && object.GetLabels()[v1alpha1.LabelImportedFrom] != "" {
			servers = append(servers, owner.Name)
		}
	}
	return servers
}

// ServerScaledToZeroBy returns the name of the Autoscaler's target if that is a ModelServer and minReplicas is 0. Otherwise it is empty.
func ServerScaledToZeroBy(a *v1alpha1.Autoscaler) string {
	ref := a.Spec.ScaleTargetRef
	if ref.Kind != v1alpha1.KindModelServer || !strings.HasPrefix(ref.APIVersion, v1alpha1.GroupVersion.Group+"/") || ptr.Deref(a.Spec.MinReplicas, 1) > 0 {
		return ""
	}
	return ref.Name
}

// PerObject is a map that concurrent reconciles may use. The zero value is empty.
type PerObject[T any] struct{ values sync.Map }

// Get returns an object's value, or the zero value.
func (p *PerObject[T]) Get(key client.ObjectKey) T {
	stored, _ := p.values.Load(key)
	value, _ := stored.(T)
	return value
}

// Set stores an object's value.
func (p *PerObject[T]) Set(key client.ObjectKey, value T) { p.values.Store(key, value) }

// Delete drops an object's value.
func (p *PerObject[T]) Delete(key client.ObjectKey) { p.values.Delete(key) }
