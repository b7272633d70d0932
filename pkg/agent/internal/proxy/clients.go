package proxy

import (
	"context"
	"fmt"
	"maps"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelkeel/modelkeel/pkg/agent/internal/gate"
	"github.com/modelkeel/modelkeel/pkg/agent/internal/socket"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

// connectionCeiling is for an agent without a memory limit. It also leaves ephemeral ports for dialling the server.
const connectionCeiling = 10_000

// MaxConnections returns how many connections fit in the memory and the file descriptors that are set aside for the proxy.
func MaxConnections(memoryBytes, fileDescriptors uint64) int {
	const descriptorsPerConnection = 2
	return int(min(memoryBytes/agentapi.BytesPerProxyConnection, fileDescriptors/descriptorsPerConnection, connectionCeiling)) //nolint:gosec // At most the ceiling.
}

// clients are the listener and the connections that it has accepted.
type clients struct {
	// revoked is true while the proxy is closed because the pod is out of service.
	revoked atomic.Bool

	mu sync.Mutex
	// listener is nil while the proxy is closed.
	listener *net.TCPListener
	// stopped is true once the proxy is closed for good.
	stopped bool
	open    map[*client]struct{}
}

// SetOpen opens or closes the proxy. A closed proxy refuses new connections, which tells a client that it is safe to try
// elsewhere, and it answers 503 to new requests on open ones. With CutConnections it resets the open ones.
func (p *Proxy) SetOpen(open bool) {
	p.clients.revoked.Store(!open)
	if open {
		p.listen()
		return
	}
	p.stopListening(false)
	if p.opts.CutConnections {
		p.resetClients()
	}
}

func (p *Proxy) listen() {
	c := &p.clients
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.listener != nil || c.stopped {
		return
	}
	tcp, err := socket.Listen(p.opts.Host, p.opts.Port)
	if err != nil {
		p.opts.OnError(fmt.Errorf("opening the proxy: %w", err))
		return
	}
	c.listener = tcp
	go socket.Accept(tcp, p.admit)
}

func (p *Proxy) stopListening(forGood bool) {
	c := &p.clients
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.listener != nil {
		_ = c.listener.Close()
	}
	c.listener, c.stopped = nil, c.stopped || forGood
}

func (p *Proxy) openClients() []*client {
	p.clients.mu.Lock()
	defer p.clients.mu.Unlock()
	return slices.Collect(maps.Keys(p.clients.open))
}

func (p *Proxy) resetClients() {
	for _, c := range p.openClients() {
		c.reset()
	}
}

// Connections returns how many connections are open.
func (p *Proxy) Connections() int {
	p.clients.mu.Lock()
	defer p.clients.mu.Unlock()
	return len(p.clients.open)
}

// admit serves a new connection. At the limit it replaces the one that has been idle longest, or is reset if none is idle.
func (p *Proxy) admit(tcp *net.TCPConn) {
	if p.Connections() >= p.opts.MaxConnections && !p.closeLongestIdle() {
		p.metrics.refused.Inc()
		socket.Reset(tcp)
		return
	}
	c := &client{Conn: tcp, tcp: tcp, proxy: p, closed: make(chan struct{})}
	p.clients.mu.Lock()
	p.clients.open[c] = struct{}{}
	p.clients.mu.Unlock()
	go p.dispatch(c)
}

func (p *Proxy) closeLongestIdle() (closed bool) {
	p.clients.mu.Lock()
	idle := gate.LongestIdle(p.clients.open)
	p.clients.mu.Unlock()
	switch {
	case idle == nil:
		return false
	case idle.relay.Load() != nil:
		idle.reset() // A reply may be unfinished, and must not look complete.
	default:
		_ = idle.Close()
	}
	return true
}

// client is a connection that obeys the hold. It embeds the interface, so that no copy can go round Read and Write.
type client struct {
	net.Conn
	tcp   *net.TCPConn
	proxy *Proxy
	// relay is nil unless the connection is relayed.
	relay atomic.Pointer[gate.Relay]
	// idleSince is nil while the connection has a request.
	idleSince atomic.Pointer[time.Time]

	closeOnce sync.Once
	closed    chan struct{}
}

type clientKey struct{}

func withClient(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, clientKey{}, conn)
}

func clientOf(ctx context.Context) *client { return ctx.Value(clientKey{}).(*client) }

// trackIdleness is the HTTP server's ConnState.
func trackIdleness(conn net.Conn, state http.ConnState) {
	conn.(*client).setIdle(state == http.StateIdle)
}

func (c *client) setIdle(idle bool) {
	if idle {
		c.idleSince.Store(new(time.Now()))
	} else {
		c.idleSince.Store(nil)
	}
}

// IdleSince is for [gate.LongestIdle].
func (c *client) IdleSince() time.Time {
	if relay := c.relay.Load(); relay != nil {
		return relay.IdleSince()
	}
	if since := c.idleSince.Load(); since != nil {
		return *since
	}
	return time.Time{}
}

func (c *client) Read(data []byte) (int, error) {
	n, err := c.tcp.Read(data)
	if n > 0 && c.awaitHold() != nil {
		return 0, net.ErrClosed
	}
	return n, err
}

func (c *client) Write(data []byte) (int, error) {
	if err := c.awaitHold(); err != nil {
		return 0, err
	}
	return c.tcp.Write(data)
}

func (c *client) awaitHold() error { return c.proxy.opts.Hold.Wait(c.closed) }

// CloseWrite lets a reply reach a client that is still sending.
func (c *client) CloseWrite() error { return c.tcp.CloseWrite() }

func (c *client) Close() error {
	c.closeOnce.Do(func() {
		close(c.closed)
		c.proxy.clients.mu.Lock()
		defer c.proxy.clients.mu.Unlock()
		delete(c.proxy.clients.open, c)
	})
	return c.tcp.Close()
}

func (c *client) reset() {
	socket.Reset(c.tcp)
	if relay := c.relay.Load(); relay != nil {
		relay.Reset()
	}
	_ = c.Close()
}
