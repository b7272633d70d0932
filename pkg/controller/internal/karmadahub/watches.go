package karmadahub

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/kube"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/kube/fairqueue"
	"github.com/modelkeel/modelkeel/pkg/internal/karmada"
	"github.com/modelkeel/modelkeel/pkg/internal/server/refdata"
)

// Options are the controller's flags that concern the hub.
type Options struct {
	// Namespaces are those whose ConfigMaps, Secrets and ServiceAccounts the controller may read.
	Namespaces []string
}

// Setup adds the reconciler and its watches to a manager that is connected to the hub.
func Setup(mgr manager.Manager, opts Options) error {
	servers := mgr.GetClient()
	watches := fairqueue.New().Build(mgr).Named("hub").For(&v1alpha1.ModelServer{}).
		Watches(&karmada.ResourceBinding{}, handler.EnqueueRequestsFromMapFunc(boundServer)).
		Watches(&karmada.Cluster{}, handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, _ client.Object) []reconcile.Request {
			return requestsFor(ctx, servers, "", func(*v1alpha1.ModelServer) bool { return true })
		}), builder.WithPredicates(predicate.Funcs{UpdateFunc: readinessChanged}))

	for _, kind := range opts.referencedKinds() {
		watches = watches.Watches(kube.Metadata(kind), handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, referenced client.Object) []reconcile.Request {
			id := refdata.ID{Kind: kind, Name: referenced.GetName()}
			return requestsFor(ctx, servers, referenced.GetNamespace(), func(server *v1alpha1.ModelServer) bool {
				return slices.ContainsFunc(refdata.FromHub(server), func(ref refdata.Ref) bool { return ref.ID == id })
			})
		}))
	}
	return watches.Complete(&reconciler{
		Options:    opts,
		client:     mgr.GetClient(),
		references: kube.NewReferenceReader(mgr.GetCache(), mgr.GetAPIReader(), mgr.GetRESTMapper()),
		events:     kube.NewRecorder(mgr, "RollUp"),
		clock:      clock.RealClock{},
	})
}

// referencedKinds are the kinds that are watched in those namespaces.
func (o Options) referencedKinds() []refdata.Kind {
	if len(o.Namespaces) == 0 {
		return nil // To the cache, an empty list of namespaces means all of them.
	}
	return refdata.PropagatedKinds
}

// CacheByObject limits the cache to what the controller may read. slim reduces the metadata of a referenced object.
func (o Options) CacheByObject(slim func(any) (any, error)) map[client.Object]cache.ByObject {
	byObject := map[client.Object]cache.ByObject{&karmada.ResourceBinding{}: {Transform: slimBinding}}
	for _, kind := range o.referencedKinds() {
		namespaces := map[string]cache.Config{}
		for _, name := range o.Namespaces {
			namespaces[name] = cache.Config{}
		}
		byObject[kube.Metadata(kind)] = cache.ByObject{Namespaces: namespaces, Transform: slim}
	}
	return byObject
}

// slimBinding keeps only the name of another kind's binding. No label tells the kinds apart, so the watch has them all.
func slimBinding(object any) (any, error) {
	if b, ok := object.(*karmada.ResourceBinding); ok {
		b.ManagedFields, b.Annotations, b.Labels = nil, nil, nil
		if _, ours := karmada.ServerName(b.Name); !ours {
			b.OwnerReferences, b.Spec, b.Status = nil, karmada.BindingSpec{}, karmada.BindingStatus{}
		}
	}
	return object, nil
}

func boundServer(_ context.Context, binding client.Object) []reconcile.Request {
	name, ours := karmada.ServerName(binding.GetName())
	if !ours {
		return nil
	}
	return []reconcile.Request{{NamespacedName: client.ObjectKey{Namespace: binding.GetNamespace(), Name: name}}}
}

// readinessChanged leaves out the updates that Karmada makes whenever a cluster's free resources change.
func readinessChanged(e event.UpdateEvent) bool {
	ready := func(cluster client.Object) string {
		return meta.FindStatusCondition(cluster.(*karmada.Cluster).Status.Conditions, karmada.ConditionReady).String()
	}
	return ready(e.ObjectOld) != ready(e.ObjectNew)
}

// requestsFor returns a request for each matching server of a namespace, or of all namespaces.
func requestsFor(ctx context.Context, servers client.Reader, namespace string, matches func(*v1alpha1.ModelServer) bool) (requests []reconcile.Request) {
	var list v1alpha1.ModelServerList
	if err := servers.List(ctx, &list, client.InNamespace(namespace), client.UnsafeDisableDeepCopy); err != nil {
		log.FromContext(ctx).Error(err, "finding the servers that a change affects")
	}
	for i := range list.Items {
		if matches(&list.Items[i]) {
			requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(&list.Items[i])})
		}
	}
	return requests
}
