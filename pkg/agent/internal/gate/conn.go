package gate

import (
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelkeel/modelkeel/pkg/agent/internal/socket"
)

// relayIdleAfter is how long a relayed connection must be silent to count as idle. It is long because the client may be waiting for a reply.
const relayIdleAfter = time.Minute

// Conn is a client's connection that obeys the hold. It embeds the interface, so that no copy can go round Read and Write.
type Conn struct {
	net.Conn
	tcp      *net.TCPConn
	listener *Listener
	began    time.Time
	// idleSince is nil while a connection that is not relayed is in use.
	idleSince atomic.Pointer[time.Time]
	exempt    atomic.Bool

	// server is nil unless the connection is relayed. lastFlow is then the time from began until bytes last passed.
	server   atomic.Pointer[net.TCPConn]
	lastFlow atomic.Int64

	closeOnce sync.Once
	closed    chan struct{}
}

// TCP returns the socket, to ask about its state. Bytes that pass through it directly would not be held.
func (c *Conn) TCP() *net.TCPConn { return c.tcp }

// SetIdle says whether the connection may be closed to make room. It has no effect on a relayed one.
func (c *Conn) SetIdle(idle bool) {
	if idle {
		c.idleSince.Store(new(time.Now()))
	} else {
		c.idleSince.Store(nil)
	}
}

// IdleSince is zero, or in the future, while the connection is in use.
func (c *Conn) IdleSince() time.Time {
	if c.isRelayed() {
		return c.lastFlowTime().Add(relayIdleAfter)
	}
	if since := c.idleSince.Load(); since != nil {
		return *since
	}
	return time.Time{}
}

func (c *Conn) Read(data []byte) (int, error) {
	n, err := c.tcp.Read(data)
	if n > 0 && c.awaitHold() != nil {
		return 0, net.ErrClosed
	}
	return n, err
}

func (c *Conn) Write(data []byte) (int, error) {
	if err := c.awaitHold(); err != nil {
		return 0, err
	}
	return c.tcp.Write(data)
}

func (c *Conn) awaitHold() error {
	if c.exempt.Load() {
		return nil
	}
	return c.listener.opts.Hold.Wait(c.closed)
}

// SetExempt says whether the connection carries the replies of other pods. If so, it obeys no hold, and [Listener.ResetOwn] spares it.
func (c *Conn) SetExempt(exempt bool) { c.exempt.Store(exempt) }

// Began returns when the connection was accepted.
func (c *Conn) Began() time.Time { return c.began }

// Detach takes the connection out of the listener's limit and resets.
func (c *Conn) Detach() {
	c.listener.mu.Lock()
	defer c.listener.mu.Unlock()
	delete(c.listener.open, c)
}

// CloseWrite lets a reply reach a client that is still sending.
func (c *Conn) CloseWrite() error { return c.tcp.CloseWrite() }

// Close also makes room for another connection.
func (c *Conn) Close() error {
	err := c.tcp.Close()
	c.closeOnce.Do(func() {
		close(c.closed)
		c.Detach()
	})
	return err
}

// Reset cuts the connection, and the one that it is relayed to.
func (c *Conn) Reset() {
	socket.Reset(c.tcp)
	if server := c.server.Load(); server != nil {
		socket.Reset(server)
	}
	_ = c.Close()
}
