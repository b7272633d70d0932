package revision

import (
	"cmp"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/names"
	"github.com/modelkeel/modelkeel/pkg/internal/server/refdata"
)

// History is the list of a server's revisions, the oldest first.
type History []*Revision

// Updated returns the server's history, given the revisions that have its label. It decodes only those that h lacks.
func (h History) Updated(server *v1alpha1.ModelServer, labelled []v1alpha1.ModelServerRevision) History {
	updated := make(History, 0, len(labelled))
	for i := range labelled {
		if stored := &labelled[i]; BelongsTo(stored, server) {
			updated = append(updated, h.Find(stored.Spec.Revision).Updated(stored))
		}
	}
	slices.SortFunc(updated, func(a, b *Revision) int { return cmp.Compare(a.Spec.Revision, b.Spec.Revision) })
	return updated
}

// BelongsTo reports whether a revision is the server's. It checks the name too, because the label can be edited.
func BelongsTo(stored *v1alpha1.ModelServerRevision, server *v1alpha1.ModelServer) bool {
	return stored.Labels[v1alpha1.LabelServer] == server.Name && stored.Name == names.Revision(server.Name, stored.Spec.Revision)
}

// Newest returns the revision with the highest number, or nil.
func (h History) Newest() *Revision {
	if len(h) == 0 {
		return nil
	}
	return h[len(h)-1]
}

// Find returns the revision with the number, or nil.
func (h History) Find(number int64) *Revision {
	if i, found := slices.BinarySearchFunc(h, number, func(r *Revision, n int64) int { return cmp.Compare(r.Spec.Revision, n) }); found {
		return h[i]
	}
	return nil
}

// Numbers returns the revisions' numbers.
func (h History) Numbers() []int64 {
	numbers := make([]int64, len(h))
	for i, r := range h {
		numbers[i] = r.Spec.Revision
	}
	return numbers
}

// LastSuccess returns the number of the newest revision that has succeeded, or 0.
func (h History) LastSuccess() int64 {
	for _, r := range slices.Backward(h) {
		if r.Succeeded {
			return r.Spec.Revision
		}
	}
	return 0
}

// lastServed returns the newest revision that has succeeded with a pod, or nil.
func (h History) lastServed() *Revision {
	for _, r := range slices.Backward(h) {
		if r.Served {
			return r
		}
	}
	return nil
}

// RevisionOf returns the number of the newest revision that has the pod's template, or 0.
func (h History) RevisionOf(pod *corev1.Pod) int64 {
	for _, r := range slices.Backward(h) {
		if r.HasTemplateOf(pod) {
			return r.Spec.Revision
		}
	}
	return 0
}

// SharingTemplateOf returns the numbers of all revisions that have the pod's template.
func (h History) SharingTemplateOf(pod *corev1.Pod) (numbers []int64) {
	for _, r := range h {
		if r.HasTemplateOf(pod) {
			numbers = append(numbers, r.Spec.Revision)
		}
	}
	return numbers
}

// State is a server's history, together with what its status and objects remember of revisions that were deleted.
type State struct {
	History
	// Highest is the highest number that a revision is known to have had.
	Highest int64

	// recorded is the server's status.rollback.
	recorded *v1alpha1.Rollback
}

// NewState returns the state of a server's revisions. objects are those that were applied for the server.
func NewState(server *v1alpha1.ModelServer, history History, objects manifest.Set) State {
	s := State{History: history, Highest: server.Status.LatestRevision, recorded: server.Status.Rollback}
	for _, object := range objects {
		s.Highest = max(s.Highest, manifest.AppliedRevision(object))
	}
	if newest := history.Newest(); newest != nil {
		s.Highest = max(s.Highest, newest.Spec.Revision)
	}
	return s
}

