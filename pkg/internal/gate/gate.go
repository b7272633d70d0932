// Package gate is a TCP proxy that can be closed. Kubernetes only keeps new
// connections from a pod that is not ready; the gate ends those that are open.
package gate

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/socket"
)

// Gate leads from some ports of this pod to others. It starts closed.
type Gate struct {
	host    string
	routes  []agentapi.Gate
	onError func(error)

	// slots has one entry for each open connection, over all routes. Its capacity is the limit.
	slots chan struct{}
	// largeSlots has one entry for each connection with large buffers.
	largeSlots chan struct{}
	refused    atomic.Int64

	hold *Hold

	mu sync.Mutex
	// proxy is nil while the gate is closed.
	proxy *proxy
}

// proxy holds the sockets of an open gate. Each time the gate opens, it gets a new one.
type proxy struct {
	listeners   []net.Listener
	connections map[*connection]struct{}
	// running counts the goroutines that accept and serve connections.
	running sync.WaitGroup
}

// New returns a gate that listens on host while it is open, and calls onError if it cannot.
// It resets a new connection while maxConnections are open; see [MaxConnections].
func New(host string, routes []agentapi.Gate, maxConnections int, hold *Hold, onError func(error)) *Gate {
	return &Gate{
		host: host, routes: routes, hold: hold, onError: onError,
		slots: make(chan struct{}, maxConnections), largeSlots: make(chan struct{}, maxConnections/largeShare),
	}
}

// SetOpen opens or closes the gate. Once it is closed, every connection has been reset
// and new ones are refused, which tells a client that it is safe to try elsewhere.
func (g *Gate) SetOpen(open bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case open && g.proxy == nil:
		g.proxy = &proxy{connections: map[*connection]struct{}{}}
		for _, route := range g.routes {
			g.listen(g.proxy, route)
		}
	case !open && g.proxy != nil:
		g.proxy.stopListening()
		for c := range g.proxy.connections {
			c.reset()
		}
		g.proxy = nil
	}
}

func (g *Gate) listen(p *proxy, route agentapi.Gate) {
	listener, err := socket.Listen(g.host, route.Port)
	if err != nil {
		g.onError(fmt.Errorf("opening the gate: %w", err))
		return
	}
	p.listeners = append(p.listeners, listener)
	p.running.Go(func() { g.accept(p, listener, route.Target) })
}

func (p *proxy) stopListening() {
	for _, listener := range p.listeners {
		_ = listener.Close()
	}
}

// accept takes connections until the listener is closed.
func (g *Gate) accept(p *proxy, listener *net.TCPListener, target int32) {
	for {
		client, err := listener.AcceptTCP()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			<-time.After(50 * time.Millisecond) // Out of file descriptors, until a connection ends.
			continue
		}
		select {
		case g.slots <- struct{}{}:
			p.running.Go(func() {
				g.serve(p, client, target)
				<-g.slots
			})
		default:
			g.refused.Add(1)
			socket.Reset(client)
		}
	}
}

// serve relays one connection until it ends.
func (g *Gate) serve(p *proxy, client *net.TCPConn, target int32) {
	buffers := smallBuffers
	select {
	case g.largeSlots <- struct{}{}:
		defer func() { <-g.largeSlots }()
		buffers = largeBuffers
	default:
	}
	// The address that the client dialled, so that the server needs to listen nowhere
	// else, and does not take the world for a caller on loopback.
	address := *client.LocalAddr().(*net.TCPAddr)
	address.Port = int(target)
	dialer := net.Dialer{Control: socket.LimitBuffers(buffers.serverReceive)}
	server, err := dialer.DialContext(context.Background(), "tcp", address.String())
	if err != nil {
		socket.Reset(client)
		return
	}
	c := &connection{client: client, server: server.(*net.TCPConn), chunkSize: buffers.chunk, hold: g.hold, wasReset: make(chan struct{})}
	g.mu.Lock()
	if p.connections[c] = struct{}{}; g.proxy != p {
		c.reset()
	}
	g.mu.Unlock()

	c.relay()

	g.mu.Lock()
	defer g.mu.Unlock()
	delete(p.connections, c)
}

// Connections returns how many connections are open.
func (g *Gate) Connections() int { return len(g.slots) }

// Limit returns how many connections may be open.
func (g *Gate) Limit() int { return cap(g.slots) }

// Refused returns how many connections have been reset because the limit was reached.
func (g *Gate) Refused() int64 { return g.refused.Load() }

// Drain takes no more connections, gives those that are open some time to end, and closes the gate.
func (g *Gate) Drain(timeout time.Duration) {
	defer g.SetOpen(false)
	g.mu.Lock()
	p := g.proxy
	g.mu.Unlock()
	if p != nil {
		p.stopListening()
		defer time.AfterFunc(timeout, func() { g.SetOpen(false) }).Stop()
		p.running.Wait()
	}
}
