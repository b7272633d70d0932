// Package decide derives the status of a ModelServer on a Karmada hub from what its member clusters report.
// It is pure: it has no client and no clock.
package decide

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/karmada"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
)

// claimDelay is how long Karmada gets to find the policy of a new server, before the status says that there is none.
const claimDelay = 5 * time.Second

// Input is everything that a hub's status depends on. The order of its lists does not matter.
type Input struct {
	// Server has the previous status, from which times are carried over.
	Server *v1alpha1.ModelServer
	// Binding is nil if the server has none.
	Binding  *karmada.ResourceBinding
	Clusters []karmada.Cluster
	Now      time.Time
}

// rollUp is one evaluation of an Input.
type rollUp struct {
	Input
	// members are the chosen clusters. hosts are those, and any other cluster that still has pods of the server.
	members, hosts []member
	// own are the blockers that the hub finds itself, as opposed to those that members report.
	own     []v1alpha1.Blocker
	recheck time.Duration
}

// RollUp returns the status, and how soon the passing of time alone would change it, or 0 if it would not.
func RollUp(in Input) (status v1alpha1.ModelServerStatus, recheck time.Duration) {
	if in.Binding != nil && in.Binding.Spec.Resource.UID != string(in.Server.UID) {
		in.Binding = nil // It belongs to an earlier server of the same name.
	}
	r := &rollUp{Input: in}
	r.members, r.hosts = r.readMembers()
	r.own = r.ownBlockers()

	status = v1alpha1.ModelServerStatus{
		ObservedGeneration: in.Server.Generation,
		Conditions:         r.conditions(),
		Blockers:           slices.Clone(r.own),
		Warnings:           r.warnings(),
		Models:             r.models(),
		Selector:           labels.Set{v1alpha1.LabelServer: in.Server.Name}.String(),
	}
	for _, m := range r.members {
		status.Blockers = append(status.Blockers, m.blockers()...)
		status.Clusters = append(status.Clusters, m.summary())
	}
	for _, m := range r.hosts {
		status.Replicas += m.status.Replicas
		status.ReadyReplicas += m.status.ReadyReplicas
	}
	slices.SortStableFunc(status.Blockers, compare)
	status.Blockers = status.Blockers[:min(len(status.Blockers), cause.MaxBlockers)]
	status.ReplicaSummary = fmt.Sprintf("%d/%d", status.ReadyReplicas, r.desiredReplicas())
	return status, r.recheck
}

// compare puts the most actionable blocker first. Ties go to the first cluster by name, and a stable sort keeps each member's own order.
func compare(a, b v1alpha1.Blocker) int {
	return cmp.Or(cmp.Compare(priority(b.Reason), priority(a.Reason)), cmp.Compare(a.Cluster, b.Cluster))
}

// priority also ranks the two reasons that a condition can have without a blocker. As in a member, they outrank only a healthy start.
func priority(reason string) int {
	if reason == v1alpha1.ReasonRolledBack || reason == v1alpha1.ReasonProgressDeadlineExceeded {
		return cause.Waiting + 1
	}
	return cause.Priority(reason)
}

// desiredReplicas can exceed the spec's count, as it does when a policy gives each member all of them.
func (r *rollUp) desiredReplicas() (sum int32) {
	if len(r.members) == 0 || !r.isScheduled() || r.Server.Spec.Suspend {
		return manifest.Replicas(r.Server)
	}
	for _, m := range r.members {
		sum += m.replicas
	}
	return sum
}

// specReplicas is what Karmada divides, also while the server is suspended.
func (r *rollUp) specReplicas() int32 { return ptr.Deref(r.Server.Spec.Replicas, 1) }

// isScheduled reports whether the binding's clusters are the scheduler's answer to the server as it is now.
func (r *rollUp) isScheduled() bool {
	b := r.Binding
	if b == nil || b.Spec.Replicas != r.specReplicas() || r.scheduled().Status != metav1.ConditionTrue {
		return false
	}
	// Any change to the server's metadata gives the binding a new generation, and that must not interrupt Ready.
	wasReady := r.sameGeneration() && meta.IsStatusConditionTrue(r.Server.Status.Conditions, v1alpha1.ConditionReady)
	return b.Status.SchedulerObservedGeneration == b.Generation || wasReady
}

