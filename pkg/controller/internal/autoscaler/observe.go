package autoscaler

import (
	"context"
	"errors"
	"sync"
	"time"

	autoscalingv1 "k8s.io/api/autoscaling/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/autoscaler/target"
	"github.com/modelkeel/modelkeel/pkg/internal/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/scaling"
)

// observation is everything that an Autoscaler's policy needed in one round.
type observation struct {
	// scale is nil if it could not be read.
	scale *autoscalingv1.Scale
	// blocker is set if the policy cannot be evaluated.
	blocker *cause.Cause
	inputs  scaling.Inputs
	// history includes this round.
	history history
}

// observe reads the target's scale, and then gets each input that the policy asks for, until the policy can answer.
// It waits for pods and webhooks, and writes nothing.
func observe(ctx context.Context, c *caller, a *v1alpha1.Autoscaler, t target.Target, previous history, now time.Time) observation {
	scale, blocker := readScale(ctx, a, t)
	if blocker != nil {
		return observation{scale: scale, blocker: blocker, history: previous}
	}
	next := history{webhookFailures: map[string]int32{}, loadBaseline: previous.loadBaseline, pods: previous.pods}
	listPods := sync.OnceValues(func() (target.Pods, error) {
		pods, err := t.Pods(ctx, scale, previous.pods)
		next.pods = pods
		next.pods.Live = nil
		return pods, err
	})
	inputs := scaling.Inputs{Now: now, Current: scale.Spec.Replicas, Replies: map[string]scaling.Reply{}}
	if inputs.Current > 0 && scaling.RecentlyAtZero(a, now) {
		pods, err := listPods()
		inputs.AwaitsFirstPod = err == nil && scaling.AllStarting(pods.Live)
	}
	var estimate *scaling.Load
	for {
		switch need := scaling.Evaluate(&a.Spec.Policy, inputs).Need; {
		case need == nil:
			return observation{scale: scale, inputs: inputs, history: next}
		case a.Spec.Load != nil && inputs.Load == nil: // A webhook is sent the load, so it needs that first too.
			inputs.Load, estimate = new(readLoad(ctx, c, a, inputs, listPods)), new(scaling.Load)
			*estimate, next.loadBaseline = scaling.EstimateLoad(*inputs.Load, previous.loadBaseline, inputs.Current)
		case need.Webhook == nil:
			return observation{scale: scale, blocker: new(cause.New(v1alpha1.ReasonInvalidSpec, "the policy needs spec.load")), history: previous}
		default:
			var reply scaling.Reply
			fleet, err := describeFleet(ctx, t, scale, estimate, listPods)
			if err == nil {
				reply.Replicas, err = c.callWebhook(ctx, need.Webhook, fleet)
			}
			if err != nil {
				next.webhookFailures[need.Path] = min(previous.webhookFailures[need.Path], need.Webhook.FailureThreshold-1) + 1
				reply.Failure, reply.ConsecutiveFailures = err.Error(), next.webhookFailures[need.Path]
			}
			inputs.Replies[need.Path] = reply
		}
	}
}

// podLister lists the target's own pods.
type podLister func() (target.Pods, error)

func readLoad(ctx context.Context, c *caller, a *v1alpha1.Autoscaler, inputs scaling.Inputs, listPods podLister) scaling.Load {
	load := scaling.Load{CapacityPerReplica: a.Spec.Load.CapacityPerReplica}
	if inputs.Current == 0 || inputs.AwaitsFirstPod {
		return load
	}
	pods, err := listPods()
	switch ready := pods.Ready(); {
	case err != nil:
		load.Failure = "reading the load: " + err.Error()
	case len(ready) == 0:
		load.Failure = "reading the load: no pod is ready"
	default:
		load = c.scrapeLoad(ctx, a.Namespace, a.Spec.Load, ready)
	}
	return load
}

func describeFleet(ctx context.Context, t target.Target, scale *autoscalingv1.Scale, load *scaling.Load, listPods podLister) (fleet, error) {
	pods, err := listPods()
	f := fleet{replicas: scale.Spec.Replicas, readyPods: int32(len(pods.Ready())), load: load} //nolint:gosec // No list is that long.
	if errors.Is(err, target.ErrNoSelector) {
		f.readyPods = scale.Status.Replicas
	} else if err != nil {
		return fleet{}, err
	}
	f.ObjectMeta, err = t.Metadata(ctx)
	return f, err
}
