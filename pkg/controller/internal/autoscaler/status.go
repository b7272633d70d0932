package autoscaler

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/autoscaler/decide"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/autoscaler/target"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/kube"
)

// The reasons of an Autoscaler's Events, beside those of its conditions.
const (
	eventScaled          = "Scaled"
	eventPolicyRecovered = "PolicyRecovered"
)

func statusOf(a *v1alpha1.Autoscaler, result scaleResult, lastScaleTime *metav1.Time, now time.Time) (status v1alpha1.AutoscalerStatus) {
	if result.blocker == nil {
		status = decide.Status(a, result.outcome, result.decision, result.err, now)
	} else {
		status = decide.BlockedStatus(a, *result.blocker, now)
	}
	if result.scale != nil {
		status.CurrentReplicas = result.scale.Status.Replicas
		if result.blocker != nil {
			status.DesiredReplicas = result.scale.Spec.Replicas
		}
	}
	status.LastScaleTime = cmp.Or(lastScaleTime, status.LastScaleTime)
	return status
}

// writeStatus writes a status that has changed, and records an Event for each new failure and for a recovery.
func (r *reconciler) writeStatus(ctx context.Context, a *v1alpha1.Autoscaler, status v1alpha1.AutoscalerStatus) error {
	if equality.Semantic.DeepEqual(a.Status, status) {
		return nil
	}
	updated := a.DeepCopy()
	updated.Status = status
	if err := r.client.Status().Update(ctx, updated); err != nil {
		return fmt.Errorf("writing the status: %w", kube.StaleIfGone(err))
	}
	change := func(kind string) (old, now metav1.Condition) {
		return ptr.Deref(meta.FindStatusCondition(a.Status.Conditions, kind), old), ptr.Deref(meta.FindStatusCondition(status.Conditions, kind), now)
	}
	if old, now := change(v1alpha1.ConditionReady); now.Status == metav1.ConditionFalse && old.Reason != now.Reason {
		r.events.Record(updated, nil, corev1.EventTypeWarning, now.Reason, now.Message)
	}
	if old, now := change(v1alpha1.ConditionDegraded); now.Status == metav1.ConditionTrue && old.Message != now.Message {
		r.events.Record(updated, nil, corev1.EventTypeWarning, now.Reason, now.Message)
	} else if now.Status == metav1.ConditionFalse && old.Status == metav1.ConditionTrue {
		r.events.Record(updated, nil, corev1.EventTypeNormal, eventPolicyRecovered, now.Message)
	}
	return nil
}

func (r *reconciler) recordScaled(a *v1alpha1.Autoscaler, t target.Target, result scaleResult) {
	why := "to keep it within the limits"
	if id := result.outcome.DecidedBy; id != "" {
		why = fmt.Sprintf("by policy %q", id)
	}
	r.events.Record(a, nil, corev1.EventTypeNormal, eventScaled,
		fmt.Sprintf("scaled %s from %d to %d %s", t, result.scale.Spec.Replicas, result.decision.Replicas, why))
}
