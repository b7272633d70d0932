package decide

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// Window holds the recent answers that keep a count from falling: those within scaleDownDelay
// that are higher than all later ones, the oldest first.
type Window []pastAnswer

type pastAnswer struct {
	at       time.Time
	replicas int32
}

// Decision is an answer after the limits and scaleDownDelay.
type Decision struct {
	Replicas int32
	// Limit is ReasonTooFewReplicas or ReasonTooManyReplicas if the answer lay outside the limits.
	Limit string
	// Delayed is true if the count would be lower without scaleDownDelay.
	Delayed bool
	// Window is the argument for the next call of [Decide].
	Window Window
}

// Decide applies the limits and scaleDownDelay. With an empty window, as after a restart,
// the current count is treated as an answer just given, so the delay starts again.
func Decide(spec *v1alpha1.AutoscalerSpec, answer Answer, current int32, window Window, now time.Time) Decision {
	least, most := minReplicas(spec), spec.MaxReplicas
	clamp := func(replicas int32) int32 { return max(least, min(most, replicas)) }
	if len(window) == 0 {
		window = Window{{now, current}}
	}
	wanted, recorded := answer.Replicas, answer.Replicas
	if answer.NoScaleDown {
		// The window repeats the last real answer. If it recorded the current count, an occasional failure would prevent every scale-down.
		wanted, recorded = max(wanted, current), max(recorded, window[len(window)-1].replicas)
	}
	recorded = clamp(recorded)
	delay := ptr.Deref(spec.ScaleDownDelay, metav1.Duration{}).Duration
	window = slices.DeleteFunc(slices.Clone(window), func(m pastAnswer) bool { return m.replicas <= recorded || now.Sub(m.at) >= delay })
	window = append(window, pastAnswer{now, recorded})

	d := Decision{Replicas: clamp(max(wanted, min(current, window[0].replicas))), Window: window}
	d.Delayed = d.Replicas > clamp(wanted)
	if wanted < least {
		d.Limit = v1alpha1.ReasonTooFewReplicas
	} else if wanted > most {
		d.Limit = v1alpha1.ReasonTooManyReplicas
	}
	return d
}

// ScaledToZeroByHand reports whether someone else has scaled the target to zero. It is false
// if the Autoscaler itself did so, before its minReplicas was raised.
func ScaledToZeroByHand(a *v1alpha1.Autoscaler, current int32) bool {
	return current == 0 && minReplicas(&a.Spec) > 0 && !scaledToZeroByPolicy(&a.Status)
}

// scaledToZeroByPolicy reports whether the last decision was for zero, or was a scale-up from zero that failed.
// The condition ScalingLimited shows that there has been a decision.
func scaledToZeroByPolicy(status *v1alpha1.AutoscalerStatus) bool {
	ready := ptr.Deref(meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady), metav1.Condition{})
	return meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionScalingLimited) != nil &&
		(status.DesiredReplicas == 0 || status.CurrentReplicas == 0 && ready.Reason == v1alpha1.ReasonApplyFailed)
}

func minReplicas(spec *v1alpha1.AutoscalerSpec) int32 { return ptr.Deref(spec.MinReplicas, 1) }
