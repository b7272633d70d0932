package decide

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
)

func (r *rollUp) conditions() []metav1.Condition {
	conditions := slices.Clone(r.Server.Status.Conditions)
	set := func(kind string, c metav1.Condition) {
		c.Type, c.ObservedGeneration, c.LastTransitionTime = kind, r.Server.Generation, r.timestamp()
		meta.SetStatusCondition(&conditions, c)
	}
	ready := r.ready()
	stalled := r.stalled(ready)
	reconciling := condition(metav1.ConditionFalse, stalled.Reason, "")
	if ready.Status != metav1.ConditionTrue && stalled.Status != metav1.ConditionTrue {
		reconciling = condition(metav1.ConditionTrue, ready.Reason, ready.Message)
	}
	set(v1alpha1.ConditionReady, ready)
	set(v1alpha1.ConditionAvailable, r.available(ready))
	set(v1alpha1.ConditionReconciling, reconciling)
	set(v1alpha1.ConditionStalled, stalled)
	// An OverridePolicy can give one member models that the hub's spec does not have.
	if len(r.Server.Spec.Models) > 0 || slices.ContainsFunc(r.hosts, func(m member) bool { return m.condition(v1alpha1.ConditionModelVerified) != nil }) {
		set(v1alpha1.ConditionModelVerified, r.modelVerified(ready))
	} else {
		meta.RemoveStatusCondition(&conditions, v1alpha1.ConditionModelVerified)
	}
	set(v1alpha1.ConditionReferencedDataReady, r.trueUnlessFalse(v1alpha1.ConditionReferencedDataReady, v1alpha1.ReasonResolved, "no cluster reports missing data"))
	set(v1alpha1.ConditionQuotaGranted, r.trueUnlessFalse(v1alpha1.ConditionQuotaGranted, v1alpha1.ReasonGranted, "no cluster reports a pod that is refused for quota"))
	return conditions
}

func (r *rollUp) ready() metav1.Condition {
	causes := slices.Concat(r.own, r.reported(v1alpha1.ConditionReady, metav1.ConditionFalse), r.reported(v1alpha1.ConditionReady, metav1.ConditionUnknown))
	switch {
	case len(causes) > 0:
		return worst(metav1.ConditionFalse, causes)
	case r.desiredReplicas() == 0:
		reason, message := manifest.WhyIdle(r.Server)
		return condition(metav1.ConditionTrue, reason, message)
	}
	return condition(metav1.ConditionTrue, v1alpha1.ReasonRolledOut, fmt.Sprintf("every chosen cluster has rolled out generation %d", r.Server.Generation))
}

func (r *rollUp) available(ready metav1.Condition) metav1.Condition {
	switch {
	case slices.ContainsFunc(r.hosts, func(m member) bool { return m.has(v1alpha1.ConditionAvailable, metav1.ConditionTrue) }):
		return condition(metav1.ConditionTrue, v1alpha1.ReasonStableInstanceFound, "at least one replica serves")
	case ready.Reason == v1alpha1.ReasonRolledOut:
		return condition(metav1.ConditionFalse, v1alpha1.ReasonNoAvailablePlacements, "no replica serves")
	}
	return condition(metav1.ConditionFalse, ready.Reason, ready.Message)
}

// stalled gives each of the hub's own causes time to end, even a refusal, since Karmada tries again.
func (r *rollUp) stalled(ready metav1.Condition) metav1.Condition {
	causes := r.reported(v1alpha1.ConditionStalled, metav1.ConditionTrue)
	deadline := r.Server.Spec.ProgressDeadlineSeconds
	for _, b := range r.own {
		switch serious := cause.Priority(b.Reason) >= cause.Serious; {
		case serious && r.elapsed(b.Since.Time, cause.StallDelay):
			causes = append(causes, b)
		case !serious && deadline != nil && r.elapsed(b.Since.Time, time.Duration(*deadline)*time.Second):
			b.Reason, b.Message = v1alpha1.ReasonProgressDeadlineExceeded, "the rollout made no progress within progressDeadlineSeconds: "+b.Message
			causes = append(causes, b)
		}
	}
	if len(causes) == 0 || ready.Status == metav1.ConditionTrue {
		return condition(metav1.ConditionFalse, ready.Reason, "")
	}
	return worst(metav1.ConditionTrue, causes)
}

// modelVerified is the worst of the members' conditions. It is about the pods that run now, so an outdated status counts too.
func (r *rollUp) modelVerified(ready metav1.Condition) metav1.Condition {
	byStatus := map[metav1.ConditionStatus][]v1alpha1.Blocker{}
	for _, m := range r.hosts {
		unreported := condition(metav1.ConditionUnknown, m.obstacle.Reason, m.obstacle.Message)
		if m.isCurrent() {
			unreported = condition(metav1.ConditionUnknown, v1alpha1.ReasonUnverifiedPods, "the cluster's copy of the server lists no models")
		}
		if c := ptr.Deref(m.condition(v1alpha1.ConditionModelVerified), unreported); c.Reason != v1alpha1.ReasonScaledToZero && c.Reason != v1alpha1.ReasonSuspended {
			byStatus[c.Status] = append(byStatus[c.Status], v1alpha1.Blocker{Cluster: m.name, Reason: c.Reason, Message: c.Message})
		}
	}
	for _, status := range []metav1.ConditionStatus{metav1.ConditionFalse, metav1.ConditionUnknown} {
		if len(byStatus[status]) > 0 {
			return worst(status, byStatus[status])
		}
	}
	if len(byStatus) == 0 {
		return condition(metav1.ConditionUnknown, ready.Reason, "no pod runs that could check the models")
	}
	const passed = "the last check of every running pod passed, in every chosen cluster"
	if slices.ContainsFunc(byStatus[metav1.ConditionTrue], func(b v1alpha1.Blocker) bool { return b.Reason == v1alpha1.ReasonPinned }) {
		return condition(metav1.ConditionTrue, v1alpha1.ReasonPinned, passed+"; an unsigned model is checked against each cluster's first fetch")
	}
	return condition(metav1.ConditionTrue, v1alpha1.ReasonVerified, passed)
}

// trueUnlessFalse is for a condition that is true until a member says that it is false.
func (r *rollUp) trueUnlessFalse(kind, reason, message string) metav1.Condition {
	if causes := r.reported(kind, metav1.ConditionFalse); len(causes) > 0 {
		return worst(metav1.ConditionFalse, causes)
	}
	return condition(metav1.ConditionTrue, reason, message)
}

// reported returns a condition of each current member in which it has the given status, as a blocker that can be ranked.
func (r *rollUp) reported(kind string, status metav1.ConditionStatus) (causes []v1alpha1.Blocker) {
	for _, m := range r.members {
		if m.isCurrent() && m.has(kind, status) {
			causes = append(causes, v1alpha1.Blocker{Cluster: m.name, Reason: m.condition(kind).Reason, Message: m.condition(kind).Message})
		}
	}
	return causes
}

// worst returns a condition with the reason and the message of the most actionable cause.
func worst(status metav1.ConditionStatus, causes []v1alpha1.Blocker) metav1.Condition {
	top := slices.MinFunc(causes, compare)
	return condition(status, top.Reason, inCluster(top.Cluster, top.Message))
}

func inCluster(cluster, message string) string {
	if cluster != "" {
		message = fmt.Sprintf("cluster %q: %s", cluster, message)
	}
	return cause.Cut(message)
}

func condition(status metav1.ConditionStatus, reason, message string) metav1.Condition {
	return metav1.Condition{Status: status, Reason: reason, Message: message}
}
