package apply

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/manifest"
)

// CollisionError says that an object is in the way, and what to do about it.
type CollisionError string

func (e CollisionError) Error() string { return string(e) }

func collision(live manifest.Object, format string, args ...any) error {
	return CollisionError(manifest.Describe(live) + " " + fmt.Sprintf(format, args...))
}

// Claim returns nil if the live object, which may be nil, may be made as
// wanted, and a [CollisionError] if it is someone else's or cannot become that.
func (a *Applier) Claim(ctx context.Context, server *v1alpha1.ModelServer, wanted, live manifest.Object) error {
	if live == nil {
		return nil
	}
	if !manifest.Belongs(live, server) {
		if err := a.mayTake(ctx, server, live); err != nil {
			return err
		}
	}
	switch live := live.(type) {
	case *appsv1.Deployment:
		if !equality.Semantic.DeepEqual(live.Spec.Selector, wanted.(*appsv1.Deployment).Spec.Selector) {
			return collision(live, "exists with another selector, which cannot be changed; delete it")
		}
	case *corev1.Service:
		// The API server would let an ordinary spec be applied to a headless Service, and leave it headless.
		if isHeadless(live) != isHeadless(wanted.(*corev1.Service)) {
			return collision(live, "exists, and a Service cannot change between Headless and another type; change service.name, or delete it")
		}
	}
	return nil
}

func isHeadless(s *corev1.Service) bool { return s.Spec.ClusterIP == corev1.ClusterIPNone }

func (a *Applier) mayTake(ctx context.Context, server *v1alpha1.ModelServer, live manifest.Object) error {
	mode, owner := server.Spec.Rollout.CollisionProtection, metav1.GetControllerOfNoCopy(live)
	otherwise := "delete it"
	if _, ok := live.(*corev1.Service); ok {
		otherwise = "set another service.name"
	}
	switch {
	case owner == nil && (mode == v1alpha1.CollisionIfNoController || mode == v1alpha1.CollisionNone):
		return nil
	case owner == nil:
		return collision(live, "exists and is not this server's; to take it over, set rollout.collisionProtection to IfNoController, or else %s", otherwise)
	case mode != v1alpha1.CollisionNone:
		return collision(live, "exists and is controlled by %s %q; %s, or take it away with rollout.collisionProtection: None",
			owner.Kind, owner.Name, otherwise)
	case !manifest.IsServer(owner):
		return nil
	}
	var rival v1alpha1.ModelServer
	if err := a.client.Get(ctx, client.ObjectKey{Namespace: server.Namespace, Name: owner.Name}, &rival); err != nil {
		return client.IgnoreNotFound(err)
	}
	if rival.Spec.Rollout.CollisionProtection == v1alpha1.CollisionNone {
		return collision(live, "belongs to ModelServer %q, which would take it straight back; %s", owner.Name, otherwise)
	}
	return nil
}

// adopt replaces the spec whole, since an apply would leave the earlier owner's
// ports and selector beside ours. Labels and annotations stay: a cloud's load
// balancer may depend on them. The object is ours only after the apply that
// follows, so a controller that stops in between starts over.
func (a *Applier) adopt(ctx context.Context, wanted, live manifest.Object) error {
	switch live := live.(type) {
	case *appsv1.Deployment:
		live.Spec = wanted.(*appsv1.Deployment).Spec
	case *corev1.Service:
		// The API server carries over the cluster IP and node ports.
		old := live.Spec
		live.Spec = wanted.(*corev1.Service).Spec
		live.Spec.IPFamilyPolicy, live.Spec.IPFamilies = old.IPFamilyPolicy, old.IPFamilies
		if live.Spec.Type == old.Type {
			live.Spec.LoadBalancerClass, live.Spec.LoadBalancerIP = old.LoadBalancerClass, old.LoadBalancerIP
		}
	}
	live.SetOwnerReferences(slices.DeleteFunc(live.GetOwnerReferences(), func(owner metav1.OwnerReference) bool {
		return owner.Controller != nil && *owner.Controller
	}))
	// An empty list would mean "unchanged"; this entry replaces all earlier claims to fields.
	live.SetManagedFields([]metav1.ManagedFieldsEntry{{
		Manager: FieldOwner, Operation: metav1.ManagedFieldsOperationUpdate,
		APIVersion: wanted.GetObjectKind().GroupVersionKind().GroupVersion().String(),
		FieldsType: "FieldsV1", FieldsV1: metav1.NewFieldsV1(`{"f:metadata":{}}`),
	}})
	return a.client.Update(ctx, live)
}

// finishAdoption drops the claims that adopt's update made. They count as
// another manager's, and would keep a field that a later revision leaves out.
func (a *Applier) finishAdoption(ctx context.Context, object manifest.Object) error {
	all := object.GetManagedFields()
	kept := slices.DeleteFunc(slices.Clone(all), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == FieldOwner && entry.Operation == metav1.ManagedFieldsOperationUpdate && entry.Subresource == ""
	})
	if len(kept) == len(all) {
		return nil
	}
	object.SetManagedFields(kept)
	return a.client.Update(ctx, object)
}
