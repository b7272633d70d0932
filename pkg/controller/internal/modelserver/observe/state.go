package observe

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/refdata"
	"github.com/modelkeel/modelkeel/pkg/internal/server/revision"
)

// State is what the cache had for one server at the start of a reconcile. Nothing changes it afterwards.
type State struct {
	Server    *v1alpha1.ModelServer
	Revisions revision.State
	// Objects were applied for the server, from any revision. For an add-on there is only the metadata.
	Objects manifest.Set
	// LiveExtras are the workloads and Services of a canary and of the activator. They are not among Objects.
	LiveExtras manifest.Set
	// Snapshots has the metadata of the server's snapshots, by name.
	Snapshots map[string]manifest.Object
	// Imported has the metadata of the imported copies that the server owns, by their sources.
	Imported map[refdata.ID]manifest.Object
	// Pods are those that run the server, as stable pods or as a canary. Activators are the others.
	Pods, Activators []corev1.Pod
}

// AllPods returns the server's pods and the activator's. The result must not be changed.
func (s *State) AllPods() []corev1.Pod { return append(slices.Clip(s.Pods), s.Activators...) }

// add adds an object if it is the server's. If an add-on is a Service or a workload, those
// kinds are listed twice: add-ons are taken from the metadata, and other objects from the typed list.
func (s *State) add(object manifest.Object) {
	_, listedAsAddon := object.(*metav1.PartialObjectMetadata)
	switch {
	case listedAsAddon != manifest.IsAddon(object), !manifest.BelongsTo(object, s.Server):
	case manifest.IsExtra(object) && !listedAsAddon:
		s.LiveExtras = append(s.LiveExtras, object)
	default:
		s.Objects = append(s.Objects, object)
	}
}
