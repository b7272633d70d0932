package fairqueue

import (
	"context"
	"maps"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// editPriority is above the normal one, since a restart also brings a flood of normal requests: replayed Events and first verdicts.
const editPriority = 100

// EditsFirst is a handler for the controller's own kind. It moves an object to the front of the queue when its spec or
// its annotations change, or if its spec changed while no controller ran. observedGeneration reads the object's status.
func EditsFirst[T client.Object](observedGeneration func(T) int64) handler.EventHandler {
	type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]
	prioritize := func(q queue, object client.Object) {
		request := reconcile.Request{NamespacedName: client.ObjectKeyFromObject(object)}
		q.(priorityqueue.PriorityQueue[reconcile.Request]).AddWithOpts(priorityqueue.AddOpts{Priority: new(editPriority)}, request)
	}
	return handler.Funcs{
		CreateFunc: func(_ context.Context, e event.CreateEvent, q queue) {
			if e.IsInInitialList && observedGeneration(e.Object.(T)) != e.Object.GetGeneration() {
				prioritize(q, e.Object)
			}
		},
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, q queue) {
			if e.ObjectOld.GetGeneration() != e.ObjectNew.GetGeneration() || !maps.Equal(e.ObjectOld.GetAnnotations(), e.ObjectNew.GetAnnotations()) {
				prioritize(q, e.ObjectNew)
			}
		},
	}
}
