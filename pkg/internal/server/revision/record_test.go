package revision_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/revision"
)

var recordStart = time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)

func minute(n int) time.Time { return recordStart.Add(time.Duration(n) * time.Minute) }

// recorder plays what two revisions serve, one minute after another.
type recorder struct {
	history revision.History
	minute  int
}

func newRecorder() *recorder {
	r := &recorder{}
	for number := range int64(2) {
		stored := withTemplate(number+1, "")
		stored.CreationTimestamp = metav1.NewTime(recordStart)
		r.history = append(r.history, revision.Decode(stored))
	}
	return r
}

// serve takes words such as "2a", for revision 2 serving the digest a. With a "?" after it, no pod that has it is ready.
// It returns how many revisions were written.
func (r *recorder) serve(words string) int {
	var models []v1alpha1.ModelStatus
	for word := range strings.FieldsSeq(words) {
		digest, unready := strings.CutSuffix(word[1:], "?")
		models = append(models, v1alpha1.ModelStatus{Path: []string{"/m", "/m/"}[r.minute%2], Digest: digest, Revision: int64(word[0] - '0'), ReadyPods: map[bool]int32{false: 1}[unready]})
	}
	r.minute++
	updates := revision.RecordUpdates(r.history, models, minute(r.minute))
	for _, updated := range updates {
		r.history[updated.Spec.Revision-1] = revision.Decode(updated)
	}
	return len(updates)
}

func (r *recorder) periods(number int) string {
	var words []string
	for _, period := range r.history[number-1].Status.Models {
		word := fmt.Sprintf("%s:%d-", period.Digest, period.ServedFrom.Minute())
		if period.ServedUntil != nil {
			word += fmt.Sprint(period.ServedUntil.Minute())
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

func TestTheRecordHasEachPeriodInWhichARevisionServedAModel(t *testing.T) {
	for name, c := range map[string]struct{ minutes, first, second string }{
		"a rolling update":             {"1a, 1a 2b?, 1a 2b, 2b", "a:1-4", "b:3-"},
		"a revision that never serves": {"1a, 1a 2b?, 1a", "a:1-", ""},
		"a pause":                      {"1a, , 1a", "a:1-2 a:3-", ""},
		"a switched link":              {"1a, 1a 1b, 1b", "a:1-3 b:2-", ""},
		"pods that pass to a revision": {"1a, 2a", "a:1-2", "a:2-"},
	} {
		r := newRecorder()
		var words string
		for words = range strings.SplitSeq(c.minutes, ",") {
			r.serve(words)
		}
		assert.Equal(t, c.first, r.periods(1), name)
		assert.Equal(t, c.second, r.periods(2), name)
		assert.Nil(t, r.history[0].Status.RecordedSince, name)
		assert.Zero(t, r.serve(words), "%s: nothing is written at rest", name)
	}
}

func TestTheRecordIsBoundedAndSaysFromWhenItIsComplete(t *testing.T) {
	r := newRecorder()
	for i := range 1000 {
		r.serve(fmt.Sprint("1steady 1digest-", i))
	}
	status := r.history[0].Status
	require.Len(t, status.Models, 64)
	assert.Equal(t, v1alpha1.ServedModel{Path: "/m", Digest: "steady", ServedFrom: metav1.NewTime(minute(1))}, status.Models[0])
	assert.Equal(t, minute(1000-62), status.RecordedSince.Time)
	assert.Equal(t, *status.RecordedSince, status.Models[1].ServedFrom)
}