// scheduled returns the binding's condition of that name, or the zero Condition.
// Karmada leaves it false when a count that did not fit is set back: its scheduler finds nothing to do, and only notes the generation.
func (r *rollUp) scheduled() metav1.Condition {
	b := r.Binding
	c := ptr.Deref(meta.FindStatusCondition(b.Status.Conditions, karmada.ConditionScheduled), metav1.Condition{})
	var placed int32
	for _, target := range b.Spec.Clusters {
		placed += target.Replicas
	}
	if c.Status == metav1.ConditionFalse && b.Status.SchedulerObservedGeneration == b.Generation && placed == b.Spec.Replicas {
		c.Status = metav1.ConditionTrue
	}
	return c
}

func (r *rollUp) sameGeneration() bool {
	return r.Server.Status.ObservedGeneration == r.Server.Generation
}

func (r *rollUp) ownBlockers() (blockers []v1alpha1.Blocker) {
	add := func(cluster string, c cause.Cause) {
		if c.Reason != "" {
			blockers = append(blockers, v1alpha1.Blocker{Reason: c.Reason, Message: c.Message, Cluster: cluster, Since: r.since(cluster, c.Reason)})
		}
	}
	add("", r.schedulingCause())
	for _, m := range r.members {
		add(m.name, m.obstacle)
	}
	return blockers
}

// schedulingCause says why Karmada is not sending the server anywhere. It is the zero Cause if Karmada is.
func (r *rollUp) schedulingCause() cause.Cause {
	// A server whose policy is deleted goes on running in its members, but no later change reaches them.
	undelivered := r.Binding == nil || r.Binding.Spec.Replicas != r.specReplicas() ||
		slices.ContainsFunc(r.members, func(m member) bool { return m.obstacle.Reason == v1alpha1.ReasonPropagating })
	if undelivered && !karmada.IsClaimed(r.Server) && r.elapsed(r.Server.CreationTimestamp.Time, claimDelay) {
		return cause.New(v1alpha1.ReasonNotPropagated,
			"no PropagationPolicy or ClusterPropagationPolicy selects this server; create one, or correct its resourceSelectors")
	}
	if r.Binding == nil {
		return waitingFor("Karmada to create the ResourceBinding %q", karmada.BindingName(r.Server.Name))
	}
	switch scheduled := r.scheduled(); {
	case scheduled.Status == metav1.ConditionFalse:
		return cause.New(v1alpha1.ReasonNoClusterFits, "Karmada's scheduler cannot place the replicas: %s", scheduled.Message)
	case !r.isScheduled() || len(r.members) == 0 && r.specReplicas() > 0:
		return waitingFor("Karmada's scheduler to place the replicas")
	}
	return cause.Cause{}
}

// waitingFor is for a step of Karmada's. Some failures, such as that of an OverridePolicy, are in no status but only in an Event.
func waitingFor(format string, args ...any) cause.Cause {
	return cause.New(v1alpha1.ReasonPropagating, "waiting for %s; if this lasts, see the server's Events, and whether its policy is suspended", fmt.Sprintf(format, args...))
}

// since returns when one of the hub's own causes began. An edit starts the time again, since it may be the repair.
func (r *rollUp) since(cluster, reason string) metav1.Time {
	for _, old := range r.Server.Status.Blockers {
		if old.Cluster == cluster && old.Reason == reason && r.sameGeneration() {
			return old.Since
		}
	}
	return r.timestamp()
}

// timestamp returns the present time in whole seconds, as a status stores it.
func (r *rollUp) timestamp() metav1.Time { return metav1.NewTime(r.Now.Truncate(time.Second)) }

// elapsed reports whether the duration has passed since a time. If it has not, elapsed schedules a recheck for when it will have.
func (r *rollUp) elapsed(since time.Time, duration time.Duration) bool {
	left := since.Add(duration).Sub(r.Now)
	if left > 0 && (r.recheck == 0 || left < r.recheck) {
		r.recheck = left
	}
	return left <= 0
}
