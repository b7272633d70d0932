package apply

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/observe"
	"github.com/modelkeel/modelkeel/pkg/internal/refdata"
)

// Import makes the copy of a shared object in the server's namespace, or brings
// it in step, and adds the server to its owners. It reads both past the cache.
func (a *Applier) Import(ctx context.Context, server *v1alpha1.ModelServer, id refdata.ID) error {
	source, live := observe.Whole(id.Kind), observe.Whole(id.Kind)
	if err := a.uncached.Get(ctx, client.ObjectKey{Namespace: id.Namespace, Name: id.Name}, source); client.IgnoreNotFound(err) != nil {
		return err
	}
	if !observe.Describe(source).Shares(server.Namespace) {
		return ErrStale
	}
	err := a.uncached.Get(ctx, client.ObjectKey{Namespace: server.Namespace, Name: id.Name}, live)
	if apierrors.IsNotFound(err) {
		live.SetNamespace(server.Namespace)
		live.SetName(id.Name)
		live.SetLabels(map[string]string{v1alpha1.LabelImportedFrom: id.Namespace})
		fill(live, source, server)
		return StaleIfExists(a.client.Create(ctx, live))
	}
	if err != nil {
		return err
	}
	if live.GetLabels()[v1alpha1.LabelImportedFrom] != id.Namespace {
		return CollisionError(id.Local().String() + " exists and is not a copy of " + id.String() + "; delete it, or drop the import")
	}
	if secret, ok := live.(*corev1.Secret); ok && secret.Type != typeOfCopy(source.(*corev1.Secret)) {
		return cmp.Or(a.client.Delete(ctx, live, client.Preconditions{UID: &secret.UID}), ErrStale) // A type is immutable.
	}
	before := live.DeepCopyObject()
	if fill(live, source, server); equality.Semantic.DeepEqual(before, live) {
		return nil
	}
	return a.client.Update(ctx, live)
}

// fill copies only the data. The source's annotations stay behind, so a copy cannot be shared on by accident.
func fill(into, source client.Object, server *v1alpha1.ModelServer) {
	switch source := source.(type) {
	case *corev1.Secret:
		into.(*corev1.Secret).Data, into.(*corev1.Secret).Type = source.Data, typeOfCopy(source)
	case *corev1.ConfigMap:
		into.(*corev1.ConfigMap).Data, into.(*corev1.ConfigMap).BinaryData = source.Data, source.BinaryData
	}
	if !slices.ContainsFunc(into.GetOwnerReferences(), func(o metav1.OwnerReference) bool { return o.UID == server.UID }) {
		owner := manifest.Owner(server)
		owner.Controller = nil // It has as many owners as servers import it.
		into.SetOwnerReferences(append(into.GetOwnerReferences(), owner))
	}
}

// typeOfCopy keeps Kubernetes from taking a copied token for one of this namespace's own.
func typeOfCopy(source *corev1.Secret) corev1.SecretType {
	if source.Type == corev1.SecretTypeServiceAccountToken {
		return corev1.SecretTypeOpaque
	}
	return source.Type
}

// Release takes the server off a copy's owners, and deletes the copy if it was the last.
func (a *Applier) Release(ctx context.Context, server *v1alpha1.ModelServer, imported manifest.Object) error {
	before := imported.DeepCopyObject().(manifest.Object)
	imported.SetOwnerReferences(slices.DeleteFunc(imported.GetOwnerReferences(), func(o metav1.OwnerReference) bool {
		return manifest.IsServer(&o) && o.Name == server.Name
	}))
	if len(imported.GetOwnerReferences()) == 0 {
		return a.Delete(ctx, server, imported)
	}
	return client.IgnoreNotFound(a.client.Patch(ctx, imported, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})))
}
