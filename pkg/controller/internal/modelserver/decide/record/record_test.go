package record_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	_ "github.com/modelkeel/modelkeel/internal/test/property"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/record"
	"github.com/modelkeel/modelkeel/pkg/internal/server/revision"
)

func minute(n int) metav1.Time { return metav1.NewTime(time.Date(2026, 3, 1, 0, n, 0, 0, time.UTC)) }

// seen takes words such as "a" for a digest at /m, "/n:a" for one at another path, and "!" for unverified time.
func seen(words string, at int) (entries []record.Entry) {
	for word := range strings.FieldsSeq(words) {
		entry := record.Entry{Path: "/m", Digest: word, From: minute(at)}
		if path, digest, found := strings.Cut(word, ":"); found {
			entry.Path, entry.Digest = path, digest
		}
		if word == "!" {
			entry.Digest, entry.Unverified = "", true
		}
		entries = append(entries, entry)
	}
	return entries
}

func describe(r record.Record) string {
	var words []string
	for _, e := range r.Entries {
		word := fmt.Sprintf("%s%s:%d-", e.Digest, map[bool]string{true: "!"}[e.Unverified], e.From.Minute())
		if e.Until != nil {
			word += fmt.Sprint(e.Until.Minute())
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

func TestAnEntryGoesOnUnlessAnotherServedBetween(t *testing.T) {
	for name, c := range map[string]struct{ minutes, want string }{
		"a rollout":              {"a, a b, b", "a:0-2 b:1-"},
		"sleep":                  {"a, , a, , a a", "a:0-"},
		"two models sleep":       {"a /n:b, , a /n:b", "a:0- b:0-"},
		"a rollback":             {"a, b, a", "a:0-1 b:1-2 a:2-"},
		"another path between":   {"a, /n:b, , a", "a:0-1 b:1-2 a:3-"},
		"one of two is left out": {"a /n:b, a, a /n:b", "a:0- b:0-1 b:2-"},
		"two failures":           {"a, a !, a, a !, a", "a:0- !:1-2 !:3-4"},
	} {
		var r record.Record
		for i, words := range strings.Split(c.minutes, ",") {
			r = r.Update(seen(words, i), minute(i).Time)
		}
		assert.Equal(t, c.want, describe(r), name)
	}
}

func TestAFailureInThePastIsAddedOnce(t *testing.T) {
	sightings := append(seen("a", 0), record.Entry{Path: "/m", Unverified: true, From: minute(2), Until: new(minute(3))})
	r := record.Record{}.Update(sightings, minute(5).Time).Update(sightings, minute(6).Time)
	assert.Equal(t, "a:0- !:2-3", describe(r))
	assert.Len(t, r.UnverifiedBeyond(nil), 1)
	assert.Empty(t, r.UnverifiedBeyond(r.Entries))
}

func TestAllThatWasSeenIsOnRecordOrBeforeItsStartAndNothingChangesAtRest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var r record.Record
		var all []record.Entry
		for i := range rapid.IntRange(1, 12).Draw(t, "minutes") {
			list := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "/n:a", "!"}), 0, 3).Draw(t, "words")
			for n := range rapid.SampledFrom([]int{0, 0, 0, 45}).Draw(t, "others") {
				list = append(list, fmt.Sprintf("d%d.%d", i, n))
			}
			words := strings.Join(list, " ")
			r = r.Update(seen(words, i), minute(i).Time)
			require.Equal(t, r, r.Update(seen(words, i), minute(i).Add(30*time.Second)))
			require.LessOrEqual(t, len(r.Entries), 100)
			all = append(all, seen(words, i)...)
		}
		for _, entry := range all {
			entry.Until = record.End(entry.From.Time)
			assert.True(t, r.Covers(entry) || entry.From.Before(&r.Since), entry)
		}
	})
}

func TestModelsThatDoNotFitAreUnverifiedTime(t *testing.T) {
	var words strings.Builder
	for n := range 150 {
		fmt.Fprint(&words, " d", n)
	}
	r := record.Record{}.Update(seen(words.String(), 1), minute(1).Time)
	require.Len(t, r.Entries, 100)
	assert.Equal(t, record.Entry{Unverified: true, From: minute(1)}, r.Entries[99])
	assert.Equal(t, r, r.Update(seen(words.String(), 2), minute(2).Time))
}

func TestARecordBeginsWithThePeriodsOfTheRevisions(t *testing.T) {
	var history revision.History
	for _, periods := range [][]v1alpha1.ServedModel{
		{{Digest: "a", ServedFrom: minute(1), ServedUntil: new(minute(2))}, {Digest: "a", ServedFrom: minute(3), ServedUntil: new(minute(5))}},
		{{Digest: "a", ServedFrom: minute(4), ServedUntil: new(minute(7))}},
		{{Digest: "b", ServedFrom: minute(6), ServedUntil: new(minute(9))}},
		{{Digest: "a", ServedFrom: minute(8)}},
	} {
		for i := range periods {
			periods[i].Path = "/m"
		}
		history = append(history, revision.Decode(&v1alpha1.ModelServerRevision{Status: v1alpha1.ModelServerRevisionStatus{Models: periods}}))
	}
	server := &v1alpha1.ModelServer{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: minute(0)}}
	assert.Equal(t, record.Record{Since: minute(0)}, record.Of(server, nil, minute(1).Time), "a new server")

	server.Status.Conditions = make([]metav1.Condition, 1)
	r := record.Of(server, history, minute(20).Time).Update(seen("a", 20), minute(20).Time)
	assert.Equal(t, "a:1-7 b:6-9 a:8-", describe(r))
	assert.Equal(t, minute(20), r.Since)

	server.Status.Record, server.Status.RecordedSince = slices.Clone(r.Entries), &r.Since
	assert.Equal(t, r, record.Of(server, history[3:], minute(30).Time), "it outlives them")
}
