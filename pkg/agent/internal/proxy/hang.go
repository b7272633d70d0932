package proxy

import (
	"sync"
	"time"
)

// hangDetector measures how long the server has been silent while requests waited for it.
//
// Only a reply's body, or its end, breaks the silence. Its header does not: a server
// whose engine hangs goes on sending the header of each new stream from its HTTP layer.
type hangDetector struct {
	// timeout is 0 if hangs are not detected.
	timeout time.Duration

	mu sync.Mutex
	// waiting is how many requests wait for the server. If any do, the silence began at since.
	waiting int
	since   time.Time
	// abandoned is the silence that ended only because clients gave up. It is judged when another gives up,
	// so a client that has left does not shorten the time that the server has for the next request.
	abandoned time.Duration
	hung      bool
}

func (h *hangDetector) isHung() bool {
	if h.timeout == 0 {
		return false
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.hung = h.hung || h.waiting > 0 && time.Since(h.since) >= h.timeout
	return h.hung
}

// serverWait is one request's part in the detector. The request waits for the server whenever it does not wait for its client.
type serverWait struct {
	// detector is nil unless the request has gone to the pod's own server, and hangs are detected.
	detector *hangDetector
	// pauses counts the reasons why the request does not wait for the server. The detector's mutex guards it and ended.
	pauses int
	ended  bool
}

// begin is called before the request is sent. A request that may be silent never waits, but its bytes break the silence.
func (w *serverWait) begin(h *hangDetector, mayBeSilent bool) {
	if h.timeout == 0 {
		return
	}
	w.detector, w.pauses = h, 1
	if !mayBeSilent {
		w.resume()
	}
}

// update calls change with the detector locked, unless the request has no part in one.
func (w *serverWait) update(change func(h *hangDetector)) {
	if h := w.detector; h != nil {
		h.mu.Lock()
		defer h.mu.Unlock()
		if !w.ended {
			change(h)
		}
	}
}

func (w *serverWait) pause() {
	w.update(func(h *hangDetector) {
		w.pauses++
		if w.pauses == 1 {
			h.waiting--
		}
	})
}

func (w *serverWait) resume() {
	w.update(func(h *hangDetector) {
		w.pauses--
		if w.pauses > 0 {
			return
		}
		h.waiting++
		if h.waiting == 1 {
			h.since = time.Now()
		}
	})
}

// heard is called for each chunk from the server.
func (w *serverWait) heard() {
	w.update(func(h *hangDetector) { h.since, h.abandoned, h.hung = time.Now(), 0, false })
}

// end takes the request out of the detector. gaveUp is true if its client has left.
func (w *serverWait) end(gaveUp bool) {
	w.update(func(h *hangDetector) {
		w.ended = true
		if w.pauses > 0 {
			return
		}
		h.waiting--
		if !gaveUp {
			return
		}
		silence := h.abandoned + time.Since(h.since)
		h.hung = h.hung || silence >= h.timeout
		if h.waiting == 0 {
			h.abandoned = silence
		}
	})
}
