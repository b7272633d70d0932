package autoscaler

import (
	"context"
	"fmt"
	"time"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/autoscaler/decide"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/autoscaler/target"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
)

// scaleResult is how a round ended.
type scaleResult struct {
	// scale is the target's before any change. It is nil if it could not be read.
	scale *autoscalingv1.Scale
	// blocker says why the policy was not evaluated. If it is set, the fields below are empty.
	blocker *cause.Cause

	// load is nil if the policy did not need it.
	load     *decide.Load
	outcome  decide.Outcome
	decision decide.Decision
	// err is the error from setting the count.
	err error
}

// scaled reports whether the target's count was changed.
func (r scaleResult) scaled() bool {
	return r.blocker == nil && r.err == nil && r.decision.Replicas != r.scale.Spec.Replicas
}

// scaleTarget decides the count from an observation, and sets it. A target changes with each of
// its pods, so conflicts are common: it then reads the scale again, and does not wait for the next round.
func scaleTarget(ctx context.Context, c client.Client, a *v1alpha1.Autoscaler, t target.Target, observed observation, window decide.Window, now time.Time) scaleResult {
	result, retrying := scaleResult{scale: observed.scale, blocker: observed.blocker}, false
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		if retrying {
			scale, blocker := readScale(ctx, a, t)
			result = scaleResult{scale: scale, blocker: blocker}
		}
		retrying = true
		if result.blocker != nil {
			return nil
		}
		inputs := observed.inputs
		inputs.Current = result.scale.Spec.Replicas
		result.load, result.outcome = inputs.Load, decide.Evaluate(&a.Spec.Policy, inputs)
		result.decision = decide.Decide(&a.Spec, result.outcome.Answer, inputs.Current, window, now)
		if result.decision.Replicas == inputs.Current {
			return nil
		}
		if replicas := result.decision.Replicas; 0 < replicas && replicas < inputs.Current && t.ObeysDeletionCost() {
			setDeletionCosts(ctx, c, observed.pods)
		}
		return t.SetReplicas(ctx, result.scale, result.decision.Replicas)
	})
	if err != nil {
		result.err = fmt.Errorf("setting the count of %s: %w", t, err)
	}
	return result
}
