package apply

import (
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	lwsv1 "sigs.k8s.io/lws/api/leaderworkerset/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/kube"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
)

// CollisionError says that an object is in the way, and what to do about it.
type CollisionError string

func (e CollisionError) Error() string { return string(e) }

func collision(live manifest.Object, format string, args ...any) error {
	return CollisionError(manifest.Describe(live) + " " + fmt.Sprintf(format, args...))
}

// CheckCollision returns a [CollisionError] if the live object belongs to someone else, or cannot be changed to what is wanted.
// live may be nil.
func (a *Applier) CheckCollision(ctx context.Context, server *v1alpha1.ModelServer, wanted, live manifest.Object) error {
	if live == nil {
		return nil
	}
	switch ours := manifest.BelongsTo(live, server); {
	case !ours && manifest.IsAddon(wanted):
		return collision(live, "exists and is not this server's, and an add-on adopts nothing; delete it, or go without the add-on %q",
			wanted.GetLabels()[v1alpha1.LabelAddon])
	case !ours && manifest.IsExtra(wanted):
		return collision(live, "exists and is not this server's, but the %s needs that name; delete it, or set another service.name", manifest.Role(wanted))
	case !ours:
		if err := a.mayAdopt(ctx, server, wanted, live); err != nil {
			return err
		}
	}
	switch wanted := wanted.(type) {
	case *appsv1.Deployment:
		if !equality.Semantic.DeepEqual(live.(*appsv1.Deployment).Spec.Selector, wanted.Spec.Selector) {
			return collision(live, "exists with another selector, which cannot be changed; delete it")
		}
	case *corev1.Service:
		// The API server would let an ordinary spec be applied to a headless Service, and leave it headless.
		if isHeadless(live.(*corev1.Service)) != isHeadless(wanted) {
			return collision(live, "exists, and a Service cannot change between Headless and another type; change service.name, or delete it")
		}
	}
	return nil
}

// ServiceLosses names what the clients of a live Service would lose if it were changed to what is wanted. It may be empty.
func ServiceLosses(wanted, live manifest.Object) string {
	before, wasService := live.(*corev1.Service)
	after, isService := wanted.(*corev1.Service)
	if !wasService || !isService {
		return ""
	}
	var lost []string
	if before.Spec.Type != after.Spec.Type && before.Spec.Type != corev1.ServiceTypeClusterIP {
		lost = append(lost, "the type "+string(before.Spec.Type))
	}
	for _, port := range before.Spec.Ports {
		if manifest.FindPort(after, port) == nil {
			lost = append(lost, fmt.Sprint("port ", port.Port))
		}
	}
	return strings.Join(lost, " and ")
}

func isHeadless(s *corev1.Service) bool { return s.Spec.ClusterIP == corev1.ClusterIPNone }

func (a *Applier) mayAdopt(ctx context.Context, server *v1alpha1.ModelServer, wanted, live manifest.Object) error {
	mode, owner := server.Spec.Rollout.CollisionProtection, metav1.GetControllerOfNoCopy(live)
	otherwise := "delete it"
	if _, ok := live.(*corev1.Service); ok {
		otherwise = "set another service.name"
	}
	if lost := ServiceLosses(wanted, live); lost != "" {
		otherwise += ". If it is taken over it loses " + lost + ", unless you give those under spec.service first"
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
	var otherServer v1alpha1.ModelServer
	if err := a.client.Get(ctx, client.ObjectKey{Namespace: server.Namespace, Name: owner.Name}, &otherServer); err != nil {
		return client.IgnoreNotFound(err)
	}
	if otherServer.Spec.Rollout.CollisionProtection == v1alpha1.CollisionNone {
		return collision(live, "belongs to ModelServer %q, which would take it straight back; %s", owner.Name, otherwise)
	}
	return nil
}

// adopt replaces the spec whole, since an apply would leave the earlier owner's
// ports and selector beside ours. Labels and annotations stay: a cloud's load
// balancer may depend on them. The object is ours only after the apply that
// follows, so a controller that stops in between starts over.
func (a *Applier) adopt(ctx context.Context, server *v1alpha1.ModelServer, wanted, live manifest.Object) error {
	if manifest.IsAddon(wanted) {
		return a.RestoreOwner(ctx, server, live) // Add-ons adopt nothing, so this is our own, restored from a backup.
	}
	live = live.DeepCopyObject().(manifest.Object)
	switch live := live.(type) {
	case *appsv1.Deployment:
		live.Spec, live.Annotations = wanted.(*appsv1.Deployment).Spec, othersAnnotations(live)
	case *lwsv1.LeaderWorkerSet:
		live.Spec, live.Annotations = wanted.(*lwsv1.LeaderWorkerSet).Spec, othersAnnotations(live)
	case *corev1.Service:
		// The API server carries over the cluster IP and node ports.
		old := live.Spec
		live.Spec = wanted.(*corev1.Service).Spec
		live.Spec.IPFamilyPolicy, live.Spec.IPFamilies = old.IPFamilyPolicy, old.IPFamilies
		if live.Spec.Type == old.Type {
			live.Spec.LoadBalancerClass, live.Spec.LoadBalancerIP = old.LoadBalancerClass, old.LoadBalancerIP
		}
	}
	live.SetOwnerReferences(otherOwners(live))
	// An empty list would mean "unchanged"; this entry replaces all earlier managers.
	live.SetManagedFields([]metav1.ManagedFieldsEntry{{
		Manager: kube.FieldOwner, Operation: metav1.ManagedFieldsOperationUpdate,
		APIVersion: wanted.GetObjectKind().GroupVersionKind().GroupVersion().String(),
		FieldsType: "FieldsV1", FieldsV1: metav1.NewFieldsV1(`{"f:metadata":{}}`),
	}})
	return a.client.Update(ctx, live)
}

// RestoreOwner makes the server the owner of an object that is its own but was restored from a backup.
func (a *Applier) RestoreOwner(ctx context.Context, server *v1alpha1.ModelServer, object manifest.Object) error {
	if metav1.IsControlledBy(object, server) {
		return nil
	}
	owned := object.DeepCopyObject().(manifest.Object)
	owned.SetOwnerReferences(append(otherOwners(object), manifest.Owner(server)))
	return a.client.Patch(ctx, owned, client.MergeFromWithOptions(object, client.MergeFromWithOptimisticLock{}))
}

// otherOwners returns an object's owners, except for its controller.
func otherOwners(object manifest.Object) []metav1.OwnerReference {
	return slices.DeleteFunc(slices.Clone(object.GetOwnerReferences()), func(owner metav1.OwnerReference) bool {
		return owner.Controller != nil && *owner.Controller
	})
}

// finishAdoption drops the managed fields that adopt or replaceContent has left. They count as
// another manager's, and would keep a field that a later revision leaves out.
func (a *Applier) finishAdoption(ctx context.Context, object manifest.Object) error {
	all := object.GetManagedFields()
	kept := slices.DeleteFunc(slices.Clone(all), isLeftByAdoption)
	if len(kept) == len(all) {
		return nil
	}
	patch := client.MergeFromWithOptions(object.DeepCopyObject().(manifest.Object), client.MergeFromWithOptimisticLock{})
	object.SetManagedFields(kept)
	return a.client.Patch(ctx, object, patch)
}

func isLeftByAdoption(entry metav1.ManagedFieldsEntry) bool {
	return entry.Manager == kube.FieldOwner && entry.Operation == metav1.ManagedFieldsOperationUpdate && entry.Subresource == ""
}
