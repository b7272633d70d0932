package diagnose

import (
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/cause"
)

// patience is how long a serious cause may last before the server is stalled: a repair may be seconds behind.
const patience = time.Minute

func (d *diagnosis) conditions(blockers []v1alpha1.Blocker) []metav1.Condition {
	ready := d.ready(blockers)
	stalled := d.stalled(blockers, ready)
	reconciling := condition(metav1.ConditionFalse, stalled.Reason, "")
	if ready.Status != metav1.ConditionTrue && stalled.Status != metav1.ConditionTrue {
		reconciling = condition(metav1.ConditionTrue, ready.Reason, ready.Message)
	}

	var conditions []metav1.Condition
	add := func(kind string, c metav1.Condition) {
		c.Type, c.ObservedGeneration, c.LastTransitionTime = kind, d.Server.Generation, d.stamp()
		if old := meta.FindStatusCondition(d.Server.Status.Conditions, kind); old != nil && old.Status == c.Status {
			c.LastTransitionTime = old.LastTransitionTime
		}
		conditions = append(conditions, c)
	}
	add(v1alpha1.ConditionReady, ready)
	add(v1alpha1.ConditionAvailable, d.available(blockers))
	add(v1alpha1.ConditionReconciling, reconciling)
	add(v1alpha1.ConditionStalled, stalled)
	if len(d.Server.Spec.Models) > 0 {
		add(v1alpha1.ConditionModelVerified, d.modelVerified())
	}
	return conditions
}

func (d *diagnosis) ready(blockers []v1alpha1.Blocker) metav1.Condition {
	if r := d.Rollback; r != nil {
		// What it undid, and its own pods' start, are no news. Anything worse is.
		blockers = slices.DeleteFunc(slices.Clone(blockers), func(b v1alpha1.Blocker) bool {
			return cause.Priority(b.Reason) <= cause.Routine || b.Revision != 0 && b.Revision <= r.From
		})
		if len(blockers) == 0 {
			return condition(metav1.ConditionFalse, v1alpha1.ReasonRolledBack, cause.Cut(fmt.Sprintf(
				"went back from revision %d to %d, which holds until the spec or its ConfigMaps change (%s: %s)", r.From, r.To, r.Reason, r.Message)))
		}
	}
	switch {
	case len(blockers) > 0:
		return condition(metav1.ConditionFalse, blockers[0].Reason, blockers[0].Message)
	case d.wanted() == 0:
		return condition(metav1.ConditionTrue, v1alpha1.ReasonScaledToZero, "no replica is wanted")
	}
	return condition(metav1.ConditionTrue, v1alpha1.ReasonRolledOut,
		fmt.Sprintf("revision %d has %s available", d.LatestRevision, replicas(d.wanted())))
}

func (d *diagnosis) available(blockers []v1alpha1.Blocker) metav1.Condition {
	switch {
	case slices.ContainsFunc(d.Deployments, func(d *appsv1.Deployment) bool { return d.Status.AvailableReplicas > 0 }):
		return condition(metav1.ConditionTrue, v1alpha1.ReasonStableInstanceFound, "at least one replica serves")
	case d.wanted() == 0:
		return condition(metav1.ConditionFalse, v1alpha1.ReasonScaledToZero, "no replica is wanted")
	case len(blockers) > 0:
		return condition(metav1.ConditionFalse, blockers[0].Reason, blockers[0].Message)
	}
	return condition(metav1.ConditionFalse, v1alpha1.ReasonNoAvailablePlacements, "no replica serves")
}

func (d *diagnosis) stalled(blockers []v1alpha1.Blocker, ready metav1.Condition) metav1.Condition {
	if ready.Reason == v1alpha1.ReasonRolledBack {
		return condition(metav1.ConditionTrue, ready.Reason, ready.Message)
	}
	for _, b := range blockers {
		if priority := cause.Priority(b.Reason); priority >= cause.Fatal || priority >= cause.Serious && d.lasted(b.Since.Time, patience) {
			return condition(metav1.ConditionTrue, b.Reason, b.Message)
		}
	}
	if d.Rollback != nil {
		return condition(metav1.ConditionTrue, v1alpha1.ReasonRolledBack, ready.Message)
	}
	if len(blockers) > 0 && slices.ContainsFunc(d.Deployments, pastDeadline) {
		return condition(metav1.ConditionTrue, v1alpha1.ReasonProgressDeadlineExceeded,
			cause.Cut("the rollout made no progress within progressDeadlineSeconds: "+ready.Message))
	}
	return condition(metav1.ConditionFalse, ready.Reason, "")
}

func pastDeadline(d *appsv1.Deployment) bool {
	return d.Status.ObservedGeneration >= d.Generation &&
		deploymentCondition(d, appsv1.DeploymentProgressing).Reason == v1alpha1.ReasonProgressDeadlineExceeded
}

func condition(status metav1.ConditionStatus, reason, message string) metav1.Condition {
	return metav1.Condition{Status: status, Reason: reason, Message: message}
}

func replicas(count int32) string {
	if count == 1 {
		return "1 replica"
	}
	return fmt.Sprintf("%d replicas", count)
}
