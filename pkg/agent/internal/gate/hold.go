package gate

import (
	"net"
	"sync"
	"sync/atomic"
)

// Hold keeps the bytes of connections back, in both directions. The zero value lets them pass.
type Hold struct {
	mu    sync.Mutex
	count int
	// ended is nil unless traffic is held. It is closed when the hold ends.
	ended atomic.Pointer[chan struct{}]
}

// Set holds traffic until each call with true has had its call with false.
func (h *Hold) Set(held bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if held {
		h.count++
	} else {
		h.count--
	}
	if held && h.count == 1 {
		h.ended.Store(new(make(chan struct{})))
	} else if h.count == 0 {
		close(*h.ended.Swap(nil))
	}
}

// IsSet reports whether traffic is held.
func (h *Hold) IsSet() bool { return h.ended.Load() != nil }

// Wait returns once traffic may pass, or with an error once the connection is closed.
func (h *Hold) Wait(closed <-chan struct{}) error {
	for ended := h.ended.Load(); ended != nil; ended = h.ended.Load() {
		select {
		case <-*ended:
		case <-closed:
			return net.ErrClosed
		}
	}
	return nil
}
