package decide

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/karmada"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
)

// member is a cluster that Karmada has sent the server to, or is to.
type member struct {
	name string
	// replicas is how many pods it is to run.
	replicas int32
	// status is what the member reports. It is empty if the member is unreachable or has refused the server.
	status v1alpha1.ModelServerStatus
	// obstacle says why status does not describe the hub's current generation. It is the zero Cause if it does.
	// The pods and models in an outdated status still count, but its blockers and its Ready condition do not.
	obstacle cause.Cause
}

// readMembers returns the chosen clusters, and those together with the others that still have pods. Both are sorted by name.
// After a failover, Karmada leaves the server in the evicted cluster until the new one is healthy, or for good.
func (r *rollUp) readMembers() (members, hosts []member) {
	if r.Binding == nil {
		return nil, nil
	}
	for _, target := range r.Binding.Spec.Clusters {
		members = append(members, r.readMember(target))
	}
	for _, heard := range r.Binding.Status.AggregatedStatus {
		if slices.ContainsFunc(members, func(m member) bool { return m.name == heard.ClusterName }) {
			continue
		}
		if evicted := r.readMember(karmada.TargetCluster{Name: heard.ClusterName}); evicted.status.Replicas > 0 {
			hosts = append(hosts, evicted)
		}
	}
	byName := func(a, b member) int { return cmp.Compare(a.name, b.name) }
	slices.SortFunc(members, byName)
	hosts = append(hosts, members...)
	slices.SortFunc(hosts, byName)
	return members, hosts
}

func (r *rollUp) readMember(target karmada.TargetCluster) member {
	m := member{name: target.Name, replicas: target.Replicas}
	if m.obstacle = r.unreachable(target.Name); m.obstacle.Reason != "" {
		return m
	}
	var heard karmada.MemberStatus
	all := r.Binding.Status.AggregatedStatus
	if i := slices.IndexFunc(all, func(s karmada.MemberStatus) bool { return s.ClusterName == target.Name }); i >= 0 {
		heard = all[i]
	}
	if !heard.Applied && heard.AppliedMessage != "" {
		m.obstacle = refusal(heard.AppliedMessage)
		return m
	}
	var report karmada.Report
	if len(heard.Status.Raw) == 0 {
		m.obstacle = waitingFor("Karmada to deliver the server")
		return m
	}
	if json.Unmarshal(heard.Status.Raw, &report) != nil || report.Generation == 0 {
		m.obstacle = cause.New(v1alpha1.ReasonPropagating,
			"Karmada reports a status that the hub controller cannot read; check that only the chart's ResourceInterpreterCustomization targets ModelServers")
		return m
	}
	m.status = report.Status
	switch {
	case report.HubGeneration != r.Server.Generation || ptr.Deref(report.AssignedReplicas, target.Replicas) != target.Replicas:
		m.obstacle = waitingFor("Karmada to deliver generation %d", r.Server.Generation)
	case report.Status.ObservedGeneration != report.Generation || m.condition(v1alpha1.ConditionReady) == nil:
		m.obstacle = cause.New(v1alpha1.ReasonPropagating,
			"the cluster's controller has not seen generation %d; if this lasts, check that the controller runs there", r.Server.Generation)
	default:
		m.replicas = report.DesiredReplicas
	}
	return m
}

// unreachable returns the zero Cause for a cluster that is ready.
func (r *rollUp) unreachable(name string) cause.Cause {
	i := slices.IndexFunc(r.Clusters, func(c karmada.Cluster) bool { return c.Name == name })
	if i < 0 {
		return cause.New(v1alpha1.ReasonClusterUnreachable, "the cluster is not joined to the hub, so its replicas do not count")
	}
	ready := ptr.Deref(meta.FindStatusCondition(r.Clusters[i].Status.Conditions, karmada.ConditionReady),
		metav1.Condition{Message: "it has not been checked yet"})
	if ready.Status == metav1.ConditionTrue {
		return cause.Cause{}
	}
	return cause.New(v1alpha1.ReasonClusterUnreachable, "Karmada finds the cluster not ready, so its replicas do not count, though they may still serve: %s", ready.Message)
}

func refusal(message string) cause.Cause {
	if strings.Contains(message, `no matches for kind "ModelServer"`) || strings.Contains(message, "could not find the requested resource") {
		return cause.New(v1alpha1.ReasonApplyFailed, "the cluster does not know the kind ModelServer; install the chart there. %s", message)
	}
	return cause.New(v1alpha1.ReasonApplyFailed, "Karmada cannot apply the server: %s", message)
}

func (m member) isCurrent() bool { return m.obstacle.Reason == "" }

// condition returns one of the member's conditions, or nil.
func (m member) condition(kind string) *metav1.Condition {
	return meta.FindStatusCondition(m.status.Conditions, kind)
}

func (m member) has(kind string, status metav1.ConditionStatus) bool {
	return meta.IsStatusConditionPresentAndEqual(m.status.Conditions, kind, status)
}

// blockers returns the blockers that the member reports, each with the cluster's name.
func (m member) blockers() (blockers []v1alpha1.Blocker) {
	if !m.isCurrent() {
		return nil
	}
	for _, b := range m.status.Blockers {
		b.Cluster, b.Message = m.name, cause.Cut(b.Message)
		blockers = append(blockers, b)
	}
	return blockers
}

func (m member) summary() v1alpha1.ClusterStatus {
	s := v1alpha1.ClusterStatus{
		Name: m.name, Replicas: m.replicas, ReadyReplicas: m.status.ReadyReplicas, Available: m.has(v1alpha1.ConditionAvailable, metav1.ConditionTrue),
		Reason: m.obstacle.Reason, Message: m.obstacle.Message,
	}
	if m.isCurrent() {
		ready := m.condition(v1alpha1.ConditionReady)
		s.Reason, s.Message = ready.Reason, cause.Cut(ready.Message)
	}
	return s
}
