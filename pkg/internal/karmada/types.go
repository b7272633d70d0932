// Package karmada declares the few fields of Karmada's kinds that the hub controller reads,
// and what the chart's Lua scripts report of a member's ModelServer. Importing Karmada's own module would pin our Kubernetes libraries to its.
//
// +kubebuilder:object:generate=true
package karmada

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// The kinds that only a hub has.
var (
	BindingKind = schema.GroupVersionKind{Group: "work.karmada.io", Version: "v1alpha2", Kind: "ResourceBinding"}
	ClusterKind = schema.GroupVersionKind{Group: "cluster.karmada.io", Version: "v1alpha1", Kind: "Cluster"}
)

// AddToScheme registers those kinds.
func AddToScheme(s *runtime.Scheme) error {
	s.AddKnownTypes(BindingKind.GroupVersion(), &ResourceBinding{}, &ResourceBindingList{})
	s.AddKnownTypes(ClusterKind.GroupVersion(), &Cluster{}, &ClusterList{})
	metav1.AddToGroupVersion(s, BindingKind.GroupVersion())
	metav1.AddToGroupVersion(s, ClusterKind.GroupVersion())
	return nil
}

// The conditions of a ResourceBinding and of a Cluster.
const (
	ConditionScheduled = "Scheduled"
	ConditionReady     = "Ready"
)

const bindingSuffix = "-modelserver"

// BindingName returns the name of a server's ResourceBinding.
func BindingName(server string) string { return server + bindingSuffix }

// ServerName is the inverse of [BindingName]. ok is false for the binding of another kind.
func ServerName(binding string) (name string, ok bool) {
	return strings.CutSuffix(binding, bindingSuffix)
}

// IsClaimed reports whether a PropagationPolicy or a ClusterPropagationPolicy has selected the server.
func IsClaimed(server *v1alpha1.ModelServer) bool {
	return metav1.HasAnnotation(server.ObjectMeta, "propagationpolicy.karmada.io/name") ||
		metav1.HasAnnotation(server.ObjectMeta, "clusterpropagationpolicy.karmada.io/name")
}

// ResourceBinding says to which clusters Karmada sends one object, and what each of them reports.
//
// +kubebuilder:object:root=true
type ResourceBinding struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec   BindingSpec   `json:"spec"`
	Status BindingStatus `json:"status"`
}

// ResourceBindingList is a list of ResourceBindings.
//
// +kubebuilder:object:root=true
type ResourceBindingList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`

	Items []ResourceBinding `json:"items"`
}

// BindingSpec names the object, and the clusters that the scheduler chose for its replicas.
type BindingSpec struct {
	Resource ObjectReference `json:"resource"`
	Replicas int32           `json:"replicas"`
	Clusters []TargetCluster `json:"clusters"`
}

// ObjectReference identifies the object of a binding.
type ObjectReference struct {
	UID string `json:"uid"`
}

// TargetCluster is a chosen cluster, and its share of the replicas.
type TargetCluster struct {
	Name     string `json:"name"`
	Replicas int32  `json:"replicas"`
}

// BindingStatus has the scheduler's result and the members' reports.
type BindingStatus struct {
	SchedulerObservedGeneration int64              `json:"schedulerObservedGeneration"`
	Conditions                  []metav1.Condition `json:"conditions"`
	AggregatedStatus            []MemberStatus     `json:"aggregatedStatus"`
}

// MemberStatus is what Karmada last heard from one member. It stays as it is when the member becomes unreachable.
type MemberStatus struct {
	ClusterName string `json:"clusterName"`
	// AppliedMessage is the member's refusal if Applied is false. It is empty before the first attempt.
	Applied        bool   `json:"applied"`
	AppliedMessage string `json:"appliedMessage"`
	// Status is a [Report] in the binding of a ModelServer. Other kinds have other fields.
	Status runtime.RawExtension `json:"status"`
}

// Report is what files/karmada/status.lua makes of a member's ModelServer.
//
// +kubebuilder:object:generate=false
type Report struct {
	// HubGeneration is the hub's generation that the member's copy was made from.
	HubGeneration int64 `json:"hubGeneration"`
	// Generation is that of the copy. Compare it with Status.ObservedGeneration.
	Generation int64 `json:"generation"`
	// AssignedReplicas is the share that Karmada gave the copy, if it gave one. DesiredReplicas is the copy's spec.replicas.
	// They differ after an OverridePolicy, or a member's own Autoscaler, has changed the count.
	AssignedReplicas *int32 `json:"assignedReplicas"`
	DesiredReplicas  int32  `json:"desiredReplicas"`
	// Status is as much of the copy's status as fits in its share of the binding.
	Status v1alpha1.ModelServerStatus `json:"status"`
}

// Cluster is a member cluster.
//
// +kubebuilder:object:root=true
type Cluster struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Status ClusterStatus `json:"status"`
}

// ClusterList is a list of Clusters.
//
// +kubebuilder:object:root=true
type ClusterList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`

	Items []Cluster `json:"items"`
}

// ClusterStatus says whether Karmada can reach a cluster.
type ClusterStatus struct {
	Conditions []metav1.Condition `json:"conditions"`
}
