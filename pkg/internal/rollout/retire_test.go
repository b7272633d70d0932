package rollout

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"pgregory.net/rapid"

	_ "github.com/modelkeel/modelkeel/internal/test/property"
)

// history reads one word for each revision, the oldest first: a is archived,
// s succeeded, r has a pod running, h still holds an object; - is none of them.
func history(words string) []Revision {
	var revisions []Revision
	for i, word := range strings.Fields(words) {
		has := func(letter string) bool { return strings.Contains(word, letter) }
		revisions = append(revisions, Revision{int64(i + 1), has("a"), has("s"), has("r"), has("h")})
	}
	return revisions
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
		{"one that is not torn down stays", "ash as s", 0, nil, []int64{2}},
		{"the last success is never deleted", "as a a r", 0, nil, []int64{3, 2}},
		{"no revisions", "", 5, nil, nil},
	} {
		archive, remove := Retire(history(c.history), c.limit)
		assert.Equal(t, c.archive, archive, "archive: "+c.name)
		assert.Equal(t, c.remove, remove, "delete: "+c.name)
	}
}

func TestRetireNeverTouchesWhatIsNeeded(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		revisions := history(rapid.StringMatching(`(-a?s?r?h? ){1,12}`).Draw(r, "history"))
		limit := rapid.IntRange(0, 6).Draw(r, "limit")
		archive, remove := Retire(rapid.Permutation(revisions).Draw(r, "order"), limit)
		for _, number := range slices.Concat(archive, remove) {
			later := revisions[number:]
			assert.NotEmpty(r, later, "the latest")
			assert.True(r, !revisions[number-1].Succeeded || slices.ContainsFunc(later, func(r Revision) bool { return r.Succeeded }), "the last success")
		}
		for _, number := range remove {
			assert.True(r, revisions[number-1].Archived && !revisions[number-1].Holding && len(revisions)-int(number) > limit)
		}
	})
}
