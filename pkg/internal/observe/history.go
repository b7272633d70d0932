package observe

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/podstate"
)

// Revision is a stored revision with its manifests decoded.
type Revision struct {
	*v1alpha1.ModelServerRevision
	Phases []manifest.Phase
	// Damage is why the manifests could not be decoded.
	Damage error
}

// NewRevision decodes a stored revision.
func NewRevision(stored *v1alpha1.ModelServerRevision) *Revision {
	phases, err := manifest.Decode(stored)
	return &Revision{ModelServerRevision: stored, Phases: phases, Damage: err}
}

// Succeeded reports whether the revision has ever been rolled out whole.
func (r *Revision) Succeeded() bool {
	return meta.IsStatusConditionTrue(r.Status.Conditions, v1alpha1.ConditionSucceeded)
}

// Runs reports whether a pod runs one of the revision's templates. A dead pod runs nothing.
func (r *Revision) Runs(pod *corev1.Pod) bool { return !podstate.Dead(pod) && r.made(pod) }

func (r *Revision) made(pod *corev1.Pod) bool {
	return slices.ContainsFunc(manifest.All[*appsv1.Deployment](r.Phases), func(d *appsv1.Deployment) bool {
		return d.Spec.Template.Annotations[v1alpha1.AnnotationTemplateHash] == podstate.TemplateHash(pod)
	})
}

// History holds a server's revisions, the oldest first.
type History []*Revision

// RevisionName returns the name of a server's revision.
func RevisionName(server string, number int64) string { return fmt.Sprintf("%s-%d", server, number) }

// ReadHistory lists a server's revisions by their label, so that it works without a cache.
func ReadHistory(ctx context.Context, reader client.Reader, server *v1alpha1.ModelServer) (History, error) {
	var list v1alpha1.ModelServerRevisionList
	if err := reader.List(ctx, &list, client.InNamespace(server.Namespace), client.MatchingLabels{v1alpha1.LabelServer: server.Name}); err != nil {
		return nil, fmt.Errorf("listing revisions: %w", err)
	}
	return newHistory(server, list.Items), nil
}

func newHistory(server *v1alpha1.ModelServer, stored []v1alpha1.ModelServerRevision) History {
	var history History
	for i := range stored {
		// Unlike its label, a revision's name cannot be edited.
		if stored[i].Name == RevisionName(server.Name, stored[i].Spec.Revision) {
			history = append(history, NewRevision(&stored[i]))
		}
	}
	slices.SortFunc(history, func(a, b *Revision) int { return cmp.Compare(a.Spec.Revision, b.Spec.Revision) })
	return history
}

// Latest returns the newest revision, or nil.
func (h History) Latest() *Revision {
	if len(h) == 0 {
		return nil
	}
	return h[len(h)-1]
}

// Find returns the revision of a number, or nil.
func (h History) Find(number int64) *Revision {
	for _, r := range h {
		if r.Spec.Revision == number {
			return r
		}
	}
	return nil
}

// RevisionOf returns the number of the newest revision with the pod's template, or 0.
func (h History) RevisionOf(pod *corev1.Pod) int64 {
	for _, r := range slices.Backward(h) {
		if r.made(pod) {
			return r.Spec.Revision
		}
	}
	return 0
}
