package autoscaler

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/autoscaler/decide"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/autoscaler/target"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
)

// observation is everything that an Autoscaler's policy needed in one round.
type observation struct {
	// scale is nil if it could not be read.
	scale *autoscalingv1.Scale
	// blocker is set if the policy cannot be evaluated.
	blocker *cause.Cause
	inputs  decide.Inputs
	// pods are those whose load was read.
	pods []podLoad
	// history includes this round.
	history history
}

// observe reads the target's scale, and then gets each input that the policy asks for, until the policy can answer.
// It waits for pods and webhooks, and writes nothing. With a blocker it reads only the scale, whose counts others may change.
func observe(ctx context.Context, c *caller, a *v1alpha1.Autoscaler, t target.Target, blocker *cause.Cause, previous history, now time.Time) observation {
	scale, ofScale := readScale(ctx, a, t)
	if blocker = cmp.Or(blocker, ofScale); blocker != nil {
		return observation{scale: scale, blocker: blocker, history: previous}
	}
	next := history{webhookFailures: map[string]int32{}, loadBaseline: previous.loadBaseline, pods: previous.pods}
	listPods := sync.OnceValues(func() (target.Pods, error) {
		pods, err := t.Pods(ctx, scale, previous.pods)
		next.pods = pods
		next.pods.Live = nil
		return pods, err
	})
	inputs := decide.Inputs{Now: now, Current: scale.Spec.Replicas, Replies: map[string]decide.Reply{}}
	if inputs.Current > 0 && decide.RecentlyAtZero(a, now) {
		pods, err := listPods()
		inputs.AwaitsFirstPod = err == nil && decide.AllStarting(pods.Live)
	}
	// At a count of 0, a ModelServer keeps its last pod for as long as its activator cannot start.
	hasLoad := !inputs.AwaitsFirstPod && (inputs.Current > 0 || hasReadyPod(scale, listPods))
	var waitingFailure string
	inputs.Waiting, waitingFailure = countWaiting(ctx, t)

	var estimate *decide.Load
	var pods []podLoad
	for {
		outcome := decide.Evaluate(&a.Spec.Policy, inputs)
		switch need := outcome.Need; {
		case need == nil:
			if a.Spec.Load != nil && inputs.Load == nil && min(outcome.Replicas, a.Spec.MaxReplicas) < inputs.Current {
				_, pods = readLoad(ctx, c, a, hasLoad, listPods, nil) // Only to know which pods are idle.
			}
			next.readings = readingsOf(pods)
			return observation{scale: scale, inputs: inputs, pods: pods, history: next}
		case a.Spec.Load != nil && inputs.Load == nil: // A webhook is sent the load, so it needs that first too.
			inputs.Load, estimate = new(decide.Load), new(decide.Load)
			*inputs.Load, pods = readLoad(ctx, c, a, hasLoad, listPods, previous.readings)
			inputs.Load.Sum, inputs.Load.Failure = inputs.Load.Sum+float64(inputs.Waiting), cmp.Or(inputs.Load.Failure, waitingFailure)
			if inputs.Waiting > 0 {
				inputs.Load.PodsRead++ // The activator's load can raise the count.
			}
			*estimate, next.loadBaseline = decide.EstimateLoad(*inputs.Load, previous.loadBaseline, inputs.Current)
		case need.Webhook == nil:
			return observation{scale: scale, blocker: new(cause.New(v1alpha1.ReasonInvalidSpec, "the policy needs spec.load")), history: previous}
		default:
			var reply decide.Reply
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

func hasReadyPod(scale *autoscalingv1.Scale, listPods podLister) bool {
	if scale.Status.Replicas == 0 {
		return false
	}
	pods, err := listPods()
	return err == nil && len(pods.Ready()) > 0
}

func readLoad(ctx context.Context, c *caller, a *v1alpha1.Autoscaler, hasLoad bool, listPods podLister, earlier map[types.UID]agentapi.Load,
) (decide.Load, []podLoad) {
	load := decide.Load{CapacityPerReplica: a.Spec.Load.CapacityPerReplica}
	if !hasLoad {
		return load, nil
	}
	pods, err := listPods()
	switch ready := pods.Ready(); {
	case err != nil:
		load.Failure = "reading the load: " + err.Error()
	case len(ready) == 0:
		load.Failure = "reading the load: no pod is ready"
	default:
		return c.scrapeLoad(ctx, a.Namespace, a.Spec.Load, ready, earlier)
	}
	return load, nil
}

func readingsOf(pods []podLoad) map[types.UID]agentapi.Load {
	readings := map[types.UID]agentapi.Load{}
	for _, p := range pods {
		if p.reading.PodUID != "" {
			readings[p.pod.UID] = p.reading
		}
	}
	return readings
}

func describeFleet(ctx context.Context, t target.Target, scale *autoscalingv1.Scale, load *decide.Load, listPods podLister) (fleet, error) {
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
