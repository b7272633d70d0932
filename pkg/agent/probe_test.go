package agent

import (
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

func TestTheStartupProbePassesOnlyIfTheRunningAgentSaysSo(t *testing.T) {
	for _, mayStart := range []bool{true, false} {
		agent := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			assert.Equal(t, agentapi.PathStartup, r.URL.Path)
			answerProbe(w, mayStart)
		}))
		t.Cleanup(agent.Close)
		_, port, err := net.SplitHostPort(agent.Listener.Addr().String())
		require.NoError(t, err)
		if err := Run(t.Context(), []string{agentapi.ArgStartupProbe, port}); mayStart {
			assert.NoError(t, err)
		} else {
			assert.ErrorContains(t, err, "not verified")
		}
	}
}
