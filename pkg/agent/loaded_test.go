package agent

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
)

func passes(t *testing.T, probe *loadedProbe) bool {
	t.Helper()
	answer := httptest.NewRecorder()
	probe.ServeHTTP(answer, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil))
	return answer.Code == http.StatusOK
}

func TestTheDefaultProbeWaitsUntilTheServerHasLoaded(t *testing.T) {
	var status, requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		w.WriteHeader(int(status.Load()))
	}))
	defer server.Close()
	probe := &loadedProbe{address: server.Listener.Addr().String()}
	status.Store(http.StatusServiceUnavailable)
	assert.False(t, passes(t, probe))
	status.Store(http.StatusNotFound)
	assert.True(t, passes(t, probe), "a server need not have /health")
	assert.True(t, passes(t, probe))
	assert.EqualValues(t, 2, requests.Load(), "a loaded server is left alone")
	server.Close()
	assert.False(t, passes(t, probe))
}

func TestTheDefaultProbePassesAServerThatDoesNotSpeakHTTP(t *testing.T) {
	server := httptest.NewTLSServer(http.NotFoundHandler())
	defer server.Close()
	assert.True(t, passes(t, &loadedProbe{address: server.Listener.Addr().String()}))
}
