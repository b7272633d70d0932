package proxy

import (
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/socket"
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
	go func() { _ = p.http.Serve(listener{tcp, p}) }() // It ends when the listener is closed.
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

func (p *Proxy) resetClients() {
	p.clients.mu.Lock()
	open := slices.Collect(maps.Keys(p.clients.open))
	p.clients.mu.Unlock()
	for _, c := range open {
		c.reset()
	}
}

// Connections returns how many connections are open.
func (p *Proxy) Connections() int {
	p.clients.mu.Lock()
	defer p.clients.mu.Unlock()
	return len(p.clients.open)
}

// listener resets the connections that are beyond the limit.
type listener struct {
	*net.TCPListener
	proxy *Proxy
}

func (l listener) Accept() (net.Conn, error) {
	p := l.proxy
	for {
		tcp, err := l.AcceptTCP()
		if err != nil {
			return nil, err
		}
		if p.Connections() >= p.opts.MaxConnections {
			p.metrics.refused.Inc()
			socket.Reset(tcp)
			continue
		}
		c := &client{Conn: tcp, tcp: tcp, proxy: p, closed: make(chan struct{})}
		p.clients.mu.Lock()
		p.clients.open[c] = struct{}{}
		p.clients.mu.Unlock()
		return c, nil
	}
}

// client is a connection that obeys the hold. It embeds the interface, so that no copy can go round Read and Write.
type client struct {
	net.Conn
	tcp   *net.TCPConn
	proxy *Proxy

	closeOnce sync.Once
	closed    chan struct{}
}

type clientKey struct{}

func withClient(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, clientKey{}, conn)
}

func clientOf(ctx context.Context) *client { return ctx.Value(clientKey{}).(*client) }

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

func (c *client) awaitHold() error {
	if !c.proxy.opts.CutConnections {
		return nil
	}
	return c.proxy.opts.Hold.Wait(c.closed)
}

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
	_ = c.Close()
}
