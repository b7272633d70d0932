package agent

import (
	"context"
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

// healthTimeout is short, since a server that does not speak HTTP may never answer.
const healthTimeout = time.Second

// loadedProbe is the readiness probe of a server that has none of its own. It passes if the server takes connections, and has
// stopped answering /health with 503. llama.cpp and others listen long before their model has loaded, which a TCP probe cannot see.
type loadedProbe struct {
	address string
	// loaded spares the server further requests until it stops listening.
	loaded atomic.Bool
}

func (p *loadedProbe) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	conn, err := new(net.Dialer).DialContext(r.Context(), "tcp", p.address)
	if err == nil {
		_ = conn.Close() // Nothing was sent.
	}
	loaded := err == nil && (p.loaded.Load() || !p.isLoading(r.Context()))
	p.loaded.Store(loaded)
	if !loaded {
		http.Error(w, "the server refuses connections, or answers /health with 503", http.StatusServiceUnavailable)
	}
}

func (p *loadedProbe) isLoading(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, healthTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+p.address+"/health", nil)
	if err != nil {
		return false
	}
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request) // A transport follows no redirect.
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusServiceUnavailable
}
