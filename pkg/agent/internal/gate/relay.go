package gate

import (
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelkeel/modelkeel/pkg/agent/internal/socket"
)

// idleAfter is how long a relay must be silent to count as idle. It is long because the client may be waiting for a reply.
const idleAfter = time.Minute

// Relay passes bytes between a client and a server without reading them.
type Relay struct {
	client, server *net.TCPConn
	// chunkSize is how many bytes are forwarded at a time.
	chunkSize int
	hold      *Hold

	began time.Time
	// lastFlow is the time from began until bytes last passed.
	lastFlow atomic.Int64

	resetOnce sync.Once
	// wasReset is closed by Reset.
	wasReset chan struct{}
}

// NewRelay returns a relay that obeys the hold, and forwards up to chunkSize bytes at a time. That may be 64 KiB at most.
func NewRelay(client, server *net.TCPConn, chunkSize int, hold *Hold) *Relay {
	return &Relay{client: client, server: server, chunkSize: chunkSize, hold: hold, began: time.Now(), wasReset: make(chan struct{})}
}

// LastFlow returns when bytes last passed, in either direction.
func (c *Relay) LastFlow() time.Time { return c.began.Add(time.Duration(c.lastFlow.Load())) }

// IdleSince is for [LongestIdle].
func (c *Relay) IdleSince() time.Time { return c.LastFlow().Add(idleAfter) }

// Reset cuts both connections.
func (c *Relay) Reset() {
	c.resetOnce.Do(func() {
		socket.Reset(c.client)
		socket.Reset(c.server)
		close(c.wasReset)
	})
}

// Run closes both connections once both directions have ended. Each direction may outlast the other.
func (c *Relay) Run() {
	var upstream sync.WaitGroup
	upstream.Go(func() {
		// A server that stops reading may have answered, and that answer must still get through.
		if err := c.copy(c.server, c.client); err != nil && !errors.Is(err, errUnwritable) {
			c.Reset()
		}
	})
	if c.copy(c.client, c.server) != nil {
		c.Reset()
	}
	upstream.Wait()
	_, _ = c.client.Close(), c.server.Close()
}

var errUnwritable = errors.New("the other side takes no more")

// copy forwards one direction until it ends. It is not io.Copy, whose splice
// could not be held, and which would keep a buffer for each connection.
func (c *Relay) copy(to, from *net.TCPConn) error {
	source, sourceErr := from.SyscallConn()
	destination, destinationErr := to.SyscallConn()
	if err := errors.Join(sourceErr, destinationErr); err != nil {
		return err
	}
	for {
		data, err := peek(source, c.chunkSize)
		if err != nil {
			return err
		}
		if c.hold.isSet() {
			data.release()
			if err := c.hold.Wait(c.wasReset); err != nil {
				return err
			}
			continue
		}
		if data.size == 0 {
			data.release()
			_ = to.CloseWrite() // If that side has gone, the other direction finds out.
			return nil
		}
		c.lastFlow.Store(int64(time.Since(c.began)))
		if err := forward(destination, source, data); err != nil {
			return err
		}
	}
}
