package cli

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

func hour(n int) metav1.Time {
	return metav1.NewTime(time.Date(2026, time.March, 2, n, 0, 0, 0, time.UTC))
}

// period is still open if until is 0.
func period(digest string, from, until int) v1alpha1.ServedModel {
	m := v1alpha1.ServedModel{Path: "/m", Digest: digest, Signer: "release", ServedFrom: hour(from)}
	if until != 0 {
		m.ServedUntil = new(hour(until))
	}
	return m
}

// revisionOf lists the model /m. It never succeeded if succeeded is 0.
func revisionOf(number int64, created, succeeded int, periods ...v1alpha1.ServedModel) *v1alpha1.ModelServerRevision {
	r := &v1alpha1.ModelServerRevision{}
	r.CreationTimestamp, r.Spec.Revision, r.Status.Models = hour(created), number, periods
	r.Spec.Phases = []v1alpha1.Phase{{Objects: []runtime.RawExtension{{Raw: fmt.Appendf(nil, `{"apiVersion": "apps/v1", "kind": "Deployment", "spec": {"template": {"spec":
{"initContainers": [{"name": %q, "env": [{"name": "MODELKEEL_CONFIG", "value": %q}]}]}}}}`, v1alpha1.AgentName, `{"models": [{"path": "/m"}]}`)}}}}
	if succeeded != 0 {
		r.Status.Conditions = []metav1.Condition{{
			Type: v1alpha1.ConditionSucceeded, Status: metav1.ConditionTrue, Reason: v1alpha1.ReasonRolledOut, LastTransitionTime: hour(succeeded),
		}}
	}
	return r
}

func reportAt(at int, latest int64, revisions ...*v1alpha1.ModelServerRevision) modelsReport {
	server := &v1alpha1.ModelServer{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "llm", CreationTimestamp: hour(1)}}
	server.Status.LatestRevision = latest
	report := modelsReport{At: new(hour(at).Time)}
	report.addPast(serverRecord{server: server, revisions: revisions})
	return report
}

func TestThePastIsAnsweredFromTheRecordAndEachGapIsNamed(t *testing.T) {
	type revisions = []*v1alpha1.ModelServerRevision
	whole := revisions{revisionOf(1, 1, 2, period("a", 2, 7)), revisionOf(2, 5, 7, period("b", 6, 0)), revisionOf(3, 9, 0)}
	holed := revisions{revisionOf(1, 2, 2, period("a", 2, 4)), revisionOf(4, 8, 10, period("d", 10, 0))}
	upgraded := revisions{revisionOf(1, 1, 2), revisionOf(2, 4, 5, period("b", 8, 0))}
	upgraded[1].Status.RecordedSince = new(hour(8))
	unlisted := revisions{revisionOf(1, 1, 2)}
	unlisted[0].Spec.Phases = nil
	for name, test := range map[string]struct {
		revisions    revisions
		latest       int64
		at           int
		digests, gap string
	}{
		"before the server":                   {whole, 3, 0, "", "it was created at 2026-03-02T01:00:00Z"},
		"before the first pod":                {whole, 3, 1, "", ""},
		"a period includes its start":         {whole, 3, 2, "a", ""},
		"in a rollout":                        {whole, 3, 6, "ab", ""},
		"a period excludes its end":           {whole, 3, 7, "b", ""},
		"beside a revision that never served": {whole, 3, 10, "b", ""},
		"the first is deleted":                {whole[1:], 3, 3, "", "revision 1 has been deleted"},
		"a deleted one may serve in rollout":  {whole[1:], 3, 6, "b", "revision 1 has been deleted"},
		"a deleted one was replaced":          {whole[1:], 3, 8, "b", ""},
		"the last is deleted":                 {whole[:2], 3, 10, "b", "revision 3 has been deleted"},
		"all are deleted":                     {nil, 3, 10, "", "revisions 1 to 3 have been deleted"},
		"before a hole":                       {holed, 4, 1, "", ""},
		"in a hole":                           {holed, 4, 6, "", "revisions 2 to 3 have been deleted"},
		"after a hole":                        {holed, 4, 11, "d", ""},
		"under the first release":             {upgraded, 2, 3, "", "revision 1 has served, but has no record"},
		"before recordedSince":                {upgraded, 2, 6, "", "revision 2 may have an incomplete record before 2026-03-02T08:00:00Z"},
		"from recordedSince":                  {upgraded, 2, 8, "b", ""},
		"stuck under the first release":       {revisions{revisionOf(1, 1, 0)}, 1, 3, "", "revision 1 has no record"},
		"at zero replicas in the upgrade":     {revisions{revisionOf(1, 1, 2, period("a", 9, 0))}, 1, 3, "", "incomplete record before 2026-03-02T09:00:00Z"},
		"without listed models":               {unlisted, 1, 3, "", "revision 1 lists no models"},
	} {
		t.Run(name, func(t *testing.T) {
			report := reportAt(test.at, test.latest, test.revisions...)
			var digests strings.Builder
			for _, m := range report.Models {
				digests.WriteString(m.Digest)
			}
			assert.Equal(t, test.digests, digests.String())
			if test.gap == "" {
				assert.Empty(t, report.Gaps)
				return
			}
			require.Len(t, report.Gaps, 1)
			assert.Contains(t, report.String(), "The record is incomplete")
			assert.Contains(t, report.String(), test.gap)
		})
	}
}

func TestASignerAndAPathStayTextInTheTable(t *testing.T) {
	served := period("sha256:a", 2, 0)
	served.Path, served.Signer = "/m\tn\r\n", "CN=a\x1b[2J\b\u009b\u202e\fb"
	assert.Equal(t, `At 2026-03-02 03:00:00 UTC:
NAMESPACE   SERVER   REVISION   PATH   DIGEST     SIGNER                          FROM                   UNTIL
team        llm      1          /m n   sha256:a   CN=a^[[2J\u0008\u009b\u202e b   2026-03-02T02:00:00Z   now`, reportAt(3, 1, revisionOf(1, 1, 2, served)).String())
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
	assert.Regexp(t, `(?s)llm +unknown +/m +a +unknown +unknown\n.*first release`, now(1, v1alpha1.ModelStatus{Path: "/m", Digest: "a"}))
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