// With returns the state after a revision has been created or updated.
func (s State) With(stored *v1alpha1.ModelServerRevision) State {
	s.History = slices.Clone(s.History)
	if i := slices.Index(s.History, s.Find(stored.Spec.Revision)); i >= 0 {
		s.History[i] = s.History[i].Updated(stored)
	} else {
		s.History, s.Highest = append(s.History, Decode(stored)), stored.Spec.Revision
	}
	return s
}

// Latest returns the revision to apply. That is the one with the highest number, never an older one in its place,
// so the result is nil if that revision is deleted, damaged or archived.
func (s State) Latest() *Revision {
	if r := s.Find(s.Highest); r != nil && r.DecodeErr == nil && !r.Archived {
		return r
	}
	return nil
}

// UpToDate reports whether the latest revision was made from the inputs that have this hash.
func (s State) UpToDate(inputHash string) bool {
	return s.Latest() != nil && s.Latest().Spec.InputHash == inputHash
}

// WithoutSpec returns the latest revision if it stores no spec, and if its content was made from the inputs that have this hash.
// The server's present spec is then the one that it lacks.
func (s State) WithoutSpec(inputHash string) *Revision {
	latest, origin := s.Latest(), s.Latest()
	for origin != nil && origin.Spec.RollbackOf != 0 {
		origin = s.Find(min(origin.Spec.RollbackOf, origin.Spec.Revision-1))
	}
	if origin == nil || origin.Spec.InputHash != inputHash || latest.Spec.Server != nil {
		return nil
	}
	return latest
}

// WithSpec returns a copy of the stored revision that has the spec, or nil if that does not fit.
func (r *Revision) WithSpec(spec *v1alpha1.ModelServerSpec) *v1alpha1.ModelServerRevision {
	if updated := r.DeepCopy(); storeServer(updated, spec) {
		return updated
	}
	return nil
}

// Rollback returns the rollback that holds, or nil.
func (s State) Rollback() *v1alpha1.Rollback {
	latest := s.Latest()
	if latest == nil {
		return s.recorded
	}
	if latest.Spec.RollbackOf == 0 {
		return nil
	}
	rollback := &v1alpha1.Rollback{From: latest.Spec.Revision - 1, Reason: v1alpha1.ReasonRequested}
	_ = json.Unmarshal([]byte(latest.Annotations[annotationRollback]), rollback) // The rollback holds even without its annotation.
	rollback.To, rollback.InputHash = latest.Spec.RollbackOf, latest.Spec.InputHash
	return rollback
}

// HeldPins returns the names of the pins that the next revision keeps if its sources are the same:
// those of the newest revision and, if that is a rollback, those of the revisions that it undid.
func (h History) HeldPins() (pins []string) {
	for _, r := range slices.Backward(h) {
		pins = append(pins, r.Pins...)
		if r.Spec.RollbackOf == 0 {
			break
		}
	}
	return pins
}

// RefetchDue reports whether the server asks for a refetch that no revision has seen. Removing the annotation asks for none.
func (h History) RefetchDue(server *v1alpha1.ModelServer) bool {
	const key = v1alpha1.AnnotationRefetchedAt
	at := server.Annotations[key]
	return at != "" && h.Newest() != nil && h.Newest().Annotations[key] != at && slices.ContainsFunc(server.Spec.Models, manifest.NeedsPin)
}

// RollbackUnrecorded reports whether a rollback holds that is not yet in the server's status.
func (s State) RollbackUnrecorded() bool {
	rollback := s.Rollback()
	return rollback != nil && (s.recorded == nil || *s.recorded != *rollback)
}

// RollbackRefs returns the references of the pods that run in place of the spec's while a rollback holds, and the template of one placement.
// The template is nil if no rollback holds.
func (s State) RollbackRefs() (refs []refdata.Ref, template *corev1.PodTemplateSpec) {
	for _, w := range s.Latest().Workloads() {
		if s.Latest().Spec.RollbackOf != 0 {
			refs, template = append(refs, refdata.OfTemplate(w.Template)...), w.Template
		}
	}
	return refs, template
}
