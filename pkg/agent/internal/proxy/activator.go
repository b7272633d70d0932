package proxy

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/modelkeel/modelkeel/pkg/agent/internal/gate"
	"github.com/modelkeel/modelkeel/pkg/agent/internal/socket"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

const (
	// knockPeriod is how often the activator looks for a server pod while requests wait. It is also the time limit for each try.
	knockPeriod = 100 * time.Millisecond
	// reviewPeriod is how often a waiting request looks whether its client has left, or the server has stalled.
	reviewPeriod = 500 * time.Millisecond
)

// waitingRoom is where the activator's requests wait. Their bodies stay unread, in the kernel's buffers.
type waitingRoom struct {
	mu      sync.Mutex
	waiting int32
	// serverFound is closed when a server pod takes a connection. It is nil while nobody looks for one.
	serverFound chan struct{}
	// occupied is closed when a request begins to wait. It is nil until someone asks for it.
	occupied chan struct{}
}

// holdAndForward keeps a request until a server pod takes it.
func (p *Proxy) holdAndForward(e *exchange, out *http.Request) (*http.Response, error) {
	if !e.counted {
		return &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: http.NoBody, Request: out}, nil
	}
	return holdUntilSent(e.request.Context(), p, e.client, func(address string) (*http.Response, error) { return p.sendToPeer(e, out, address) })
}

// holdUntilSent calls send each time that a server pod takes connections, until its error is not [errNotSent].
func holdUntilSent[T forwarded](ctx context.Context, p *Proxy, c *gate.Conn, send func(address string) (T, error)) (T, error) {
	began, timeout := time.Now(), time.NewTimer(p.opts.Activator.Timeout)
	defer timeout.Stop()
	var waited time.Duration
	defer func() { p.metrics.waited.Observe(waited.Seconds()) }()
	for again := false; ; again = true {
		err := p.awaitServer(ctx, c, timeout.C, again)
		waited = time.Since(began)
		if err != nil {
			return nil, err
		}
		if sent, err := send(p.settings.Load().ForwardTo); !errors.Is(err, errNotSent) {
			return sent, err
		}
	}
}

// awaitServer returns once a server pod takes connections. again is true for a request that has waited before, and so has a place.
func (p *Proxy) awaitServer(ctx context.Context, c *gate.Conn, timeout <-chan time.Time, again bool) error {
	// A mesh's sidecar takes every connection, so the loop below may never get to a review.
	if err := whyNoServer(p.settings.Load()); errors.Is(err, errSuspended) || again && err != nil {
		return err
	}
	serverFound, err := p.enterRoom(again)
	if err != nil {
		return err
	}
	defer p.leaveRoom()
	for review, found := time.Tick(reviewPeriod), false; !found; {
		select {
		case <-serverFound:
			found = true
		case <-review:
			if err := whyNoServer(p.settings.Load()); err != nil {
				return err
			}
		case <-timeout:
			return errWaitedTooLong
		case <-ctx.Done():
			return errClientLeft
		}
		// Go notices that a client has left only once the body has been read.
		if socket.PeerHasLeft(c.TCP()) {
			return errClientLeft
		}
	}
	return nil
}

// whyNoServer returns the refusal for a request that would wait in vain, or nil.
func whyNoServer(settings *agentapi.Settings) error {
	switch {
	case settings.Suspended:
		return errSuspended
	case settings.Stalled:
		return errStalled
	}
	return nil
}

func (p *Proxy) enterRoom(again bool) (serverFound <-chan struct{}, _ error) {
	room := &p.room
	room.mu.Lock()
	defer room.mu.Unlock()
	if !again && room.waiting >= p.opts.Activator.MaxWaiting {
		return nil, errTooManyWaiting
	}
	room.waiting++
	p.load.add(1)
	if room.occupied != nil {
		close(room.occupied)
		room.occupied = nil
	}
	if room.serverFound == nil {
		room.serverFound = make(chan struct{})
		go p.lookForServer(again)
	}
	return room.serverFound, nil
}

func (p *Proxy) leaveRoom() {
	p.room.mu.Lock()
	defer p.room.mu.Unlock()
	p.room.waiting--
	p.load.add(-1)
}

// lookForServer tries to connect until that succeeds or no request waits. If a pod has just declined a request, it begins with a pause.
func (p *Proxy) lookForServer(pauseFirst bool) {
	tick := time.Tick(knockPeriod)
	if pauseFirst {
		<-tick
	}
	for dialer := (net.Dialer{Timeout: knockPeriod}); ; <-tick {
		conn, err := dialer.DialContext(context.Background(), "tcp", p.settings.Load().ForwardTo)
		if err == nil {
			_ = conn.Close()
		}
		if p.room.endSearch(err == nil) {
			return
		}
	}
}

// endSearch releases the waiting requests if a server was found, and reports whether the search is over.
func (room *waitingRoom) endSearch(found bool) bool {
	room.mu.Lock()
	defer room.mu.Unlock()
	if !found && room.waiting > 0 {
		return false
	}
	close(room.serverFound)
	room.serverFound = nil
	return true
}

// AwaitWaiting returns once a request waits, or ctx ends.
func (p *Proxy) AwaitWaiting(ctx context.Context) {
	room := &p.room
	room.mu.Lock()
	if room.occupied == nil {
		room.occupied = make(chan struct{})
	}
	occupied, empty := room.occupied, room.waiting == 0
	room.mu.Unlock()
	if empty {
		select {
		case <-occupied:
		case <-ctx.Done():
		}
	}
}
