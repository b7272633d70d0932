package agentpoll

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyThePodsOwnAgentIsBelievedAndNothingIsQuoted(t *testing.T) {
	const good = `{"podUID": "uid", "ready": true, "addedLater": 1}`
	answer := func(status int, body string) string {
		pod := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			assert.Equal(t, "/verdict", r.URL.Path, "a redirect is not followed")
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(status)
			_, _ = io.WriteString(w, body)
		}))
		defer pod.Close()
		report := fetchVerdict(t.Context(), pod.Listener.Addr().String(), "uid")
		assert.Equal(t, report.Unreachable == "", report.Verdict != nil && report.Verdict.Ready)
		return report.Unreachable
	}
	assert.Empty(t, answer(http.StatusOK, good))
	for _, got := range []string{
		answer(http.StatusOK, `{"podUID": "the pod that has this address now", "ready": true}`),
		answer(http.StatusOK, `{"podUID": "uid", "models": [{"digest": "secret"}]}`),
		answer(http.StatusOK, "secret"),
		answer(http.StatusOK, strings.Repeat(" ", maxVerdictBytes)+good),
		answer(http.StatusTemporaryRedirect, good),
	} {
		assert.Equal(t, "the response is not from this pod's agent", got)
	}
}
