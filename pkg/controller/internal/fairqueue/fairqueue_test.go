package fairqueue

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	_ "github.com/modelkeel/modelkeel/internal/test/property"
)

func TestNoNamespaceExceedsItsShareAndNoRequestIsLost(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var queue, running []reconcile.Request
		owed := map[reconcile.Request]bool{}
		turns := New()
		turns.enqueue = func(r reconcile.Request) {
			if !slices.Contains(queue, r) {
				queue = append(queue, r)
			}
		}
		// As the work queue does, it hands out no request that is under way.
		start := func() bool {
			i := slices.IndexFunc(queue, func(r reconcile.Request) bool { return !slices.Contains(running, r) })
			if i < 0 {
				return false
			}
			next := queue[i]
			queue = slices.Delete(queue, i, i+1)
			others := len(slices.DeleteFunc(slices.Clone(running), func(r reconcile.Request) bool { return r.Namespace != next.Namespace }))
			require.Equal(t, others < workersPerNamespace, turns.take(next))
			if others < workersPerNamespace {
				running = append(running, next)
				delete(owed, next)
			}
			return true
		}
		finish := func() bool {
			if len(running) == 0 {
				return false
			}
			i := rapid.IntRange(0, len(running)-1).Draw(t, "finished")
			turns.handOn(running[i].Namespace)
			running = slices.Delete(running, i, i+1)
			return true
		}
		for range 300 {
			name := types.NamespacedName{Namespace: rapid.SampledFrom([]string{"a", "b"}).Draw(t, "namespace"), Name: fmt.Sprint(rapid.IntRange(0, 30).Draw(t, "name"))}
			owed[reconcile.Request{NamespacedName: name}] = true
			turns.Wake(name)
			rapid.SampledFrom([]func() bool{start, start, start, finish}).Draw(t, "step")()
		}
		for busy := true; busy; {
			busy = start() || finish()
		}
		require.Empty(t, owed)
		require.Empty(t, turns.waiting)
		require.Empty(t, turns.lines)
		require.Empty(t, turns.running)
	})
}
