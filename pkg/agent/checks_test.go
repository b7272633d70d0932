package agent

import (
	"cmp"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/pkg/agent/internal/proxy"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

func TestACheckPassesOnlyWithAGoodStatusAndAMatch(t *testing.T) {
	var loading atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		switch r.URL.Path {
		case "/loading":
			if loading.Add(1) == 1 {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
		case "/redirect":
			http.Redirect(w, r, "/", http.StatusFound)
		case "/slow":
			<-r.Context().Done()
		case "/stream":
			w.Header().Set("Content-Type", "text/event-stream")
			fmt.Fprintf(w, "data: %s\n\n", body)
		case "/key":
			fmt.Fprint(w, r.Header.Get("Authorization"), ";")
		case "/long":
			fmt.Fprint(w, strings.Repeat("x", 2<<20), "Paris")
		}
		fmt.Fprintf(w, "%s %s %s %s", r.Method, r.URL, r.Header.Get("Content-Type"), body)
	}))
	defer server.Close()
	t.Setenv("SAVED", "sk-1\r\n")
	t.Setenv("TWO_LINES", "sk-1\nsk-2")
	for _, c := range []struct {
		check agentapi.Check
		want  string
	}{
		{agentapi.Check{Path: "/?a=b", Expect: `^GET /\?a=b +$`}, ""},
		{agentapi.Check{Path: "/", Body: "{}", Expect: `^POST / application/json \{\}$`}, ""},
		{agentapi.Check{Path: "/loading"}, ""},
		{agentapi.Check{Path: "/redirect"}, "the reply has the status 302"},
		{agentapi.Check{Path: "/slow", Timeout: 50 * time.Millisecond}, "there was no whole reply in 50ms"},
		{agentapi.Check{Path: "/stream", Body: `{"error": "oom"}`}, "the reply reports an error after its status"},
		{agentapi.Check{Path: "/stream", Body: `{"choices": [{"finish_reason": null}]}`}, "the server broke off its reply"},
		{agentapi.Check{Path: "/key", TokenEnv: "SAVED", Expect: "^Bearer sk-1;"}, ""},
		{agentapi.Check{Path: "/key", TokenEnv: "TWO_LINES"}, "the value of its bearerTokenSecret is empty, or is not one line of text"},
		{agentapi.Check{Path: "/long", Expect: "Paris"}, `the reply does not match "Paris"`},
	} {
		c.check.Name, c.check.Timeout = "capital", cmp.Or(c.check.Timeout, time.Minute)
		err := runChecks(t.Context(), server.Listener.Addr().String(), []agentapi.Check{c.check})
		if c.want == "" {
			assert.NoError(t, err, c.check.Path)
		} else {
			assert.EqualError(t, err, `the check "capital" failed: `+c.want)
		}
	}
}

func TestTheVerdictHasEnoughOfAFailedReplyToRedactASecretThatBeginsInTheQuotedPart(t *testing.T) {
	t.Setenv(agentapi.EnvPodIP, "127.0.0.1")
	start := strings.Repeat("x", 79) + `"\` + strings.Repeat("s", 2046)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, start, "é and more") }))
	defer server.Close()
	dir := t.TempDir()
	config := agentapi.Config{StateDir: dir, Proxy: &agentapi.Proxy{Target: int32(server.Listener.Addr().(*net.TCPAddr).Port), SettingsFile: dir + "/settings"}}
	require.NoError(t, os.WriteFile(config.Proxy.SettingsFile, []byte(`{"checks": [{"name": "a", "path": "/", "expect": "Paris", "timeout": 60000000000}]}`), 0o600))
	p, err := startProxy(t.Context(), config, proxy.Options{Metrics: prometheus.NewRegistry()}, slog.New(slog.DiscardHandler))
	require.NoError(t, err)

	require.Eventually(t, func() bool { return p.addTo(agentapi.Verdict{}).FailedCheck != "" }, time.Minute, 5*time.Millisecond)
	verdict := p.addTo(agentapi.Verdict{})
	assert.Equal(t, `the check "a" failed: the reply does not match "Paris"`, verdict.FailedCheck)
	assert.Equal(t, start+"?", verdict.FailedCheckReply, "the limit splits a character")
}

func TestTheProxyKeepsItsPodOutUntilItsChecksPassAndOnceItHasBeenStoppingForAWhile(t *testing.T) {
	t.Setenv(agentapi.EnvPodIP, "127.0.0.1")
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer server.Close()
	dir := t.TempDir()
	config := agentapi.Config{StateDir: dir, Proxy: &agentapi.Proxy{Target: int32(server.Listener.Addr().(*net.TCPAddr).Port), SettingsFile: dir + "/settings"}}
	require.NoError(t, os.WriteFile(config.Proxy.SettingsFile, []byte(`{"awaitChecks": true}`), 0o600))
	require.NoError(t, Run(t.Context(), []string{agentapi.ArgStopping, dir})) // The hook of an earlier run of the agent.
	p, err := startProxy(t.Context(), config, proxy.Options{Metrics: prometheus.NewRegistry()}, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	ready := func() bool { return p.addTo(agentapi.Verdict{Ready: true}).Ready }
	assert.False(t, ready())
	assert.Zero(t, p.stoppingSince())

	const checks = `{"checks": [{"name": "a", "path": "/", "timeout": 60000000000}]}`
	require.NoError(t, os.WriteFile(dir+"/next", []byte(checks), 0o600))
	require.NoError(t, os.Rename(dir+"/next", config.Proxy.SettingsFile))
	require.Eventually(t, ready, time.Minute, 5*time.Millisecond)
	assert.Equal(t, agentapi.SettingsVersion(checks), p.addTo(agentapi.Verdict{}).Settings)

	require.NoError(t, Run(t.Context(), []string{agentapi.ArgStopping, dir}))
	assert.True(t, ready())
	require.NoError(t, os.Chtimes(filepath.Join(dir, markerStopping), time.Time{}, time.Now().Add(-agentapi.StopDelay)))
	assert.False(t, ready())
}
