package cli

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

func hour(n int) metav1.Time {
	return metav1.NewTime(time.Date(2026, time.March, 2, n, 0, 0, 0, time.UTC))
}

// entry is still open if until is 0. It is unverified if digest is "!".
func entry(digest string, from, until int) v1alpha1.RecordEntry {
	e := v1alpha1.RecordEntry{Path: "/m", Digest: digest, Signer: "release", From: hour(from)}
	if digest == "!" {
		e.Digest, e.Signer, e.Unverified = "", "", true
	}
	if until != 0 {
		e.Until = new(hour(until))
	}
	return e
}

func revisionOf(number int64, e v1alpha1.RecordEntry) *v1alpha1.ModelServerRevision {
	r := &v1alpha1.ModelServerRevision{Spec: v1alpha1.ModelServerRevisionSpec{Revision: number}}
	r.Status.Models = []v1alpha1.ServedModel{{Path: e.Path, Digest: e.Digest, Signer: e.Signer, ServedFrom: e.From, ServedUntil: e.Until}}
	return r
}

// reportAt is about a server that was created at hour 1. It has no recordedSince if since is 0.
func reportAt(at, since int, entries []v1alpha1.RecordEntry, revisions ...*v1alpha1.ModelServerRevision) modelsReport {
	server := &v1alpha1.ModelServer{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "llm", CreationTimestamp: hour(1)}}
	server.Status.Record = entries
	if since != 0 {
		server.Status.RecordedSince = new(hour(since))
	}
	report := modelsReport{At: new(hour(at).Time)}
	report.addPast(server, revisions)
	return report
}

func TestThePastIsAnsweredFromTheRecordAndEachGapIsNamed(t *testing.T) {
	type entries = []v1alpha1.RecordEntry
	whole := entries{entry("a", 2, 7), entry("b", 6, 0), entry("!", 9, 10), entry("", 11, 12)}
	for name, test := range map[string]struct {
		entries   entries
		since, at int
		// models are digests, each with its revision.
		models, gap string
	}{
		"before the server":              {whole, 1, 0, "", "it was created at 2026-03-02T01:00:00Z"},
		"before the first pod":           {whole, 1, 1, "", ""},
		"its revision is deleted":        {whole, 1, 2, "a0", ""},
		"in a rollout":                   {whole, 1, 6, "a2b3", ""},
		"a period excludes its end":      {whole, 1, 7, "b3", ""},
		"in unverified time":             {whole, 1, 9, "b30", `its check of "/m" had failed or was unknown`},
		"without an agent's answer":      {whole, 1, 11, "b30", "could not ask the agent"},
		"without listed models":          {entries{{Unverified: true, From: hour(2)}}, 1, 3, "0", "models that are not listed"},
		"an entry is dropped":            {whole[1:], 7, 3, "", "complete only from 2026-03-02T07:00:00Z"},
		"a revision has what is dropped": {whole[1:], 7, 5, "a2", "complete only from"},
		"from recordedSince":             {whole[1:], 7, 7, "b3", ""},
		"under a released controller":    {nil, 0, 6, "a2b3", "it has no status.record"},
	} {
		t.Run(name, func(t *testing.T) {
			report := reportAt(test.at, test.since, test.entries, revisionOf(2, entry("a", 4, 7)), revisionOf(3, entry("b", 6, 0)))
			var models strings.Builder
			for _, m := range report.Models {
				fmt.Fprint(&models, m.Digest, m.Revision)
			}
			assert.Equal(t, test.models, models.String())
			if test.gap == "" {
				assert.Empty(t, report.Gaps)
				return
			}
			require.Len(t, report.Gaps, 1)
			assert.Contains(t, report.String(), "The record is incomplete")
			assert.Contains(t, report.String(), test.gap)
		})
	}
	assert.Regexp(t, `/m +UNVERIFIED +unknown +2026-03-02T09:00:00Z +2026-03-02T10:00:00Z`, reportAt(9, 1, whole).String())
}

