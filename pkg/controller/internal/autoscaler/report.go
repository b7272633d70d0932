package autoscaler

import (
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/autoscaler/target"
	"github.com/modelkeel/modelkeel/pkg/internal/apply"
)

// The reasons of an Autoscaler's Events, beside those of its conditions.
const (
	eventScaled          = "Scaled"
	eventPolicyRecovered = "PolicyRecovered"
)

// writeStatus writes a status that has changed, and makes Events of what is new in it.
func (r *scaler) writeStatus(ctx context.Context, a *v1alpha1.Autoscaler, m *memory, status v1alpha1.AutoscalerStatus) error {
	before := a.Status
	if status.LastScaleTime = cmp.Or(m.lastScale, status.LastScaleTime); equality.Semantic.DeepEqual(before, status) {
		return nil
	}
	a.Status = status
	if err := r.client.Status().Update(ctx, a); err != nil {
		return fmt.Errorf("writing the status: %w", apply.StaleIfGone(err))
	}
	both := func(kind string) (old, now metav1.Condition) {
		return ptr.Deref(meta.FindStatusCondition(before.Conditions, kind), old), ptr.Deref(meta.FindStatusCondition(status.Conditions, kind), now)
	}
	if old, now := both(v1alpha1.ConditionReady); now.Status == metav1.ConditionFalse && old.Reason != now.Reason {
		r.event(a, corev1.EventTypeWarning, now.Reason, now.Message)
	}
	if old, now := both(v1alpha1.ConditionDegraded); now.Status == metav1.ConditionTrue && old.Message != now.Message {
		r.event(a, corev1.EventTypeWarning, now.Reason, now.Message)
	} else if now.Status == metav1.ConditionFalse && old.Status == metav1.ConditionTrue {
		r.event(a, corev1.EventTypeNormal, eventPolicyRecovered, now.Message)
	}
	return nil
}

func (r *scaler) announceScale(a *v1alpha1.Autoscaler, t target.Target, from, to int32, policy string) {
	why := "to keep it within the limits"
	if policy != "" {
		why = fmt.Sprintf("by policy %q", policy)
	}
	r.event(a, corev1.EventTypeNormal, eventScaled, fmt.Sprintf("scaled %s from %d to %d %s", t, from, to, why))
}

func (r *scaler) event(a *v1alpha1.Autoscaler, kind, reason, note string) {
	r.events.Record(a, nil, kind, reason, note)
}
