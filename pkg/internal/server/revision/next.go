package revision

import (
	"encoding/json"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/names"
)

// Input is what the decisions about a new revision depend on.
type Input struct {
	Server    *v1alpha1.ModelServer
	Revisions State
	// Objects were applied for the server.
	Objects manifest.Set
	// InputHash is the [InputHash] of the server's present inputs.
	InputHash string
	// InputSnapshots are the snapshots that went into that hash, by the names of their sources.
	InputSnapshots map[string]string
	// AvailableSnapshots are the snapshots that exist, or that can be made from a ConfigMap as it is now.
	AvailableSnapshots sets.Set[string]
	// Verification is the value of the namespace's label [v1alpha1.LabelVerification]. Only a rollback depends on it.
	Verification string
}

// Source says where the content of a new revision comes from.
type Source int

// The values of Source.
const (
	// NotDue means that there is to be no new revision.
	NotDue Source = iota
	// FromSpec means that the caller renders the server's spec.
	FromSpec
	// FromHistory means that the content is that of an earlier revision, and is in [Draft.Phases] already.
	FromHistory
	// FromLiveObjects means that the caller reads the manifests back from [Draft.LiveObjects].
	FromLiveObjects
)

// Draft describes the revision that is due. The zero value means that none is.
type Draft struct {
	Source      Source
	Phases      []manifest.Phase
	LiveObjects manifest.Set
	// Server is the spec that the content was made from, if that is known.
	Server *v1alpha1.ModelServerSpec
	// Rollback is set if the content is not what the present inputs would render to.
	Rollback *v1alpha1.Rollback
}

// Next decides which revision is due. If the server asks for a rollback that cannot
// be made, Next returns the cause too, and decides as if there were no such request.
func Next(in Input) (draft Draft, refusals []cause.Cause) {
	draft, err := requestedRollback(in)
	if err != nil {
		// The cause has no revision: a bad request is no reason to roll the latest revision back.
		refusals = []cause.Cause{cause.New(v1alpha1.ReasonInvalidSpec, "%s: %v. Correct or remove it", requestSubject, err).About(requestSubject)}
	}
	switch rollback := in.Revisions.Rollback(); {
	case draft.Source != NotDue, in.Revisions.UpToDate(in.InputHash):
		return draft, refusals
	case rollback != nil && rollback.InputHash == in.InputHash:
		return restoreRollback(in, rollback), refusals
	}
	return Draft{Source: FromSpec}, refusals
}

const requestSubject = "the annotation " + v1alpha1.AnnotationRollbackTo

// IsRequestRefusal reports whether a blocker is the refusal of a requested rollback by [Next].
func IsRequestRefusal(b v1alpha1.Blocker) bool { return b.Subject == requestSubject }

// Build returns the object to store for a draft whose Phases are filled in.
func Build(in Input, draft Draft) *v1alpha1.ModelServerRevision {
	number := in.Revisions.Highest + 1
	stored := &v1alpha1.ModelServerRevision{
		ObjectMeta: metav1.ObjectMeta{
			Name: names.Revision(in.Server.Name, number), Namespace: in.Server.Namespace,
			Labels:          map[string]string{v1alpha1.LabelServer: in.Server.Name},
			OwnerReferences: []metav1.OwnerReference{manifest.Owner(in.Server)},
		},
		Spec: v1alpha1.ModelServerRevisionSpec{Revision: number, InputHash: in.InputHash},
	}
	for _, key := range []string{v1alpha1.AnnotationChangeCause, v1alpha1.AnnotationRollbackTo, v1alpha1.AnnotationPromote, v1alpha1.AnnotationRefetchedAt} {
		if value, ok := in.Server.Annotations[key]; ok {
			metav1.SetMetaDataAnnotation(&stored.ObjectMeta, key, value)
		}
	}
	// With this list, a later rollback can tell whether one of the snapshots has been deleted.
	if snapshots := in.SnapshotsOf(draft); len(snapshots) > 0 {
		metav1.SetMetaDataAnnotation(&stored.ObjectMeta, annotationSnapshots, strings.Join(snapshots, " "))
	}
	if len(in.InputSnapshots) > 0 {
		annotateWithJSON(stored, annotationInputSnapshots, in.InputSnapshots)
	}
	if draft.Rollback != nil {
		stored.Spec.RollbackOf = draft.Rollback.To
		annotateWithJSON(stored, annotationRollback, draft.Rollback)
	}
	stored.Spec.Phases = EncodePhases(draft.Phases)
	storeServer(stored, draft.Server)
	return stored
}

// SnapshotsOf returns the snapshots that the draft's pods use, sorted.
func (in Input) SnapshotsOf(draft Draft) []string {
	configMaps := sets.New(configMapsOf(WorkloadsIn(draft.Phases))...)
	return sets.List(configMaps.Intersection(in.AvailableSnapshots))
}

func annotateWithJSON[T map[string]string | *v1alpha1.Rollback](stored *v1alpha1.ModelServerRevision, key string, value T) {
	data, _ := json.Marshal(value) // Numbers and strings always encode.
	metav1.SetMetaDataAnnotation(&stored.ObjectMeta, key, string(data))
}