func TestASignerAndAPathStayTextInTheTable(t *testing.T) {
	served := entry("sha256:a", 2, 0)
	served.Path, served.Signer = "/m\tn\r\n", "CN=a\x1b[2J\b\u009b\u202e\fb"
	assert.Equal(t, `At 2026-03-02 03:00:00 UTC:
NAMESPACE   SERVER   REVISION   PATH   DIGEST     SIGNER                          FROM                   UNTIL
team        llm      1          /m n   sha256:a   CN=a^[[2J\u0008\u009b\u202e b   2026-03-02T02:00:00Z   now`, reportAt(3, 1, []v1alpha1.RecordEntry{served}, revisionOf(1, served)).String())
}

func TestWhatServesNowIsListedAndReadyPodsAreNeverPassedOver(t *testing.T) {
	now := func(listed int, models ...v1alpha1.ModelStatus) string {
		server := &v1alpha1.ModelServer{ObjectMeta: metav1.ObjectMeta{Name: "llm"}}
		server.Spec.Models, server.Status.Models, server.Status.ReadyReplicas = make([]v1alpha1.Model, listed), models, 2
		report := modelsReport{scope: scope{namespace: "team"}}
		report.addCurrent(server)
		return report.String()
	}
	assert.Equal(t, "SERVER   REVISION   PATH   DIGEST   SIGNER    READY PODS\nllm      1          /m     a        release   2",
		now(1, v1alpha1.ModelStatus{Path: "/m", Digest: "a", Revision: 1, Signer: "release", ReadyPods: 2}, v1alpha1.ModelStatus{Path: "/m", Digest: "b", Revision: 2}))
	assert.Contains(t, now(1, v1alpha1.ModelStatus{Path: "/m", Digest: "a"}), "llm: it has ready pods, but its status does not say which models they serve")
	assert.Contains(t, now(0), "llm: it has ready pods but lists no models")
}

func TestAtTakesADateATimeOrADuration(t *testing.T) {
	now := time.Date(2026, time.March, 9, 12, 0, 0, 0, time.FixedZone("CET", 3600))
	for text, want := range map[string]string{
		"2026-03-02":                "2026-03-02 00:00:00 CET (2026-03-01T23:00:00Z)",
		" 2026-03-02 09:30 ":        "2026-03-02 09:30:00 CET (2026-03-02T08:30:00Z)",
		"2026-03-02T09:30:05.5Z":    "2026-03-02 09:30:05 UTC",
		"2026-03-02 09:30:05 UTC":   "2026-03-02 09:30:05 UTC",
		"2026-03-02T09:30-05:00":    "2026-03-02 09:30:00 -0500 (2026-03-02T14:30:00Z)",
		"2026-03-02 09:30:00 +0530": "2026-03-02 09:30:00 +0530 (2026-03-02T04:00:00Z)",
		"36h":                       "2026-03-08 00:00:00 CET (2026-03-07T23:00:00Z)",
	} {
		got, err := parseInstant(text, now)
		require.NoError(t, err, text)
		assert.Equal(t, want, describeInstant(got), text)
	}
	for _, text := range []string{"", "tuesday", "7d", "36", "09:30", "02/03/2026", "2026-02-30", "2026-03-02 09:30 PST", "-1h", "2999-01-01"} {
		var out strings.Builder
		assert.Equal(t, exitCouldNotRun, Run(t.Context(), []string{"models", "--kubeconfig", "absent", "--at=" + text}, &out, &out), text)
		assert.Contains(t, out.String(), "such as 36h", text)
		assert.Equal(t, text == "-1h" || text == "2999-01-01", strings.Contains(out.String(), "is in the future"), text)
	}
}

func TestCommonSlipsInATimeAreExplained(t *testing.T) {
	for args, says := range map[string]string{
		"--at 7d":               "the largest unit is the hour",
		"--at 2026-03-02 09:30": `"09:30" is not a server's name; put --at's date and time in quotes`,
	} {
		var out strings.Builder
		assert.Equal(t, exitCouldNotRun, Run(t.Context(), strings.Fields("models --kubeconfig absent "+args), &out, &out), args)
		assert.Contains(t, out.String(), says, args)
	}
}
