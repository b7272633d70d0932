package agent

import (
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
	config := agentapi.Config{
		StateDir: t.TempDir(), Mounts: agentapi.Mounts{{Path: root}}, Continuous: true, Watch: true, Interval: time.Minute, FailureThreshold: 1,
	}
	for _, m := range []*model.Model{base, adapter} {
		config.Models = append(config.Models, agentapi.Model{Path: m.Dir, Signer: agentapi.Signer{PublicKey: m.Key.Public}})
	}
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
