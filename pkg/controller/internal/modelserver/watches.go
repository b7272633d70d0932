package modelserver

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/kube"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/kube/fairqueue"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/agentpoll"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/apply"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/addon"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/observe"
	"github.com/modelkeel/modelkeel/pkg/internal/server/refdata"
	"github.com/modelkeel/modelkeel/pkg/internal/server/workload"
)

// Options are the controller's flags that concern ModelServers.
type Options struct {
	// Namespace is the controller's own.
	Namespace        string
	AgentImage       string
	RolloutOnUpgrade bool
	Limits           refdata.Limits
	Catalog          addon.Catalog
	// Signers names the chart's ConfigMap of named signers.
	Signers string
	// LastLed is when a controller last renewed the lease, as of this one's start. It is zero if that is not known.
	LastLed time.Time
}

// Setup adds the reconciler, its watches and its metrics to the manager.
func Setup(ctx context.Context, mgr manager.Manager, opts Options) error {
	queue := fairqueue.New()
	watches := queue.Build(mgr).For(&v1alpha1.ModelServer{}).
		Watches(&v1alpha1.ModelServer{}, fairqueue.EditsFirst(func(s *v1alpha1.ModelServer) int64 { return s.Status.ObservedGeneration }))

	// By label and not by owner: pods are owned by a ReplicaSet, and restored objects have no owner.
	for _, kind := range []client.Object{
		&v1alpha1.ModelServerRevision{}, workload.Empty(), &corev1.Service{}, &corev1.Pod{},
		kube.Metadata(refdata.ConfigMap), kube.Metadata(refdata.Secret),
	} {
		if err := mgr.GetFieldIndexer().IndexField(ctx, kind, kube.ServerIndex, kube.IndexByServer); err != nil {
			return fmt.Errorf("watching %T: %w", kind, err)
		}
		watches = watches.Watches(kind, handler.EnqueueRequestsFromMapFunc(labelledServer))
	}
	if err := mgr.GetFieldIndexer().IndexField(ctx, &v1alpha1.ModelServer{}, dependencyIndex, indexByDependency); err != nil {
		return fmt.Errorf("watching ModelServers: %w", err)
	}
	if err := mgr.GetFieldIndexer().IndexField(ctx, &v1alpha1.Autoscaler{}, wakerIndex, indexByWakeableServer); err != nil {
		return fmt.Errorf("watching Autoscalers: %w", err)
	}
	watches = watches.Watches(&v1alpha1.Autoscaler{}, handler.EnqueueRequestsFromMapFunc(wakeableServer))
	for _, kind := range kube.WatchedKinds {
		watches = watches.Watches(kube.Metadata(kind), enqueueDependents(mgr.GetClient(), func(object client.Object) string {
			return refdata.ID{Kind: kind, Namespace: object.GetNamespace(), Name: object.GetName()}.String()
		}))
	}
	watches = watches.Watches(kube.Metadata("ResourceQuota"), enqueueDependents(mgr.GetClient(), func(quota client.Object) string {
		return waitsForQuota(quota.GetNamespace())
	}))

	watches = watches.Watches(observe.PolicyMetadata(), enqueueDependents(mgr.GetClient(), func(policy client.Object) string {
		return inNamespace(policy.GetNamespace())
	}))
	// Every server is reconciled, since old pods may use a signer that the spec no longer names.
	watches = watches.Watches(kube.Metadata(refdata.ConfigMap), enqueueDependents(mgr.GetClient(), func(client.Object) string { return everyServer }),
		builder.WithPredicates(predicate.NewPredicateFuncs(func(o client.Object) bool {
			return o.GetNamespace() == opts.Namespace && o.GetName() == opts.Signers
		})))

	core, err := typedcorev1.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	podEvents := observe.NewEvents(core, mgr.GetCache(), queue.Enqueue)
	if err := mgr.Add(podEvents); err != nil {
		return err
	}

	if err := mgr.Add(serverMetrics{mgr.GetCache()}); err != nil {
		return err
	}

	r := &reconciler{
		Options:   opts,
		client:    mgr.GetClient(),
		uncached:  mgr.GetAPIReader(),
		observer:  observe.New(mgr.GetCache(), mgr.GetAPIReader()),
		sources:   kube.NewReferenceReader(mgr.GetCache(), mgr.GetAPIReader(), mgr.GetRESTMapper()),
		applier:   apply.New(mgr.GetClient(), mgr.GetAPIReader()),
		podEvents: podEvents,
		agents:    agentpoll.NewAgents(ctx, queue.Enqueue).Reports,
		addons:    &addonWatches{byKind: map[schema.GroupVersionKind]*lazyWatch{}},
		events:    kube.NewRecorder(mgr, "Reconcile"),
		clock:     clock.RealClock{},
		downtime:  downtimeBeforeFirstCall(clock.RealClock{}, opts.LastLed),
	}
	watches = watches.Watches(&v1alpha1.ModelServer{}, handler.Funcs{DeleteFunc: r.retireModelsOfDeleted})
	built, err := watches.Build(r)
	if err != nil {
		return err
	}
	r.groups = &lazyWatch{cache: mgr.GetCache(), controller: built, kind: workload.EmptyGroupSet()}
	for _, definition := range opts.Catalog {
		kind := &metav1.PartialObjectMetadata{}
		kind.SetGroupVersionKind(definition.GroupVersionKind())
		r.addons.byKind[definition.GroupVersionKind()] = &lazyWatch{cache: mgr.GetCache(), controller: built, kind: kind}
	}
	return nil
}

func labelledServer(_ context.Context, object client.Object) (requests []reconcile.Request) {
	for _, name := range kube.IndexByServer(object) {
		requests = append(requests, reconcile.Request{NamespacedName: types.NamespacedName{Namespace: object.GetNamespace(), Name: name}})
	}
	return requests
}

// dependencyIndex finds the servers that depend on an object which is not their own.
const dependencyIndex = "dependencies"

const everyServer = "all"

func indexByDependency(object client.Object) (keys []string) {
	server := object.(*v1alpha1.ModelServer)
	ids := refdata.Imports(server)
	for _, ref := range refdata.OfServer(server) {
		ids = append(ids, ref.ID)
	}
	for _, id := range ids {
		id.Namespace = cmp.Or(id.Namespace, server.Namespace)
		keys = append(keys, id.String())
	}
	if meta.IsStatusConditionFalse(server.Status.Conditions, v1alpha1.ConditionQuotaGranted) {
		keys = append(keys, waitsForQuota(server.Namespace))
	}
	return append(keys, inNamespace(server.Namespace), everyServer)
}

func inNamespace(namespace string) string { return "in " + namespace }

func waitsForQuota(namespace string) string { return "quota of " + namespace }

func enqueueDependents(servers client.Reader, keyOf func(client.Object) string) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, object client.Object) (requests []reconcile.Request) {
		var list v1alpha1.ModelServerList
		if err := servers.List(ctx, &list, client.UnsafeDisableDeepCopy, client.MatchingFields{dependencyIndex: keyOf(object)}); err != nil {
			log.FromContext(ctx).Error(err, "finding the servers that depend on an object")
		}
		for i := range list.Items {
			requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(&list.Items[i])})
		}
		return requests
	})
}
