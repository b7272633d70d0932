// Package fairqueue is a controller's work queue. It limits how many workers one namespace may occupy, so that
// neither a tenant's backlog nor its slow admission webhook delays another tenant. It hands out users' edits
// first, and the objects that are only listed again after a restart last.
package fairqueue

import (
	"container/list"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

const (
	workers             = 32
	workersPerNamespace = 8
)

// priorities are all that a request can have, the highest first. controller-runtime gives the lowest to each watch's initial list.
var priorities = [...]int{editPriority, 0, handler.LowPriority}

// Queue is controller-runtime's priority queue, with a limit for each namespace.
type Queue struct {
	// PriorityQueue is nil until the controller starts.
	priorityqueue.PriorityQueue[reconcile.Request]

	// taking lets one worker at a time take a request, so that requests are admitted in the order of their priorities.
	taking sync.Mutex

	mu         sync.Mutex
	namespaces map[string]*namespace
}

// namespace tracks the running and waiting requests of one namespace, for as long as it has any.
type namespace struct {
	running int
	// waiting holds the requests that came up while the namespace was at its limit: a list for each of [priorities].
	waiting [len(priorities)]list.List
	places  map[reconcile.Request]place
}

// place is where a request waits.
type place struct {
	rank    int
	element *list.Element
}

// New returns a Queue for one controller.
func New() *Queue { return &Queue{namespaces: map[string]*namespace{}} }

// Build begins a controller that uses the queue.
func (q *Queue) Build(mgr manager.Manager) *builder.Builder {
	return builder.ControllerManagedBy(mgr).WithOptions(controller.Options{MaxConcurrentReconciles: workers, NewQueue: q.start})
}

func (q *Queue) start(name string, limiter workqueue.TypedRateLimiter[reconcile.Request]) workqueue.TypedRateLimitingInterface[reconcile.Request] {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.PriorityQueue = priorityqueue.New(name, func(o *priorityqueue.Opts[reconcile.Request]) { o.RateLimiter = limiter })
	return q
}

// Enqueue has an object reconciled, for a change that no watch reports.
// It does nothing before the controller starts, which reconciles every object anyway.
func (q *Queue) Enqueue(name types.NamespacedName) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.PriorityQueue != nil {
		q.Add(reconcile.Request{NamespacedName: name})
	}
}

// AddWithOpts gives retries and timers the normal priority. controller-runtime would keep that of the first request for ever.
func (q *Queue) AddWithOpts(opts priorityqueue.AddOpts, requests ...reconcile.Request) {
	if opts.RateLimited || opts.After > 0 {
		opts.Priority = nil
	}
	q.PriorityQueue.AddWithOpts(opts, requests...)
}

// Get is [Queue.GetWithPriority] without the priority.
func (q *Queue) Get() (request reconcile.Request, shutdown bool) {
	request, _, shutdown = q.GetWithPriority()
	return request, shutdown
}

// GetWithPriority blocks until there is a request whose namespace is under its limit.
func (q *Queue) GetWithPriority() (request reconcile.Request, priority int, shutdown bool) {
	q.taking.Lock()
	defer q.taking.Unlock()
	for {
		request, priority, shutdown = q.PriorityQueue.GetWithPriority()
		if shutdown || q.admit(request, priority) {
			return request, priority, shutdown
		}
		q.PriorityQueue.Done(request)
	}
}

// admit reports whether the request may run now. If not, it waits until [Queue.Done] enqueues it again.
func (q *Queue) admit(request reconcile.Request, priority int) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	ns := q.namespaces[request.Namespace]
	if ns == nil {
		ns = &namespace{places: map[reconcile.Request]place{}}
		q.namespaces[request.Namespace] = ns
	}
	if ns.running >= workersPerNamespace {
		ns.wait(request, priority)
		return false
	}
	ns.remove(request)
	ns.running++
	return true
}

// Done frees the request's worker for the most urgent request that waits in its namespace.
func (q *Queue) Done(request reconcile.Request) {
	q.mu.Lock()
	defer q.mu.Unlock()
	ns := q.namespaces[request.Namespace]
	ns.running--
	for rank, priority := range priorities {
		if first := ns.waiting[rank].Front(); first != nil {
			next := first.Value.(reconcile.Request)
			ns.remove(next)
			q.AddWithOpts(priorityqueue.AddOpts{Priority: &priority}, next)
			break
		}
	}
	if ns.running == 0 && len(ns.places) == 0 {
		delete(q.namespaces, request.Namespace)
	}
	q.PriorityQueue.Done(request)
}

// wait adds a request at the end of its priority's list, unless it waits already with that priority or a higher one.
func (ns *namespace) wait(request reconcile.Request, priority int) {
	rank := 0
	for rank < len(priorities)-1 && priorities[rank] > priority {
		rank++
	}
	if current, waits := ns.places[request]; !waits || rank < current.rank {
		ns.remove(request)
		ns.places[request] = place{rank, ns.waiting[rank].PushBack(request)}
	}
}

func (ns *namespace) remove(request reconcile.Request) {
	if current, waits := ns.places[request]; waits {
		ns.waiting[current.rank].Remove(current.element)
		delete(ns.places, request)
	}
}
