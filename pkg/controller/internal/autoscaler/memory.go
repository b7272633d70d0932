package autoscaler

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/scaling"
)

// memory is what is kept of one Autoscaler between passes. Losing it never lowers a count sooner.
// Only the pass of that Autoscaler touches it.
type memory struct {
	uid        types.UID
	generation int64
	spec       v1alpha1.AutoscalerSpec

	// round is the one that has started and is not yet concluded, and due is when the next starts.
	round *round
	due   time.Time

	past   past
	window scaling.Window
	// lastScale outlives a write of the status that fails.
	lastScale *metav1.Time
}

type memories struct {
	mu     sync.Mutex
	byName map[types.NamespacedName]*memory
}

// of returns an Autoscaler's memory, less what a change to its spec has made void.
func (all *memories) of(a *v1alpha1.Autoscaler) *memory {
	all.mu.Lock()
	defer all.mu.Unlock()
	name := client.ObjectKeyFromObject(a)
	old := all.byName[name]
	if old != nil && old.uid == a.UID && old.generation == a.Generation {
		return old
	}
	m := &memory{uid: a.UID, generation: a.Generation, spec: *a.Spec.DeepCopy()}
	if old != nil && old.uid == a.UID && old.spec.ScaleTargetRef == a.Spec.ScaleTargetRef {
		m.window, m.lastScale = old.window, old.lastScale
		if equality.Semantic.DeepEqual(old.spec.Load, a.Spec.Load) {
			m.past.load = old.past.load
		}
		if equality.Semantic.DeepEqual(old.spec.Policy, a.Spec.Policy) {
			m.past.failures = old.past.failures
		}
	}
	if old.abandon(); old != nil && (old.uid != a.UID || m.past.failures == nil) {
		forgetMetrics(name) // The ids may be others now.
	}
	all.byName[name] = m
	return m
}

func (all *memories) forget(name types.NamespacedName) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.byName[name].abandon()
	delete(all.byName, name)
	forgetMetrics(name)
}

// abandon ends the calls that are under way, if any.
func (m *memory) abandon() {
	if m != nil && m.round != nil {
		m.round.cancel()
	}
}
