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

// ModelServerRevisionSpec is immutable, except for LifecycleState and for an absent Server.
type ModelServerRevisionSpec struct {
	// Revision is the revision's number. Each new revision has a higher number than all before it.
	Revision int64 `json:"revision"`
	// InputHash identifies the inputs that the revision was made from.
	InputHash string `json:"inputHash"`
	// RollbackOf is set if this revision is a rollback. It is the number of the revision that it copies.
	RollbackOf int64 `json:"rollbackOf,omitempty"`
	// Server is the [ModelServerSpec] that the objects were made from, with the names of the ConfigMaps' snapshots,
	// and without the fields that make no revision. It may be absent, and is then added at most once.
	Server *runtime.RawExtension `json:"server,omitempty"`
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

// ModelServerRevisionStatus says how far a revision's rollout got, and what the revision has served.
type ModelServerRevisionStatus struct {
	// Conditions are Progressing, Available and Succeeded.
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Pins say which model each source without a digest gave at its first fetch. All of the revision's pods get that model.
	Pins []Pin `json:"pins,omitempty"`
	// Models are the periods in which the revision's pods served each model, the oldest first. At most 64 are kept.
	Models []ServedModel `json:"models,omitempty"`
	// RecordedSince is set if Models may lack periods before this time, because they were dropped or never recorded.
	RecordedSince *metav1.Time `json:"recordedSince,omitempty"`
}

// Pin is the model that a source gave at its first fetch.
type Pin struct {
	// Name is the pin's name in the pods' annotation [AnnotationPins].
	Name string `json:"name"`
	// Digest is the model's digest.
	Digest string `json:"digest"`
	// Version is the commit or the manifest's digest that the model came from, if the source has those.
	Version string `json:"version,omitempty"`
	// Names is a hash of the files' names, for an unsigned model.
	Names string `json:"names,omitempty"`
}

// ServedModel is a period in which at least one pod of a revision served a model.
type ServedModel struct {
	// Path, Digest and Signer are as in a [ModelStatus].
	Path   string `json:"path"`
	Digest string `json:"digest"`
	Signer string `json:"signer,omitempty"`
	// ServedFrom is the start of the period.
	ServedFrom metav1.Time `json:"servedFrom"`
	// ServedUntil is the end of the period. It is nil while the period lasts.
	ServedUntil *metav1.Time `json:"servedUntil,omitempty"`
}
