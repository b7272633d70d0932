package autoscaler

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/autoscaler/decide"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/autoscaler/target"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

// blockedRetry is how soon a blocked Autoscaler has its next round, however long its interval.
const blockedRetry = 15 * time.Second

// state is what the controller remembers of one Autoscaler between reconciles.
// A restart loses it, which can delay a scale-down but never hasten one.
type state struct {
	uid        types.UID
	generation int64
	spec       v1alpha1.AutoscalerSpec

	// round is nil between rounds.
	round     *round
	nextRound time.Time
	// activators has an open call to each pod of the target's activator, if the Autoscaler may take the target to zero.
	activators *activatorCalls

	history history
	window  decide.Window
	// lastScaleTime is kept here too, in case the write of the status fails.
	lastScaleTime *metav1.Time
}

// round is an observation that was started in the background.
type round struct {
	// result is nil until the observation has ended.
	result atomic.Pointer[observation]
	cancel context.CancelFunc
}

// history is what an observation needs to know of earlier rounds.
type history struct {
	// webhookFailures counts consecutive failures, by the field path of the webhook's policy.
	webhookFailures map[string]int32
	// loadBaseline is for [decide.EstimateLoad].
	loadBaseline *float64
	// pods has only the controllers of the target's pods, for [target.Target.Pods].
	pods target.Pods
	// readings are the last of each pod's proxy.
	readings map[types.UID]agentapi.Load
}

// after returns the history for the next round.
func (h history) after(observed observation, result scaleResult) history {
	h.webhookFailures, h.pods, h.readings = observed.history.webhookFailures, observed.history.pods, observed.history.readings
	if result.blocker == nil {
		h.loadBaseline = result.decision.NextBaseline(h.loadBaseline, observed.history.loadBaseline)
	}
	return h
}

// after returns the state for the next round.
func (s state) after(result scaleResult, now time.Time) state {
	// A blocked round has an empty window, so scaleDownDelay starts again: someone else may change the count meanwhile.
	s.window = result.decision.Window
	latest := result.outcome.Expires
	if result.blocker != nil {
		latest = now.Add(blockedRetry)
	}
	if !latest.IsZero() && latest.Before(s.nextRound) {
		s.nextRound = latest
	}
	if result.scaled() {
		s.lastScaleTime = new(metav1.NewTime(now).Rfc3339Copy())
	}
	return s
}

// afterEdit returns the state for a new or edited Autoscaler. It keeps what the edit leaves valid, and is due for a round.
func (s state) afterEdit(a *v1alpha1.Autoscaler) state {
	next := state{uid: a.UID, generation: a.Generation, spec: *a.Spec.DeepCopy(), activators: cmp.Or(s.activators, &activatorCalls{cancels: map[types.UID]context.CancelFunc{}})}
	if s.uid != a.UID || s.spec.ScaleTargetRef != a.Spec.ScaleTargetRef {
		return next
	}
	next.window, next.lastScaleTime = s.window, s.lastScaleTime
	if equality.Semantic.DeepEqual(s.spec.Load, a.Spec.Load) {
		next.history.loadBaseline = s.history.loadBaseline
	}
	if equality.Semantic.DeepEqual(s.spec.Policy, a.Spec.Policy) {
		next.history.webhookFailures = s.history.webhookFailures
	}
	return next
}

func (s state) cancelRound() {
	if s.round != nil {
		s.round.cancel()
	}
}

// stateOf returns an Autoscaler's state. If the Autoscaler was edited, it cancels the round that is under way.
func (r *reconciler) stateOf(a *v1alpha1.Autoscaler) state {
	stored := r.states.Get(client.ObjectKeyFromObject(a))
	if stored.uid == a.UID && stored.generation == a.Generation {
		return stored
	}
	stored.cancelRound()
	next := stored.afterEdit(a)
	if stored.uid != "" && next.history.webhookFailures == nil {
		forgetMetrics(client.ObjectKeyFromObject(a)) // The policies' ids, which label a metric, may have changed.
	}
	return next
}

// forget ends all that is kept or runs for an Autoscaler that is gone.
func (r *reconciler) forget(name types.NamespacedName) {
	if s := r.states.Get(name); s.uid != "" {
		s.cancelRound()
		s.activators.keepOnly(nil)
	}
	r.states.Delete(name)
	forgetMetrics(name)
}
