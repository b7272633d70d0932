package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// ModelServerRevision is an immutable record of all objects that one version
// of a ModelServer consists of. Only the controller writes revisions.
//
// +kubebuilder:object:root=true
type ModelServerRevision struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec   ModelServerRevisionSpec   `json:"spec"`
	Status ModelServerRevisionStatus `json:"status,omitzero"`
}

// ModelServerRevisionList is a list of ModelServerRevisions.
//
// +kubebuilder:object:root=true
type ModelServerRevisionList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []ModelServerRevision `json:"items"`
}

// LifecycleState says whether a revision may still have something running.
type LifecycleState string

// The values of LifecycleState. A revision goes from Active to Archived, and never back.
const (
	LifecycleActive   LifecycleState = "Active"
	LifecycleArchived LifecycleState = "Archived"
)

// ModelServerRevisionSpec is immutable, except for LifecycleState.
type ModelServerRevisionSpec struct {
	// Revision is the revision's number. Each new revision has a higher number than all before it.
	Revision int64 `json:"revision"`
	// InputHash identifies the inputs that the revision was made from.
	InputHash string `json:"inputHash"`
	// RollbackOf is set if this revision is a rollback. It is the number of the revision that it copies.
	RollbackOf int64 `json:"rollbackOf,omitempty"`
	// Phases are applied in order. Each waits until the one before it is ready.
	Phases []Phase `json:"phases"`
	// LifecycleState defaults to Active.
	LifecycleState LifecycleState `json:"lifecycleState,omitempty"`
}

// PhaseName names a step of a rollout.
type PhaseName string

// The phases, in their order. PhaseDeploy holds the Deployments and the Service; an add-on may be in any phase.
const (
	PhasePolicies      PhaseName = "policies"
	PhaseIdentity      PhaseName = "identity"
	PhaseConfiguration PhaseName = "configuration"
	PhaseDeploy        PhaseName = "deploy"
	PhasePublish       PhaseName = "publish"
)

// Phase is a set of objects that are applied together.
type Phase struct {
	// Name says which phase this is.
	Name PhaseName `json:"name"`
	// Objects are whole manifests.
	Objects []runtime.RawExtension `json:"objects"`
}

// ModelServerRevisionStatus says how far a revision's rollout got.
type ModelServerRevisionStatus struct {
	// Conditions are Progressing, Available and Succeeded.
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}
