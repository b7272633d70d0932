package observe

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/names"
	"github.com/modelkeel/modelkeel/pkg/internal/podstate"
	"github.com/modelkeel/modelkeel/pkg/internal/refdata"
)

// AnnotationSnapshots lists, on a revision, the snapshots that it names, separated by spaces.
const AnnotationSnapshots = "modelkeel.dev/snapshots"

// Revision is a stored revision with its manifests decoded. It is shared with the cache: copy before changing.
type Revision struct {
	*v1alpha1.ModelServerRevision
	// Phases is nil once it is archived, to save memory.
	Phases []manifest.Phase
	// Damage is why the manifests could not be decoded.
	Damage error
	// ConfigMaps are those that its pods name.
	ConfigMaps []string
	// Snapshots are those of them that are snapshots.
	Snapshots []string
	// Succeeded is true if it has ever been rolled out whole.
	Succeeded bool
	// Ran is true if it has succeeded and a pod of it has served.
	Ran      bool
	Archived bool
	// Closed is true if it is archived and its status says so, after which nothing about it changes.
	Closed bool

	templates []string
}

// NewRevision decodes a stored revision.
func NewRevision(stored *v1alpha1.ModelServerRevision) *Revision {
	var r Revision
	r.Phases, r.Damage = manifest.Decode(stored)
	for _, d := range r.Deployments() {
		r.templates = append(r.templates, d.Spec.Template.Annotations[v1alpha1.AnnotationTemplateHash])
		r.ConfigMaps = append(r.ConfigMaps, refdata.ConfigMaps(&d.Spec.Template.Spec)...)
	}
	return r.withState(stored)
}

// Updated is [NewRevision] for what may be another version of r, which may be nil. It does not decode the same spec again.
func (r *Revision) Updated(stored *v1alpha1.ModelServerRevision) *Revision {
	switch {
	case r == nil || r.UID != stored.UID || r.Generation != stored.Generation:
		return NewRevision(stored)
	case r.ResourceVersion != stored.ResourceVersion:
		return r.withState(stored)
	}
	return r
}

// withState returns a copy that has all but its manifests from stored.
func (r *Revision) withState(stored *v1alpha1.ModelServerRevision) *Revision {
	r = new(*r)
	r.ModelServerRevision = new(*stored) // Or it would keep alive the list that it came in.
	r.Snapshots = strings.Fields(stored.Annotations[AnnotationSnapshots])
	r.Succeeded = meta.IsStatusConditionTrue(stored.Status.Conditions, v1alpha1.ConditionSucceeded)
	r.Ran = r.Succeeded && meta.FindStatusCondition(stored.Status.Conditions, v1alpha1.ConditionSucceeded).Reason == v1alpha1.ReasonRolledOut
	if r.Archived = stored.Spec.LifecycleState == v1alpha1.LifecycleArchived; r.Archived {
		available := meta.FindStatusCondition(stored.Status.Conditions, v1alpha1.ConditionAvailable)
		r.Phases, r.Closed = nil, available != nil && available.ObservedGeneration == stored.Generation
	}
	return r
}

// Deployments returns those that the revision holds. A nil or archived revision has none.
func (r *Revision) Deployments() []*appsv1.Deployment {
	if r == nil {
		return nil
	}
	return manifest.All[*appsv1.Deployment](r.Phases)
}

// Runs reports whether a pod runs one of the revision's templates. A dead pod runs nothing.
func (r *Revision) Runs(pod *corev1.Pod) bool { return !podstate.Dead(pod) && r.made(pod) }

func (r *Revision) made(pod *corev1.Pod) bool {
	return slices.Contains(r.templates, podstate.TemplateHash(pod))
}

// History holds a server's revisions, the oldest first.
type History []*Revision

// ReadHistory lists a server's revisions by their label, so that it works without a cache.
func ReadHistory(ctx context.Context, reader client.Reader, server *v1alpha1.ModelServer) (History, error) {
	return listHistory(ctx, reader, server, &memory{}, client.MatchingLabels{v1alpha1.LabelServer: server.Name})
}

// Reread returns the history as it is now, past the cache. highest is the highest number that a revision is known to have had.
// It asks for each by name, since a list by label can cost the API server a read of every revision in the namespace.
// One that has not changed is the very one in known.
func (o *Observer) Reread(ctx context.Context, server *v1alpha1.ModelServer, known History, highest int64) (History, error) {
	var history History
	read := func(number int64) (found bool, err error) {
		stored := &v1alpha1.ModelServerRevision{}
		err = o.uncached.Get(ctx, client.ObjectKey{Namespace: server.Namespace, Name: names.Revision(server.Name, number)}, stored)
		if found = err == nil && isOf(server, stored); found {
			history = append(history, known.Find(number).Updated(stored))
		}
		return found, client.IgnoreNotFound(err)
	}
	var newest int64
	for _, newest = range known.Numbers() {
		if _, err := read(newest); err != nil {
			return nil, fmt.Errorf("reading revision %d: %w", newest, err)
		}
	}
	for ; ; newest++ {
		switch found, err := read(newest + 1); {
		case err != nil:
			return nil, fmt.Errorf("reading revision %d: %w", newest+1, err)
		case found:
		case newest < highest: // One was deleted, and there may be others beyond it.
			return ReadHistory(ctx, o.uncached, server)
		default:
			return history, nil
		}
	}
}

// cachedHistory neither copies nor decodes a revision that it has seen, so a long history costs little.
func (o *Observer) cachedHistory(ctx context.Context, server *v1alpha1.ModelServer) (History, error) {
	return listHistory(ctx, o.cache, server, o.memoryOf(server), client.MatchingFields{ServerIndex: server.Name}, client.UnsafeDisableDeepCopy)
}

func listHistory(ctx context.Context, reader client.Reader, server *v1alpha1.ModelServer, m *memory, opts ...client.ListOption) (History, error) {
	var list v1alpha1.ModelServerRevisionList
	if err := reader.List(ctx, &list, append(opts, client.InNamespace(server.Namespace))...); err != nil {
		return nil, fmt.Errorf("listing revisions: %w", err)
	}
	history, news := make(History, 0, len(list.Items)), false
	for i := range list.Items {
		stored := &list.Items[i]
		if known := m.revisions[stored.UID]; known != nil && known.ResourceVersion == stored.ResourceVersion {
			history = append(history, known)
		} else if isOf(server, stored) {
			history, news = append(history, known.Updated(stored)), true
		}
	}
	if news || len(history) != len(m.revisions) {
		m.revisions = make(map[types.UID]*Revision, len(history))
		for _, r := range history {
			m.revisions[r.UID] = r
		}
	}
	slices.SortFunc(history, func(a, b *Revision) int { return cmp.Compare(a.Spec.Revision, b.Spec.Revision) })
	return history, nil
}

// isOf goes by the name too, which unlike the label cannot be edited.
func isOf(server *v1alpha1.ModelServer, stored *v1alpha1.ModelServerRevision) bool {
	return stored.Labels[v1alpha1.LabelServer] == server.Name && stored.Name == names.Revision(server.Name, stored.Spec.Revision)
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
	for _, r := range slices.Backward(h) {
		if r.Spec.Revision == number {
			return r
		}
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

// LastSuccess returns the number of the newest revision that succeeded, or 0.
func (h History) LastSuccess() int64 {
	for _, r := range slices.Backward(h) {
		if r.Succeeded {
			return r.Spec.Revision
		}
	}
	return 0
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
