// Package gate is a TCP proxy that can be closed. Kubernetes only keeps new
// connections from a pod that is not ready; the gate ends those that are open.
package gate

import (
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelkeel/modelkeel/pkg/agent/internal/socket"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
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
	connections map[*Relay]struct{}
	// running counts the goroutines that accept and serve connections.
	running sync.WaitGroup
}

// New returns a gate that listens on host while it is open, and calls onError if it cannot.
// While maxConnections are open, a new connection replaces an idle one or is reset; see [MaxConnections].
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
		g.proxy = &proxy{connections: map[*Relay]struct{}{}}
		for _, route := range g.routes {
			g.listen(g.proxy, route)
		}
	case !open && g.proxy != nil:
		g.proxy.stopListening()
		for c := range g.proxy.connections {
			c.Reset()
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
	p.running.Go(func() {
		socket.Accept(listener, func(client *net.TCPConn) { g.admit(p, client, route.Target) })
	})
}

func (p *proxy) stopListening() {
	for _, listener := range p.listeners {
		_ = listener.Close()
	}
}

// admit serves a new connection if there is room for it.
func (g *Gate) admit(p *proxy, client *net.TCPConn, target int32) {
	select {
	case g.slots <- struct{}{}:
	default:
		if !g.takeIdleSlot(p) {
			g.refused.Add(1)
			socket.Reset(client)
			return
		}
	}
	p.running.Go(func() {
		if lostSlot := g.serve(p, client, target); !lostSlot {
			<-g.slots
		}
	})
}

// takeIdleSlot resets the connection that has been idle longest, and gives its slot to the caller.
func (g *Gate) takeIdleSlot(p *proxy) (taken bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	idle := LongestIdle(p.connections)
	if idle == nil {
		return false
	}
	delete(p.connections, idle)
	idle.Reset()
	return true
}

// serve relays one connection until it ends, and reports whether a newer connection has taken its slot.
func (g *Gate) serve(p *proxy, client *net.TCPConn, target int32) (lostSlot bool) {
	buffers := smallBuffers
	select {
	case g.largeSlots <- struct{}{}:
		defer func() { <-g.largeSlots }()
		buffers = largeBuffers
	default:
	}
	server, err := socket.Dial(context.Background(), socket.ServerAddress(client, target), buffers.serverReceive)
	if err != nil {
		socket.Reset(client)
		return false
	}
	c := NewRelay(client, server, buffers.chunk, g.hold)
	g.mu.Lock()
	if p.connections[c] = struct{}{}; g.proxy != p {
		c.Reset()
	}
	g.mu.Unlock()

	c.Run()

	g.mu.Lock()
	defer g.mu.Unlock()
	_, listed := p.connections[c]
	delete(p.connections, c)
	return !listed
}

// Connections returns how many connections are open.
func (g *Gate) Connections() int { return len(g.slots) }

// LastFlow returns when an open connection last carried bytes. It is zero if none is open.
func (g *Gate) LastFlow() (last time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.proxy == nil {
		return last
	}
	for c := range g.proxy.connections {
		if flow := c.LastFlow(); flow.After(last) {
			last = flow
		}
	}
	return last
}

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
