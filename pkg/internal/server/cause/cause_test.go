package cause_test

import (
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	_ "github.com/modelkeel/modelkeel/internal/test/property"
	"github.com/modelkeel/modelkeel/internal/test/repo"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
)

func TestPriorityComesFirstThenPlacementThenTheRowThenTheRevision(t *testing.T) {
	want := []cause.Cause{
		{Reason: "InvalidSpec"},
		{Reason: "InvalidSpec", Revision: 2},
		{Reason: "InvalidSpec", Revision: 1},
		{Reason: "InvalidSpec", Pod: "of a deleted revision"},
		{Reason: "ApplyFailed", Placement: "z"},
		{Reason: "ModelTampered", Placement: "a"},
		{Reason: "ModelNotFound", Placement: "a"},
		{Reason: "SignatureInvalid", Placement: "b"},
		{Reason: "InstancesProvisioning"},
	}
	rapid.Check(t, func(r *rapid.T) {
		shuffled := rapid.Permutation(want).Draw(r, "causes")
		slices.SortFunc(shuffled, cause.Compare)
		assert.Equal(r, want, shuffled)
	})
}

func TestAMessageIsCutAtACharacterWithItsStartKept(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		text := rapid.StringN(0, 3, -1).Draw(r, "start") + strings.Repeat("模", rapid.IntRange(0, 20000).Draw(r, "length"))
		cut := cause.Cut(text)
		assert.LessOrEqual(r, len(cut), cause.MaxMessage)
		assert.True(r, utf8.ValidString(cut))
		assert.True(r, strings.HasPrefix(text, strings.TrimSuffix(cut, "…")))
		assert.Greater(r, len(cut), min(len(text), cause.MaxMessage)-7)
	})
	assert.Equal(t, "a\uFFFDb", cause.Cut("a\xffb"))
}

func TestTheManualListsTheTable(t *testing.T) {
	page, err := os.ReadFile(repo.Path("docs/reference/troubleshooting.md"))
	require.NoError(t, err)
	var documented, table []string
	for _, row := range regexp.MustCompile("(?m)^\\| (\\d+) \\| `(\\w+)` \\|").FindAllStringSubmatch(string(page), -1) {
		documented = append(documented, row[1]+" "+row[2])
	}
	for _, row := range cause.Table {
		for _, reason := range row.Reasons {
			table = append(table, strconv.Itoa(row.Priority)+" "+reason)
		}
	}
	assert.Equal(t, table, documented)
}
