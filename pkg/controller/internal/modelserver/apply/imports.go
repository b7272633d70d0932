package apply

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/kube"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/refdata"
)

// Import makes the copy of a shared object in the server's namespace, or updates
// it, and adds the server to its owners. It reads both objects from the API server.
func (a *Applier) Import(ctx context.Context, server *v1alpha1.ModelServer, id refdata.ID) error {
	source, live := kube.NewReferenced(id.Kind), kube.NewReferenced(id.Kind)
	if err := a.uncached.Get(ctx, client.ObjectKey{Namespace: id.Namespace, Name: id.Name}, source); client.IgnoreNotFound(err) != nil {
		return err
	}
	if !kube.Describe(source).IsSharedWith(server.Namespace) {
		return kube.ErrStale
	}
	err := a.uncached.Get(ctx, client.ObjectKey{Namespace: server.Namespace, Name: id.Name}, live)
	if apierrors.IsNotFound(err) {
		live.SetNamespace(server.Namespace)
		live.SetName(id.Name)
		live.SetLabels(map[string]string{v1alpha1.LabelImportedFrom: id.Namespace})
		copyData(live, source, server)
		return kube.StaleIfExists(a.client.Create(ctx, live))
	}
	if err != nil {
		return err
	}
	if live.GetLabels()[v1alpha1.LabelImportedFrom] != id.Namespace {
		return CollisionError(id.Local().String() + " exists and is not a copy of " + id.String() + "; delete it, or drop the import")
	}
	if secret, ok := live.(*corev1.Secret); ok && secret.Type != refdata.TypeOfCopy(source.(*corev1.Secret)) {
		// A Secret's type is immutable, so the copy is deleted and then created again.
		if secret.DeletionTimestamp != nil {
			return fmt.Errorf("its type has changed, and the old copy cannot be deleted until the finalizers %q are removed from it", secret.Finalizers)
		}
		return cmp.Or(a.Delete(ctx, server, secret), kube.ErrStale)
	}
	before := live.DeepCopyObject()
	copyData(live, source, server)
	if equality.Semantic.DeepEqual(before, live) {
		return nil
	}
	return a.client.Update(ctx, live)
}

// copyData copies only the data. The source's annotations stay behind, so that the copy is not shared by accident.
func copyData(into, source client.Object, server *v1alpha1.ModelServer) {
	switch source := source.(type) {
	case *corev1.Secret:
		into.(*corev1.Secret).Data, into.(*corev1.Secret).Type = source.Data, refdata.TypeOfCopy(source)
	case *corev1.ConfigMap:
		into.(*corev1.ConfigMap).Data, into.(*corev1.ConfigMap).BinaryData = source.Data, source.BinaryData
	}
	if !slices.ContainsFunc(into.GetOwnerReferences(), func(o metav1.OwnerReference) bool { return o.UID == server.UID }) {
		owner := manifest.Owner(server)
		owner.Controller = nil // It has as many owners as servers import it.
		into.SetOwnerReferences(append(into.GetOwnerReferences(), owner))
	}
}

// ReleaseImport removes the server from a copy's owners, or deletes the copy if the server is its only owner.
func (a *Applier) ReleaseImport(ctx context.Context, server *v1alpha1.ModelServer, imported manifest.Object) error {
	released := imported.DeepCopyObject().(manifest.Object)
	released.SetOwnerReferences(slices.DeleteFunc(released.GetOwnerReferences(), func(o metav1.OwnerReference) bool {
		return manifest.IsServer(&o) && o.Name == server.Name
	}))
	if len(released.GetOwnerReferences()) == 0 {
		return a.Delete(ctx, server, imported)
	}
	return client.IgnoreNotFound(a.client.Patch(ctx, released, client.MergeFromWithOptions(imported, client.MergeFromWithOptimisticLock{})))
}
