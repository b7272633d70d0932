package autoscaler

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/autoscaler/target"
	"github.com/modelkeel/modelkeel/pkg/internal/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/scaling"
)

// past is what one round hands on to the next.
type past struct {
	// failures counts those in a row, by webhook. It is never changed, only replaced.
	failures map[string]int32
	// load is the baseline of [scaling.Presume].
	load *float64
}

// round observes what one Autoscaler's policy depends on, beside the reconciler. It writes nothing.
type round struct {
	caller     *Caller
	autoscaler *v1alpha1.Autoscaler
	target     target.Target
	readyPods  func() ([]corev1.Pod, error)
	cancel     context.CancelFunc

	// ended hands the fields below it to the reconciler.
	ended    atomic.Bool
	scale    *autoscalingv1.Scale
	obstacle *cause.Cause
	inputs   scaling.Inputs
	past     past
}

func (r *scaler) startRound(a *v1alpha1.Autoscaler, t target.Target, before past) *round {
	started := &round{
		caller: r.caller, autoscaler: a, target: t, past: before,
		inputs: scaling.Inputs{Now: r.clock.Now(), Replies: map[string]scaling.Reply{}},
	}
	started.cancel = r.beside(client.ObjectKeyFromObject(a), started.run)
	return started
}

// run gets what the policy asks for, until it can answer.
func (r *round) run(ctx context.Context) {
	defer r.ended.Store(true)
	if r.scale, r.obstacle = readScale(ctx, r.autoscaler, r.target); r.obstacle != nil {
		return
	}
	r.inputs.Current = r.scale.Spec.Replicas
	r.readyPods = sync.OnceValues(func() ([]corev1.Pod, error) { return r.target.ReadyPods(ctx, r.scale) })
	spec, failures := &r.autoscaler.Spec, map[string]int32{}
	var told *scaling.Load
	for {
		need := scaling.Evaluate(&spec.Policy, r.inputs).Need
		if need == nil {
			break
		}
		// A webhook is told the load, so that comes first for either need.
		if spec.Load != nil && r.inputs.Load == nil {
			r.inputs.Load, told = new(r.readLoad(ctx)), new(scaling.Load)
			*told, r.past.load = scaling.Presume(*r.inputs.Load, r.past.load, r.inputs.Current)
			continue
		}
		if need.Webhook == nil {
			r.obstacle = new(cause.New(v1alpha1.ReasonInvalidSpec, "spec.load is needed by the policy"))
			return
		}
		replicas, err := r.call(ctx, need.Webhook, told)
		reply := scaling.Reply{Replicas: replicas}
		if err != nil {
			failures[need.Place] = min(r.past.failures[need.Place], need.Webhook.FailureThreshold-1) + 1
			reply.Failure, reply.InARow = err.Error(), failures[need.Place]
		}
		r.inputs.Replies[need.Place] = reply
	}
	r.past.failures = failures
}

func (r *round) readLoad(ctx context.Context) scaling.Load {
	spec := r.autoscaler.Spec.Load
	load := scaling.Load{CapacityPerReplica: spec.CapacityPerReplica}
	if r.inputs.Current == 0 {
		return load
	}
	switch pods, err := r.readyPods(); {
	case err != nil:
		load.Failure = "reading the load: " + err.Error()
	case len(pods) == 0:
		load.Failure = "reading the load: no pod is ready"
	default:
		load = r.caller.Load(ctx, r.autoscaler.Namespace, spec, pods)
	}
	return load
}

func (r *round) call(ctx context.Context, hook *v1alpha1.WebhookPolicy, load *scaling.Load) (*int32, error) {
	pods, err := r.readyPods()
	fleet := Fleet{Replicas: r.inputs.Current, ReadyPods: int32(len(pods)), Load: load} //nolint:gosec // No list is that long.
	if errors.Is(err, target.ErrNoSelector) {
		fleet.ReadyPods = r.scale.Status.Replicas
	} else if err != nil {
		return nil, err
	}
	if fleet.ObjectMeta, err = r.target.Metadata(ctx); err != nil {
		return nil, err
	}
	return r.caller.Webhook(ctx, hook, fleet)
}
