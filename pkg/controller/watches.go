package controller

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/apply"
	"github.com/modelkeel/modelkeel/pkg/internal/observe"
	"github.com/modelkeel/modelkeel/pkg/internal/poll"
)

// workers is how many servers are reconciled at once, so that one slow admission webhook does not hold up all.
const workers = 8

// cacheOnlyOurs makes memory follow our own objects, not the cluster's.
func cacheOnlyOurs() (cache.Options, error) {
	ours, err := labels.Parse(v1alpha1.LabelServer)
	return cache.Options{
		DefaultLabelSelector:        ours,
		DefaultTransform:            cache.TransformStripManagedFields(),
		ByObject:                    map[client.Object]cache.ByObject{&v1alpha1.ModelServer{}: {Label: labels.Everything()}},
		ReaderFailOnMissingInformer: true,
	}, err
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
	for _, kind := range []client.Object{&v1alpha1.ModelServerRevision{}, &appsv1.Deployment{}, &corev1.Service{}, &corev1.Pod{}} {
		if err := mgr.GetFieldIndexer().IndexField(ctx, kind, observe.ServerIndex, observe.IndexByServer); err != nil {
			return fmt.Errorf("watching %T: %w", kind, err)
		}
		watches = watches.Watches(kind, handler.EnqueueRequestsFromMapFunc(labelledServer))
	}
	return watches.Complete(&reconciler{
		options:  opts,
		client:   mgr.GetClient(),
		uncached: mgr.GetAPIReader(),
		applier:  apply.New(mgr.GetClient(), mgr.GetAPIReader()),
		agents:   poll.NewAgents(ctx, notify),
		events:   mgr.GetEventRecorder("modelkeel"),
		clock:    clock.RealClock{},
	})
}

func labelledServer(_ context.Context, object client.Object) []reconcile.Request {
	server := types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetLabels()[v1alpha1.LabelServer]}
	return []reconcile.Request{{NamespacedName: server}}
}
