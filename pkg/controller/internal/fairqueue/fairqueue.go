// Package fairqueue shares a controller's workers among namespaces.
package fairqueue

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

const (
	workers             = 32
	workersPerNamespace = 8
)

// Limiter shares a controller's workers among namespaces. What one has beyond its share waits in a line
// of its own, so neither a tenant's backlog nor its slow admission webhook is in another's way.
type Limiter struct {
	mu sync.Mutex
	// enqueue does nothing until the controller starts, and then it reconciles everything anyway.
	enqueue func(reconcile.Request)
	running map[string]int
	lines   map[string][]reconcile.Request
	// waiting holds all that are in a line.
	waiting sets.Set[reconcile.Request]
}

// New returns a Limiter for one controller.
func New() *Limiter {
	return &Limiter{
		enqueue: func(reconcile.Request) {},
		running: map[string]int{}, lines: map[string][]reconcile.Request{}, waiting: sets.New[reconcile.Request](),
	}
}

// Build begins the controller.
func (t *Limiter) Build(mgr manager.Manager) *builder.Builder {
	return builder.ControllerManagedBy(mgr).WithOptions(controller.Options{MaxConcurrentReconciles: workers}).
		WatchesRawSource(source.Func(func(_ context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
			t.mu.Lock()
			defer t.mu.Unlock()
			t.enqueue = queue.Add
			return nil
		}))
}

// Wake has an object reconciled, for news that no watch tells of.
func (t *Limiter) Wake(name types.NamespacedName) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.enqueue(reconcile.Request{NamespacedName: name})
}

// Wrap makes a reconciler take turns.
func (t *Limiter) Wrap(r reconcile.Reconciler) reconcile.Reconciler {
	return reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
		if !t.take(request) {
			return reconcile.Result{}, nil
		}
		defer t.handOn(request.Namespace)
		return r.Reconcile(ctx, request)
	})
}

// take reports whether it is the request's turn. If not, it is enqueued again when it is.
func (t *Limiter) take(request reconcile.Request) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.running[request.Namespace] < workersPerNamespace {
		t.running[request.Namespace]++
		return true
	}
	if !t.waiting.Has(request) {
		t.waiting.Insert(request)
		t.lines[request.Namespace] = append(t.lines[request.Namespace], request)
	}
	return false
}

func (t *Limiter) handOn(namespace string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.running[namespace]--; t.running[namespace] == 0 {
		delete(t.running, namespace)
	}
	if line := t.lines[namespace]; len(line) > 0 {
		t.waiting.Delete(line[0])
		t.enqueue(line[0])
		if t.lines[namespace] = line[1:]; len(line) == 1 {
			delete(t.lines, namespace)
		}
	}
}
