package agent

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

func get(ctx context.Context, url string) (status int, body string) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return 0, err.Error()
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	data, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(data)
}

func TestTheEndpointsFollowTwoModels(t *testing.T) {
	root := t.TempDir()
	base, adapter := model.New(t, filepath.Join(root, "base")), model.New(t, filepath.Join(root, "adapter"))
	config := configFor(t, base)
	config.Models = append(config.Models, agentapi.Model{Path: adapter.Dir, Signer: agentapi.Signer{PublicKey: adapter.Key.Public}})
	adapter.Flip(model.Weights)

	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() { assert.NoError(t, serve(t.Context(), listener, config, "uid", slog.New(slog.DiscardHandler))) })
	url := "http://" + listener.Addr().String()
	await := func(path string, wantStatus int, part string) {
		t.Helper()
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			status, body := get(t.Context(), url+path)
			assert.Equal(c, wantStatus, status)
			assert.Contains(c, body, part)
		}, time.Minute, 5*time.Millisecond)
	}

	startup := make(chan int, 1)
	running.Go(func() { status, _ := get(t.Context(), url+agentapi.PathStartup); startup <- status })
	await(agentapi.PathVerdict, http.StatusOK, base.Digest)
	await(agentapi.PathVerdict, http.StatusOK, `"fault":"tampered"`)
	await(agentapi.PathReady, http.StatusServiceUnavailable, "")
	assert.Empty(t, startup, "the startup probe is kept waiting")

	adapter.Flip(model.Weights)
	assert.Equal(t, http.StatusOK, <-startup)
	await(agentapi.PathReady, http.StatusOK, "")
	await(agentapi.PathMetrics, http.StatusOK, "modelkeel_agent_ready 1")
	await(agentapi.PathMetrics, http.StatusOK, `modelkeel_agent_last_verified_timestamp_seconds{model="`+base.Dir)

	base.Write("tokenizer/new", "")
	await(agentapi.PathReady, http.StatusServiceUnavailable, "")
	await(agentapi.PathMetrics, http.StatusOK, `modelkeel_agent_model_verified{model="`+base.Dir+`"} 0`)
}

func TestOneLineIsLoggedPerChangeOfVerdict(t *testing.T) {
	var log bytes.Buffer
	config := agentapi.Config{StateDir: t.TempDir(), Models: make([]agentapi.Model, 1), Continuous: true, FailureThreshold: 1}
	tracker := newTracker(config, "uid", slog.New(slog.NewJSONHandler(&log, nil)), func(bool) {})
	good, bad := agentapi.ModelVerdict{Digest: "sha256:1"}, agentapi.ModelVerdict{Fault: agentapi.FaultTampered, Message: "a\nb"}
	for _, m := range []agentapi.ModelVerdict{good, good, bad, bad, bad, good} {
		tracker.record(0, checkResult{ModelVerdict: m})
	}
	assert.Regexp(t, `^.*"verified".*\n.*"out of service".*\n.*"verified".*\n$`, log.String())
}
