package controller

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/apply"
	"github.com/modelkeel/modelkeel/pkg/internal/observe"
	"github.com/modelkeel/modelkeel/pkg/internal/poll"
	"github.com/modelkeel/modelkeel/pkg/internal/refdata"
)

// workers is how many servers are reconciled at once, so that one slow admission webhook does not hold up all.
const workers = 8

// cacheOnlyOurs makes memory follow our own objects, not the cluster's.
func cacheOnlyOurs() (cache.Options, error) {
	ours, err := labels.Parse(v1alpha1.LabelServer)
	return cache.Options{
		DefaultLabelSelector: ours,
		DefaultTransform:     cache.TransformStripManagedFields(),
		ByObject: map[client.Object]cache.ByObject{
			&v1alpha1.ModelServer{}: {Label: labels.Everything()},
			&corev1.ConfigMap{}:     {Label: labels.Everything(), Transform: keepOnlyVersion},
		},
		ReaderFailOnMissingInformer: true,
	}, err
}

// keepOnlyVersion reduces the metadata of other people's objects to what tells of a change.
// Even that can be large: kubectl keeps a copy of the whole object in an annotation.
func keepOnlyVersion(object any) (any, error) {
	if o, ok := object.(*metav1.PartialObjectMetadata); ok {
		if o.ManagedFields = nil; o.Labels[v1alpha1.LabelServer] == "" {
			o.ObjectMeta = metav1.ObjectMeta{Namespace: o.Namespace, Name: o.Name, ResourceVersion: o.ResourceVersion}
		}
	}
	return object, nil
}

func watchServers(ctx context.Context, mgr manager.Manager, opts options) error {
	verdicts := make(chan event.TypedGenericEvent[types.NamespacedName])
	notify := func(server types.NamespacedName) {
		select {
		case verdicts <- event.TypedGenericEvent[types.NamespacedName]{Object: server}:
		case <-ctx.Done():
		}
	}
	watches := builder.ControllerManagedBy(mgr).
		For(&v1alpha1.ModelServer{}).
		WatchesRawSource(source.Channel(verdicts, handler.TypedEnqueueRequestsFromMapFunc(
			func(_ context.Context, server types.NamespacedName) []reconcile.Request {
				return []reconcile.Request{{NamespacedName: server}}
			}))).
		WithOptions(controller.Options{MaxConcurrentReconciles: workers})

	// By label and not by owner: pods are a ReplicaSet's, and restored objects are nobody's.
	for _, kind := range []client.Object{
		&v1alpha1.ModelServerRevision{}, &appsv1.Deployment{}, &corev1.Service{}, &corev1.Pod{}, observe.Metadata(refdata.ConfigMap),
	} {
		if err := mgr.GetFieldIndexer().IndexField(ctx, kind, observe.ServerIndex, observe.IndexByServer); err != nil {
			return fmt.Errorf("watching %T: %w", kind, err)
		}
		watches = watches.Watches(kind, handler.EnqueueRequestsFromMapFunc(labelledServer))
	}
	if err := mgr.GetFieldIndexer().IndexField(ctx, &v1alpha1.ModelServer{}, refersToIndex, indexByReference); err != nil {
		return fmt.Errorf("watching ModelServers: %w", err)
	}
	watches = watches.Watches(observe.Metadata(refdata.ConfigMap), referringServers(mgr.GetClient(), refdata.ConfigMap))

	r := &reconciler{
		options:  opts,
		client:   mgr.GetClient(),
		uncached: mgr.GetAPIReader(),
		observer: observe.New(mgr.GetCache(), mgr.GetAPIReader()),
		applier:  apply.New(mgr.GetClient(), mgr.GetAPIReader()),
		agents:   poll.NewAgents(ctx, notify),
		addons:   &addonWatches{cache: mgr.GetCache(), catalog: opts.catalog, informers: map[schema.GroupVersionKind]cache.Informer{}},
		events:   mgr.GetEventRecorder("modelkeel"),
		clock:    clock.RealClock{},
	}
	var err error
	r.addons.controller, err = watches.Build(r)
	return err
}

func labelledServer(_ context.Context, object client.Object) []reconcile.Request {
	name, ok := object.GetLabels()[v1alpha1.LabelServer]
	if !ok {
		return nil
	}
	return []reconcile.Request{{NamespacedName: types.NamespacedName{Namespace: object.GetNamespace(), Name: name}}}
}

// refersToIndex finds the servers whose template names an object.
const refersToIndex = "refersTo"

func indexByReference(object client.Object) []string {
	var ids []string
	for _, ref := range refdata.Of(&object.(*v1alpha1.ModelServer).Spec.Template.Spec) {
		ids = append(ids, ref.String())
	}
	return ids
}

func referringServers(servers client.Reader, kind refdata.Kind) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, object client.Object) []reconcile.Request {
		var list v1alpha1.ModelServerList
		err := servers.List(ctx, &list, client.InNamespace(object.GetNamespace()), client.UnsafeDisableDeepCopy,
			client.MatchingFields{refersToIndex: refdata.ID{Kind: kind, Name: object.GetName()}.String()})
		if err != nil {
			log.FromContext(ctx).Error(err, "finding the servers that refer to an object")
		}
		var requests []reconcile.Request
		for i := range list.Items {
			requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(&list.Items[i])})
		}
		return requests
	})
}
