package agent

import (
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/pkg/agent/internal/proxy"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

func TestAStoppingPodPassesItsProbeForItsStopDelay(t *testing.T) {
	config := agentapi.Config{StateDir: t.TempDir(), Proxy: &agentapi.Proxy{StopDelay: time.Hour}}
	p, err := startProxy(t.Context(), config, proxy.Options{Metrics: prometheus.NewRegistry()}, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	require.NoError(t, Run(t.Context(), []string{agentapi.ArgStopping, config.StateDir}))
	for ago, ready := range map[time.Duration]bool{time.Minute: true, time.Hour: false} {
		require.NoError(t, os.Chtimes(filepath.Join(config.StateDir, markerStopping), time.Time{}, time.Now().Add(-ago)))
		assert.Equal(t, ready, p.addTo(agentapi.Verdict{Ready: true}).Ready, ago)
	}
}

func TestTheDigestsOfAReplyIncludeEarlierModelsAndAFailedCheck(t *testing.T) {
	assert.Equal(t, []string{"sha256:2", "sha256:1", "unverified"}, loadedDigests(agentapi.Verdict{Models: []agentapi.ModelVerdict{
		{Digest: "sha256:2", Earlier: []agentapi.SignedModel{{Digest: "sha256:1"}}}, {Fault: agentapi.FaultTampered},
	}}))
}
