package fairqueue

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	_ "github.com/modelkeel/modelkeel/internal/test/property"
)

func started() *Queue {
	q := New()
	q.start("", nil)
	return q
}

func request(namespace string, name any) reconcile.Request {
	return reconcile.Request{NamespacedName: types.NamespacedName{Namespace: namespace, Name: fmt.Sprint(name)}}
}

// tryGet returns what a worker would get now. It adds a marker that comes last, so that it never blocks.
func tryGet(q *Queue) (next reconcile.Request, found bool) {
	marker := request("marker", "")
	q.AddWithOpts(priorityqueue.AddOpts{Priority: new(handler.LowPriority - 1)}, marker)
	if next, _ = q.Get(); next == marker {
		q.Done(marker)
	}
	return next, next != marker
}

func TestNoNamespaceExceedsItsLimitAndNoRequestIsLost(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		q := started()
		defer q.ShutDown()
		running, pending := map[string][]reconcile.Request{}, map[reconcile.Request]bool{}
		start := func() bool {
			next, found := tryGet(q)
			if found {
				require.NotContains(t, running[next.Namespace], next)
				running[next.Namespace] = append(running[next.Namespace], next)
				require.LessOrEqual(t, len(running[next.Namespace]), workersPerNamespace)
				delete(pending, next)
			}
			return found
		}
		finish := func() bool {
			all := slices.Concat(running["a"], running["b"])
			if len(all) > 0 {
				done := rapid.SampledFrom(all).Draw(t, "finished")
				running[done.Namespace] = slices.DeleteFunc(running[done.Namespace], func(r reconcile.Request) bool { return r == done })
				q.Done(done)
			}
			return len(all) > 0
		}
		for range 300 {
			added := request(rapid.SampledFrom([]string{"a", "b"}).Draw(t, "namespace"), rapid.IntRange(0, 30).Draw(t, "name"))
			pending[added] = true
			q.AddWithOpts(priorityqueue.AddOpts{Priority: new(rapid.SampledFrom(priorities[:]).Draw(t, "priority"))}, added)
			rapid.SampledFrom([]func() bool{start, start, start, finish}).Draw(t, "step")()
		}
		for busy := true; busy; {
			busy = start() || finish()
		}
		require.Empty(t, pending)
		require.Empty(t, q.namespaces)
	})
}

func TestAnEditOvertakesAThousandListedObjectsAndOtherNamespacesDoNotWait(t *testing.T) {
	q := started()
	defer q.ShutDown()
	object := func(name any, generation int64) *corev1.Pod {
		return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "big", Name: fmt.Sprint(name), Generation: generation}}
	}
	edits := EditsFirst(func(*corev1.Pod) int64 { return 1 })
	list := func(pod *corev1.Pod) {
		for _, h := range []handler.EventHandler{&handler.EnqueueRequestForObject{}, edits} {
			h.Create(t.Context(), event.CreateEvent{Object: pod, IsInInitialList: true}, q)
		}
	}
	for i := range 1000 {
		list(object(i, 1))
	}
	list(object("edited while down", 2))
	var running []reconcile.Request
	fill := func() {
		for next, found := tryGet(q); found; next, found = tryGet(q) {
			running = append(running, next)
		}
	}
	fill()
	require.Len(t, running, workersPerNamespace)
	assert.Equal(t, "edited while down", running[0].Name)

	annotated := object(800, 1)
	annotated.Annotations = map[string]string{"a": "b"}
	q.Enqueue(request("big", 700).NamespacedName)
	edits.Update(t.Context(), event.UpdateEvent{ObjectOld: object(600, 1), ObjectNew: object(600, 1)}, q)
	edits.Update(t.Context(), event.UpdateEvent{ObjectOld: object(900, 1), ObjectNew: object(900, 2)}, q)
	edits.Update(t.Context(), event.UpdateEvent{ObjectOld: object(800, 1), ObjectNew: annotated}, q)
	list(object(900, 1)) // Another watch's initial list does not lower the priority again.
	q.Enqueue(request("small", "llm").NamespacedName)
	fill()
	for _, done := range running[:4] {
		q.Done(done)
		fill()
	}
	assert.Equal(t, []reconcile.Request{request("small", "llm"), request("big", 900), request("big", 800), request("big", 700), request("big", 7)},
		running[workersPerNamespace:])
}

func TestARetryOrATimerHasTheNormalPriority(t *testing.T) {
	q := started()
	defer q.ShutDown()
	for _, opts := range []priorityqueue.AddOpts{{RateLimited: true, Priority: new(editPriority)}, {After: time.Millisecond, Priority: new(handler.LowPriority)}} {
		q.AddWithOpts(opts, request("a", "llm"))
		next, priority, _ := q.GetWithPriority()
		assert.Zero(t, priority)
		q.Done(next)
	}
}
