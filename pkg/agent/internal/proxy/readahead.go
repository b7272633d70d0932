package proxy

import (
	"io"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxReadAhead is how much of a body is read for its prompt. That is about 250,000 tokens.
	maxReadAhead = 1 << 20
	// ownReadAhead fits into the memory of any connection. Longer bodies share a budget, which each connection adds sharedReadAhead to.
	ownReadAhead, sharedReadAhead, maxSharedReadAhead = 16 << 10, 32 << 10, 32 << 20
	// readAheadTime is how long the proxy waits for that part of a body.
	readAheadTime = 250 * time.Millisecond
)

// readAhead is a body whose start is read before the request has a destination. It gives the same bytes as the body itself.
type readAhead struct {
	from io.Reader
	// stop ends the reading after the read that is under way. done is closed then, and only then may start and err be used.
	stop  atomic.Bool
	done  chan struct{}
	start []byte
	err   error
	// free returns the body's share of the budget.
	free func()
}

// readAhead returns the start of the request's body, or nil if that is slow to come.
func (e *exchange) readAhead() []byte {
	if e.body.free != nil {
		return nil // The request is being sent anew, and goes by load.
	}
	size, budget := int64(maxReadAhead), e.proxy.readAheadBudget
	if length := e.request.ContentLength; length > 0 {
		size = min(size, length+1) // One more, to meet the body's end.
	}
	r := &readAhead{from: e.body.from, done: make(chan struct{}), free: func() {}}
	if size > ownReadAhead && budget.TryAcquire(size) {
		r.free = sync.OnceFunc(func() { budget.Release(size) })
	} else {
		size = min(size, ownReadAhead)
	}
	e.body.from, e.body.free = r, r.free
	go r.fill(size)
	timeout := time.NewTimer(readAheadTime)
	defer timeout.Stop()
	select {
	case <-r.done:
		return r.start
	case <-timeout.C:
		r.stop.Store(true)
		return nil
	}
}

func (r *readAhead) fill(size int64) {
	defer close(r.done)
	// The buffer grows with what arrives, since a length in a header costs a client nothing.
	r.start = make([]byte, 0, min(size, ownReadAhead))
	for int64(len(r.start)) < size && r.err == nil && !r.stop.Load() {
		if len(r.start) == cap(r.start) {
			r.start = append(make([]byte, 0, min(size, 4*int64(len(r.start)))), r.start...)
		}
		var n int
		n, r.err = r.from.Read(r.start[len(r.start):cap(r.start)])
		r.start = r.start[:len(r.start)+n]
	}
}

func (r *readAhead) Read(data []byte) (int, error) {
	<-r.done
	if len(r.start) == 0 && r.err == nil {
		return r.from.Read(data)
	}
	n := copy(data, r.start)
	r.start = r.start[n:]
	if len(r.start) > 0 {
		return n, nil
	}
	r.start = nil
	r.free()
	return n, r.err
}
