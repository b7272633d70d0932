package proxy

import (
	"hash/maphash"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// workTime is how long a path must have had requests without a break before its progress counts for the other paths.
	workTime = time.Second
	// maxStuckPaths bounds what the detector remembers of requests that are over.
	maxStuckPaths = 256
)

// hangDetector measures how long each request has waited for the server while that made no progress.
//
// A server whose engine hangs goes on answering from its HTTP layer: the header and the first event of a stream, refusals, polls.
// So only later data and the end of a successful reply are progress, and a quick reply restarts only the clocks of its own path.
type hangDetector struct {
	// timeout is 0 if hangs are not detected.
	timeout time.Duration
	hung    atomic.Bool

	mu sync.Mutex
	// paths have requests in flight.
	paths map[pathKey]*pathState
	// lastProgress is the latest progress that counts for every path.
	lastProgress time.Time
	// abandoned is the silence that ended only because clients gave up, the last of them at abandonedAt. It is judged
	// when another gives up, so a client that has left does not shorten the time that the server has for the next request.
	abandoned   time.Duration
	abandonedAt time.Time
	// stuck are the paths that hung or abandoned are about. Any progress on one of them ends both.
	stuck map[pathKey]bool
}

type pathKey struct {
	hash   uint64
	isPoll bool
}

var pathSeed = maphash.MakeSeed()

type pathState struct {
	requests                map[*serverWait]struct{}
	busySince, lastProgress time.Time
}

func newHangDetector(timeout time.Duration) *hangDetector {
	return &hangDetector{timeout: timeout, paths: map[pathKey]*pathState{}, stuck: map[pathKey]bool{}}
}

// check looks at every request in flight, and reports whether the server has hung.
func (h *hangDetector) check() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	now := time.Now()
	for key, path := range h.paths {
		for w := range path.requests {
			if w.pauses == 0 && w.silence(now) >= h.timeout {
				h.markStuck(key)
				h.hung.Store(true)
			}
		}
	}
	return h.hung.Load()
}

func (h *hangDetector) markStuck(key pathKey) {
	if len(h.stuck) < maxStuckPaths {
		h.stuck[key] = true
	}
}

// serverWait is one request's part in the detector. The request waits for the server whenever it does not wait for its client.
type serverWait struct {
	// detector is nil unless the request has gone to the pod's own server, and hangs are detected. Its mutex guards the rest.
	detector *hangDetector
	key      pathKey
	// path is nil once the request is over.
	path *pathState
	// pauses counts the reasons why the request does not wait for the server. If there is none, the silence began at since at the earliest.
	pauses int
	since  time.Time
	// waited is the silence when the pause began.
	waited time.Duration
}

// begin is called before the request is sent.
func (w *serverWait) begin(h *hangDetector, path string, isPoll bool) {
	if h.timeout == 0 {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	w.detector, w.key, w.since = h, pathKey{maphash.String(pathSeed, path), isPoll}, time.Now()
	if h.paths[w.key] == nil {
		h.paths[w.key] = &pathState{requests: map[*serverWait]struct{}{}, busySince: w.since}
	}
	w.path = h.paths[w.key]
	w.path.requests[w] = struct{}{}
}

func (w *serverWait) silence(now time.Time) time.Duration {
	return min(now.Sub(w.since), now.Sub(w.path.lastProgress), now.Sub(w.detector.lastProgress))
}

// update calls change with the detector locked, unless the request has no part in one.
func (w *serverWait) update(change func(h *hangDetector, now time.Time)) {
	if h := w.detector; h != nil {
		h.mu.Lock()
		defer h.mu.Unlock()
		if w.path != nil {
			change(h, time.Now())
		}
	}
}

func (w *serverWait) pause() {
	w.update(func(_ *hangDetector, now time.Time) {
		w.pauses++
		if w.pauses == 1 {
			w.waited = w.silence(now)
		}
	})
}

func (w *serverWait) resume() {
	w.update(func(_ *hangDetector, now time.Time) {
		w.pauses--
		w.since = now.Add(-w.waited)
	})
}

// progress is called for data after the first of a reply, and for the end of a successful one.
// Only an engine generates events. Any other reply may come from the HTTP layer, unless it was to a body on a busy path.
func (w *serverWait) progress(isEvent bool) {
	w.update(func(h *hangDetector, now time.Time) {
		w.path.lastProgress = now
		forAll := isEvent || !w.key.isPoll && now.Sub(w.path.busySince) >= min(workTime, h.timeout/2)
		if forAll {
			h.lastProgress = now
		}
		if forAll || h.stuck[w.key] || len(h.stuck) == maxStuckPaths {
			clear(h.stuck)
			h.abandoned = 0
			h.hung.Store(false)
		}
	})
}

// end takes the request out of the detector. gaveUp is true if its client has left.
func (w *serverWait) end(gaveUp bool) {
	w.update(func(h *hangDetector, now time.Time) {
		if gaveUp && w.pauses == 0 {
			// Requests that waited side by side have shared that silence.
			h.abandoned, h.abandonedAt = max(h.abandoned+min(w.silence(now), now.Sub(h.abandonedAt)), w.silence(now)), now
			h.markStuck(w.key)
			if h.abandoned >= h.timeout {
				h.hung.Store(true)
			}
		}
		delete(w.path.requests, w)
		if len(w.path.requests) == 0 {
			delete(h.paths, w.key)
		}
		w.path = nil
	})
}
