package gate

import (
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelkeel/modelkeel/pkg/agent/internal/socket"
)

// Options are what a [Listener] is made from.
type Options struct {
	// Host is the address to listen on.
	Host string
	// MaxConnections is shared by all ports. At that limit, a new connection replaces the one that has been idle longest, or is reset if none is idle.
	MaxConnections int
	Hold           *Hold
	// OnError is called if a port cannot be opened.
	OnError func(error)
}

// Listener takes connections on some ports while it is open, and knows those that have not ended. It starts closed.
type Listener struct {
	opts Options
	// serve has a function for each port, which must close the connection that it gets.
	serve   map[int32]func(*Conn)
	revoked atomic.Bool
	refused atomic.Int64
	// admitting keeps two ports from taking the same free place.
	admitting sync.Mutex

	mu sync.Mutex
	// sockets is empty while the listener is closed.
	sockets []*net.TCPListener
	// stopped is true once the listener is closed for good.
	stopped bool
	open    map[*Conn]struct{}
}

// NewListener returns a listener that calls its port's function with each connection, in a new goroutine.
func NewListener(opts Options, serve map[int32]func(*Conn)) *Listener {
	return &Listener{opts: opts, serve: serve, open: map[*Conn]struct{}{}}
}

// SetOpen opens or closes the ports. A closed port refuses new connections, which tells a client that it is safe to try elsewhere.
func (l *Listener) SetOpen(open bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.revoked.Store(!open)
	if !open {
		l.closeSockets()
	} else if len(l.sockets) == 0 && !l.stopped {
		l.listen()
	}
}

// IsRevoked reports whether the last call of [Listener.SetOpen] has closed the ports.
func (l *Listener) IsRevoked() bool { return l.revoked.Load() }

// Stop closes the ports for good. Open connections go on.
func (l *Listener) Stop() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stopped = true
	l.closeSockets()
}

func (l *Listener) listen() {
	for port, serve := range l.serve {
		tcp, err := socket.Listen(l.opts.Host, port)
		if err != nil {
			l.opts.OnError(err)
			continue
		}
		l.sockets = append(l.sockets, tcp)
		go socket.Accept(tcp, func(client *net.TCPConn) {
			if c := l.admit(client); c != nil {
				go serve(c)
			}
		})
	}
}

func (l *Listener) closeSockets() {
	for _, tcp := range l.sockets {
		_ = tcp.Close()
	}
	l.sockets = nil
}

// admit returns nil if there is no room for a new connection, which it then resets.
func (l *Listener) admit(tcp *net.TCPConn) *Conn {
	l.admitting.Lock()
	defer l.admitting.Unlock()
	if l.Connections() >= l.opts.MaxConnections {
		switch idle := l.longestIdle(); {
		case idle == nil:
			l.refused.Add(1)
			socket.Reset(tcp)
			return nil
		case idle.isRelayed():
			idle.Reset() // A reply may be unfinished, and must not look complete.
		default:
			_ = idle.Close()
		}
	}
	c := &Conn{Conn: tcp, tcp: tcp, listener: l, began: time.Now(), closed: make(chan struct{})}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.open[c] = struct{}{}
	return c
}

// longestIdle returns nil if no connection is idle.
func (l *Listener) longestIdle() (longest *Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	earliest := time.Now()
	for c := range l.open {
		if since := c.IdleSince(); !since.IsZero() && since.Before(earliest) {
			longest, earliest = c, since
		}
	}
	return longest
}

// Conns returns the open connections.
func (l *Listener) Conns() []*Conn {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Keys(l.open))
}

// Connections returns how many connections are open.
func (l *Listener) Connections() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.open)
}

// Limit returns how many connections may be open.
func (l *Listener) Limit() int { return l.opts.MaxConnections }

// Refused returns how many connections have been reset because the limit was reached.
func (l *Listener) Refused() int64 { return l.refused.Load() }

// ResetAll cuts every open connection.
func (l *Listener) ResetAll() {
	for _, c := range l.Conns() {
		c.Reset()
	}
}

// flushTime is how long the last bytes of a reply may take to be written after its connection has become idle.
const flushTime = 50 * time.Millisecond

// ResetOwn cuts every open connection that is not exempt. It closes the exempt ones that are idle, so that their clients go to another pod.
func (l *Listener) ResetOwn() {
	for _, c := range l.Conns() {
		if !c.exempt.Load() {
			c.Reset()
		} else if since := c.IdleSince(); !since.IsZero() && time.Since(since) > flushTime {
			_ = c.Close()
		}
	}
}

// HasRelays reports whether any relayed connection is open.
func (l *Listener) HasRelays() bool { return slices.ContainsFunc(l.Conns(), (*Conn).isRelayed) }

// HasFlowingRelays reports whether any relayed connection has carried bytes within the given time.
func (l *Listener) HasFlowingRelays(within time.Duration) bool {
	return slices.ContainsFunc(l.Conns(), func(c *Conn) bool { return c.isRelayed() && time.Since(c.lastFlowTime()) < within })
}
