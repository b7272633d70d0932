// Package autoscaler reconciles Autoscalers. At each interval an Autoscaler has one round:
//
//	find the target → observe → decide.Evaluate → decide.Decide → set the replicas → write the status
//
// Observing means scraping pods and calling webhooks, which a reconcile must not wait for. So a round
// takes two reconciles: the first starts observing in the background, and the second acts on the result.
// The decisions themselves are in the package decide.
package autoscaler

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/autoscaler/target"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/kube"
)

type reconciler struct {
	enabled bool
	client  client.Client
	targets *target.Client
	caller  *caller
	events  kube.Recorder
	clock   clock.PassiveClock
	states  kube.PerObject[state]
	// inBackground runs work in a goroutine, which outlives the reconcile that starts it.
	inBackground func(work func(context.Context)) context.CancelFunc
	// enqueue has an Autoscaler reconciled.
	enqueue func(types.NamespacedName)
}

func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	a := &v1alpha1.Autoscaler{}
	err := r.client.Get(ctx, request.NamespacedName, a)
	if apierrors.IsNotFound(err) || a.DeletionTimestamp != nil {
		r.forget(request.NamespacedName)
		return reconcile.Result{}, nil
	}
	if err != nil {
		return reconcile.Result{}, err
	}
	s := r.stateOf(a)
	switch {
	case s.round == nil && !r.clock.Now().Before(s.nextRound):
		s, err = r.startRound(ctx, a, s)
	case s.round != nil && s.round.result.Load() != nil:
		s, err = r.finishRound(ctx, a, s, *s.round.result.Load())
	}
	if kube.IsStale(err) {
		s.nextRound = r.clock.Now().Add(kube.StaleRetry)
	} else if err != nil {
		// Returning the error would start the queue's back-off: a status that cannot be written would stop the scaling for minutes.
		log.FromContext(ctx).Error(err, "reconciling an Autoscaler")
	}
	// The status does not tell whether the target is asleep, as someone may have scaled it since the last round.
	if s.round == nil && r.hasWaitingRequest(ctx, a, s.activators) && !meta.IsStatusConditionTrue(a.Status.Conditions, v1alpha1.ConditionStalled) {
		s.nextRound = r.clock.Now()
	}
	r.states.Set(request.NamespacedName, s)
	if s.round != nil {
		return reconcile.Result{}, nil
	}
	return reconcile.Result{RequeueAfter: max(s.nextRound.Sub(r.clock.Now()), time.Millisecond)}, nil
}

// startRound starts observing, or reports why the Autoscaler has no target.
func (r *reconciler) startRound(ctx context.Context, a *v1alpha1.Autoscaler, s state) (state, error) {
	now := r.clock.Now()
	s.nextRound = now.Add(jittered(a.Spec.Interval.Duration))
	t, blocker, err := r.findTarget(ctx, a)
	if err != nil {
		return s, err
	}
	if t == (target.Target{}) {
		return r.report(ctx, a, s, scaleResult{blocker: blocker})
	}
	started, previous := &round{}, s.history
	started.cancel = r.inBackground(func(ctx context.Context) {
		started.result.Store(new(observe(ctx, r.caller, a, t, blocker, previous, now)))
		r.enqueue(client.ObjectKeyFromObject(a))
	})
	s.round = started
	return s, nil
}

// finishRound scales the target by what was observed, and reports the result.
func (r *reconciler) finishRound(ctx context.Context, a *v1alpha1.Autoscaler, s state, observed observation) (state, error) {
	s.round = nil
	t, blocker, err := r.findTarget(ctx, a) // Again, since a conflicting scaler may have appeared during the round.
	if err != nil {
		return s, err
	}
	if blocker != nil {
		return r.report(ctx, a, s, scaleResult{scale: observed.scale, blocker: blocker})
	}
	result := scaleTarget(ctx, r.client, a, t, observed, s.window, r.clock.Now())
	if result.scaled() {
		r.recordScaled(a, t, result)
	}
	s.history = s.history.after(observed, result)
	return r.report(ctx, a, s, result)
}

// report ends every round: it updates the metrics and the status, and returns the state for the next round.
func (r *reconciler) report(ctx context.Context, a *v1alpha1.Autoscaler, s state, result scaleResult) (state, error) {
	now := r.clock.Now()
	s = s.after(result, now)
	status := statusOf(a, result, s.lastScaleTime, now)
	recordMetrics(a, status, result)
	return s, r.writeStatus(ctx, a, status)
}

// jittered returns 90 to 95% of an interval. The rest is time to set the count within the interval.
// The jitter spreads out the rounds of Autoscalers that a restart has started together.
func jittered(interval time.Duration) time.Duration { return wait.Jitter(interval/10*9, 1.0/18) }
