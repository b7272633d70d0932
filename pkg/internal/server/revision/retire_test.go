package revision_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/sets"
	"pgregory.net/rapid"

	_ "github.com/modelkeel/modelkeel/internal/test/property"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/revision"
	fixture "github.com/modelkeel/modelkeel/pkg/internal/server/revision/revisiontest"
)

// retire reads one word for each revision, the oldest first. In a word, a means archived, s succeeded, z that it did so at zero replicas,
// r that a pod runs it, and o that an object was last applied from it. A dash means none of those.
func retire(words string, limit int) (archive, remove []int64) {
	var history revision.History
	var objects manifest.Set
	var pods []corev1.Pod
	for i, word := range strings.Fields(words) {
		number, template := int64(i+1), fmt.Sprint("template-", i)
		traits := strings.NewReplacer("a", "archived ", "s", "succeeded ", "z", "idle ", "r", "", "o", "", "-", "").Replace(word)
		history = append(history, revision.Decode(fixture.Revision(number, traits, fixture.Deployment("a", template))))
		if strings.Contains(word, "r") {
			pods = append(pods, fixture.Pod(template, corev1.ConditionFalse))
		}
		if strings.Contains(word, "o") {
			objects = append(objects, fixture.Applied(number, fixture.Deployment(template, template)))
		}
	}
	archived, removed := revision.Retire(history, objects, pods, limit)
	return append(archive, archived.Numbers()...), append(remove, removed.Numbers()...)
}

func TestRetire(t *testing.T) {
	for _, c := range []struct {
		name, history   string
		limit           int
		archive, remove []int64
	}{
		{"a success archives all before it", "sr r s", 5, []int64{2, 1}, nil},
		{"the last success stays while its successor is stuck", "s r", 0, nil, nil},
		{"a superseded failure goes once no pod runs it", "s - r r", 5, []int64{2}, nil},
		{"only what is beyond the limit is deleted", "as as as as s", 2, nil, []int64{2, 1}},
		{"six active and a seventh archived leaves six", "a r r r r r r", 5, nil, []int64{1}},
		{"more than five, all active, loses none", "r r r r r r r r", 5, nil, nil},
		{"a limit of 0 keeps only the latest", "as as s", 0, nil, []int64{2, 1}},
		{"one that still has an object stays", "aso as s", 0, nil, []int64{2}},
		{"the last success is never deleted", "as a a r", 0, nil, []int64{3, 2}},
		{"the last that had a pod stays while the server sleeps", "s z z", 0, []int64{2}, nil},
		{"no revisions", "", 5, nil, nil},
	} {
		archive, remove := retire(c.history, c.limit)
		assert.Equal(t, c.archive, archive, "archive: "+c.name)
		assert.Equal(t, c.remove, remove, "delete: "+c.name)
	}
}

func TestRetireNeverTouchesWhatIsNeeded(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		history, limit := rapid.StringMatching(`(-a?s?r?o? ){1,12}`).Draw(r, "history"), rapid.IntRange(0, 6).Draw(r, "limit")
		words := strings.Fields(history)
		archive, remove := retire(history, limit)
		for _, number := range slices.Concat(archive, remove) {
			later := strings.Join(words[number:], " ")
			assert.NotEmpty(r, later, "the latest")
			assert.True(r, !strings.Contains(words[number-1], "s") || strings.Contains(later, "s"), "the last success")
		}
		for _, number := range remove {
			assert.Regexp(r, "^-a[^o]*$", words[number-1])
			assert.Greater(r, len(words)-int(number), limit)
		}
	})
}

func TestASnapshotIsUnusedOnlyIfNoRevisionDeploymentOrRunningPodRefersToIt(t *testing.T) {
	pod, dead := fixture.Pod("", corev1.ConditionFalse), corev1.Pod{Status: corev1.PodStatus{Phase: corev1.PodFailed}}
	pod.Spec, dead.Spec = mounting("of-pod"), mounting("of-dead-pod")
	assert.Equal(t, []string{"of-dead-pod", "of-nothing"}, revision.UnusedSnapshots(
		sets.New("of-revision", "of-deployment", "of-pod", "of-dead-pod", "of-nothing"),
		fixture.History(fixture.Revision(1, "archived", fixture.Deployment("a", "", mounts("of-revision")))),
		manifest.Set{fixture.Deployment("a", "", mounts("of-deployment"))}, []corev1.Pod{pod, dead},
	))
}

func TestARevisionsConditionsFollowItsProgress(t *testing.T) {
	old, ready := fixture.Pod("old", corev1.ConditionTrue), fixture.Pod("new", corev1.ConditionTrue)
	for _, c := range []struct {
		progress      revision.Progress
		first, second string
	}{
		{revision.Progress{Replicas: 1, Pods: []corev1.Pod{old}}, "Superseded StableInstanceFound RolledOut", "RollingOut NoAvailablePlacements RollingOut"},
		{revision.Progress{RolledOut: true, Replicas: 1, Pods: []corev1.Pod{ready}}, "Superseded NoAvailablePlacements RolledOut", "RolledOut StableInstanceFound RolledOut"},
		{revision.Progress{RolledOut: true}, "Superseded NoAvailablePlacements RolledOut", "RolledOut NoAvailablePlacements ScaledToZero"},
	} {
		state := revision.NewState(&v1alpha1.ModelServer{}, fixture.History(
			fixture.Revision(1, "succeeded", fixture.Deployment("a", "old")), fixture.Revision(2, "", fixture.Deployment("a", "new")),
		), nil)
		var got []string
		after := state
		for _, updated := range revision.StatusUpdates(state, c.progress, time.Unix(1, 0)) {
			reason := func(kind string) string { return meta.FindStatusCondition(updated.Status.Conditions, kind).Reason }
			got = append(got, reason("Progressing")+" "+reason("Available")+" "+reason("Succeeded"))
			updated.ResourceVersion = "next"
			after = after.With(updated)
		}
		assert.Equal(t, []string{c.first, c.second}, got)
		assert.Empty(t, revision.StatusUpdates(after, c.progress, time.Unix(2, 0)), "nothing is written twice")
		assert.Empty(t, state.Latest().Status.Conditions, "the earlier state is unchanged")
	}
}
