// Package autoscaler reconciles Autoscalers: it scrapes their load, calls their webhooks and scales their targets.
package autoscaler

import (
	"context"
	"fmt"
	"time"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/autoscaler/target"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/eventlog"
	"github.com/modelkeel/modelkeel/pkg/internal/apply"
	"github.com/modelkeel/modelkeel/pkg/internal/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/scaling"
)

// haltRetry is how soon a missing target or a rival is looked at again, however long the interval.
const haltRetry = 15 * time.Second

// Options are the controller's flags that concern Autoscalers.
type Options struct {
	Enabled bool
	Kinds   target.Kinds
	Allowed AllowedURLs
}

// scaler reconciles Autoscalers. Each interval takes two passes: one starts a round of
// calls beside the reconciler, and one, when that has ended, decides and writes.
type scaler struct {
	enabled bool
	client  client.Client
	targets *target.Client
	caller  *Caller
	events  eventlog.Recorder
	clock   clock.PassiveClock
	// beside runs work in the background, and then has the Autoscaler reconciled.
	beside func(autoscaler types.NamespacedName, work func(context.Context)) context.CancelFunc

	memories memories
}

func (r *scaler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	a := &v1alpha1.Autoscaler{}
	err := r.client.Get(ctx, request.NamespacedName, a)
	if apierrors.IsNotFound(err) || a.DeletionTimestamp != nil {
		r.memories.forget(request.NamespacedName)
		return reconcile.Result{}, nil
	}
	if err != nil {
		return reconcile.Result{}, err
	}
	m := r.memories.of(a)
	if m.round != nil && m.round.ended.Load() || m.round == nil && !r.clock.Now().Before(m.due) {
		err = r.advance(ctx, a, m)
	}
	switch {
	case err != nil && !apply.IsStale(err):
		// Not the queue's back-off, which would stop the scaling for minutes because a status cannot be written.
		log.FromContext(ctx).Error(err, "reconciling an Autoscaler")
	case m.round != nil:
		return reconcile.Result{}, nil
	}
	return reconcile.Result{RequeueAfter: max(m.due.Sub(r.clock.Now()), time.Millisecond)}, nil
}

// advance starts a round, or concludes the one that has ended.
func (r *scaler) advance(ctx context.Context, a *v1alpha1.Autoscaler, m *memory) error {
	ended := m.round
	if m.round = nil; ended == nil {
		m.due = r.clock.Now().Add(slightlyUnder(a.Spec.Interval.Duration))
	}
	// Also after a round, as a rival may have come meanwhile.
	t, obstacle, err := r.admit(ctx, a)
	switch {
	case err != nil:
		return err
	case obstacle != nil:
		err = r.halt(ctx, a, m, *obstacle, nil)
	case ended == nil:
		m.round = r.startRound(a, t, m.past)
	default:
		m.past.failures = ended.past.failures
		err = r.conclude(ctx, a, m, ended)
	}
	if apply.IsStale(err) {
		m.due = r.clock.Now().Add(apply.StaleRetry)
	}
	return err
}

// slightlyUnder returns 90 to 95% of an interval. That leaves time to write the count within
// it, and parts the rounds of Autoscalers that a restart has started together.
func slightlyUnder(interval time.Duration) time.Duration { return wait.Jitter(interval/10*9, 1.0/18) }

// conclude sets the count that the round's observations come to, and reports it.
func (r *scaler) conclude(ctx context.Context, a *v1alpha1.Autoscaler, m *memory, ended *round) error {
	var out scaling.Outcome
	var decision scaling.Decision
	scale, obstacle := ended.scale, ended.obstacle
	var before int32
	// The target changes with each of its pods, so a conflict is no reason to wait for the next round.
	refusal := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		if scale == nil && obstacle == nil {
			scale, obstacle = readScale(ctx, a, ended.target)
		}
		if obstacle != nil {
			return nil
		}
		in := ended.inputs
		in.Current, before = scale.Spec.Replicas, scale.Spec.Replicas
		out = scaling.Evaluate(&a.Spec.Policy, in)
		if decision = scaling.Decide(&a.Spec, out.Answer, before, m.window, r.clock.Now()); decision.Replicas == before {
			return nil
		}
		_, err := ended.target.SetReplicas(ctx, scale, decision.Replicas)
		if scale = nil; err == nil {
			m.lastScale = new(metav1.NewTime(r.clock.Now()).Rfc3339Copy())
		}
		return err
	})
	if obstacle != nil {
		return r.halt(ctx, a, m, *obstacle, scale)
	}
	m.past.load = decision.Baseline(m.past.load, ended.past.load)
	if m.window = decision.Window; !out.Expires.IsZero() && out.Expires.Before(m.due) {
		m.due = out.Expires
	}
	if refusal != nil {
		refusal = fmt.Errorf("setting the count of %s: %w", ended.target, refusal)
	} else if decision.Replicas != before {
		r.announceScale(a, ended.target, before, decision.Replicas, out.Winner)
	}
	status := scaling.Report(a, out, decision, refusal, r.clock.Now())
	status.CurrentReplicas = ended.scale.Status.Replicas
	measure(a, status, out.Entries, ended.inputs.Load)
	return r.writeStatus(ctx, a, m, status)
}

// halt reports why the count is left alone. scale is nil if the target was not read.
func (r *scaler) halt(ctx context.Context, a *v1alpha1.Autoscaler, m *memory, why cause.Cause, scale *autoscalingv1.Scale) error {
	// Whatever happens to the count meanwhile, the delay begins anew afterwards.
	m.window = nil
	if soon := r.clock.Now().Add(haltRetry); soon.Before(m.due) {
		m.due = soon
	}
	status := scaling.Halted(a, why, r.clock.Now())
	if scale != nil {
		status.CurrentReplicas, status.DesiredReplicas = scale.Status.Replicas, scale.Spec.Replicas
	}
	measure(a, status, nil, nil)
	return r.writeStatus(ctx, a, m, status)
}
