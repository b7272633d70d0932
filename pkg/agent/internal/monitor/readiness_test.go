package monitor

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"pgregory.net/rapid"

	_ "github.com/modelkeel/modelkeel/internal/test/property"
)

// play runs a script and returns a letter for the state after each
// step: + is ready, - is not, x needs replacement. The steps, a minute apart, are:
// p a pass, c a pass with changed stamps, t tampering, u unreadable storage,
// w one model passing while another does not, and r a restart of the agent.
// A capital letter comes only a second after the step before.
func play(p revocationPolicy, script string) string {
	p.interval = time.Minute
	var s readinessState
	var now time.Time
	var out strings.Builder
	for _, step := range script {
		lower := strings.ToLower(string(step))
		now = now.Add(time.Second)
		if lower == string(step) {
			now = now.Add(time.Minute - time.Second)
		}
		if lower == "r" {
			s = readinessState{serverStarted: s.serverStarted, needsReplacement: s.needsReplacement}
		} else {
			r := map[string]outcome{"p": passed, "c": passed, "t": failed, "u": failed, "w": undecided}[lower]
			s = nextState(p, s, r, lower == "c" || lower == "t", now)
		}
		switch {
		case s.ready():
			out.WriteByte('+')
		case s.needsReplacement:
			out.WriteByte('x')
		default:
			out.WriteByte('-')
		}
	}
	return out.String()
}

func TestNextState(t *testing.T) {
	for _, c := range []struct {
		name         string
		policy       revocationPolicy
		script, want string
	}{
		{"0 never revokes", revocationPolicy{threshold: 0, replace: true}, "pttttp", "++++++"},
		{"0 does not excuse a start", revocationPolicy{threshold: 0}, "twtp", "---+"},
		{"1 revokes at once", revocationPolicy{threshold: 1}, "pTp", "+-+"},
		{"3 revokes on the third", revocationPolicy{threshold: 3}, "pttttp", "+++--+"},
		{"a pass resets the count", revocationPolicy{threshold: 3}, "pttpttp", "+++++++"},
		{"a burst is one failure", revocationPolicy{threshold: 2}, "ptTTTt", "+++++-"},
		{"the first failure after a pass counts however soon", revocationPolicy{threshold: 1}, "pTPT", "+-+-"},
		{"one good model does not reset the count", revocationPolicy{threshold: 2}, "ptwtw", "+++--"},
		{"Replace never serves again", revocationPolicy{threshold: 1, replace: true}, "ptpprp", "+xxxxx"},
		{"Replace spares a pod that was never revoked", revocationPolicy{threshold: 2, replace: true}, "ptcp", "++++"},
		{"Replace spares a pod whose server never started", revocationPolicy{threshold: 1, replace: true}, "ttc", "--+"},
		{"an outage changes no file", revocationPolicy{threshold: 1, replace: true}, "puup", "+--+"},
		{"a change under cover of an outage", revocationPolicy{threshold: 1, replace: true}, "puc", "+-x"},
		{"a change before the outage that revokes", revocationPolicy{threshold: 2, replace: true}, "ptu", "++x"},
		{"a restarted agent is not ready", revocationPolicy{threshold: 3}, "prtp", "+--+"},
		{"tampering while the agent was down", revocationPolicy{threshold: 3, replace: true}, "prtp", "+-xx"},
		{"a restart alone needs no replacement", revocationPolicy{threshold: 1, replace: true}, "prp", "+-+"},
	} {
		assert.Equal(t, c.want, play(c.policy, c.script), c.name)
	}
}

func TestNoHistoryServesAgainstThePolicy(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		p := revocationPolicy{threshold: rapid.Int32Range(0, 3).Draw(r, "threshold"), replace: rapid.Bool().Draw(r, "replace")}
		script := rapid.StringMatching(`[pctuwr]{1,30}`).Draw(r, "script")
		got := play(p, script)
		assert.NotRegexp(r, `x.*[^x]`, got, "a pod that needs replacement always will")
		if !p.replace || p.threshold == 0 {
			assert.NotContains(r, got, "x")
		}
		for i := range script {
			last := strings.LastIndexAny(script[:i+1], "pcr")
			failures := int32(strings.Count(script[last+1:i+1], "t") + strings.Count(script[last+1:i+1], "u"))
			mayServe := last >= 0 && script[last] != 'r' && (p.threshold == 0 || failures < p.threshold)
			assert.Equal(r, mayServe && got[i] != 'x', got[i] == '+', "step %d of %s", i, got)
		}
	})
}
