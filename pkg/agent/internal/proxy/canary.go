package proxy

import (
	"errors"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"
)

// canaryPause is how long the canary gets no requests after it could not take one, since each try may cost a client [peerDialTimeout].
const canaryPause = time.Second

// sendToCanary sends the canary its share of the requests. For all others, and if the canary cannot serve, it returns [errNotSent].
func (p *Proxy) sendToCanary(e *exchange, out *http.Request) (*http.Response, error) {
	if !e.counted {
		return nil, errNotSent
	}
	return offerToCanary(p, func(address string) (*http.Response, error) { return p.sendToPeer(e, out, address) })
}

// offerToCanary calls send if it is the canary's turn, and otherwise returns [errNotSent].
func offerToCanary[T forwarded](p *Proxy, send func(address string) (T, error)) (T, error) {
	settings := p.settings.Load()
	if settings.Weight == 0 || !p.split.picksCanary(settings.Weight) {
		return nil, errNotSent
	}
	sent, err := send(settings.ForwardTo)
	if errors.Is(err, errNotSent) {
		p.split.pause()
		p.metrics.canaryFallbacks.Inc()
	}
	return sent, err
}

// split picks the canary for exactly its weight of each hundred requests, in an order that no client can foresee.
type split struct {
	mu     sync.Mutex
	weight int32
	// left is what remains of this hundred, and leftForCanary is the canary's part of that.
	left, leftForCanary int32
	pausedUntil         time.Time
}

func (s *split) picksCanary(weight int32) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Now().Before(s.pausedUntil) {
		return false
	}
	if s.left == 0 || s.weight != weight {
		s.weight, s.left, s.leftForCanary = weight, 100, weight
	}
	picked := rand.Int32N(s.left) < s.leftForCanary //nolint:gosec // It protects no secret.
	s.left--
	if picked {
		s.leftForCanary--
	}
	return picked
}

func (s *split) pause() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pausedUntil = time.Now().Add(canaryPause)
}
