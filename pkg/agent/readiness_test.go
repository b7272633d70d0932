package agent

import (
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

func TestARepeatedProbeFailsAtItsThresholdAndPassesAtOnce(t *testing.T) {
	statuses := make(chan int, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "llm /health key", r.Host+" "+r.URL.Path+" "+r.Header.Get("Authorization"))
		w.WriteHeader(<-statuses)
	}))
	defer server.Close()
	probe := agentapi.Probe{
		Port: int32(server.Listener.Addr().(*net.TCPAddr).Port), Path: "health", Timeout: time.Minute, FailureThreshold: 2,
		Headers: map[string][]string{"host": {"llm"}, "authorization": {"key"}},
	}
	var watch readinessWatch
	var fails []bool
	for _, status := range []int{503, 200, 503, 302, 503, 503, 200} {
		statuses <- status
		fails = append(fails, watch.fails(t.Context(), "127.0.0.1", probe))
	}
	assert.Equal(t, []bool{true, false, false, false, false, true, false}, fails)
}
