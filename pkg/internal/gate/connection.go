package gate

import (
	"errors"
	"net"
	"sync"

	"github.com/modelkeel/modelkeel/pkg/internal/socket"
)

// connection is a client's socket and the socket to the server that belongs to it.
type connection struct {
	client, server *net.TCPConn
	// chunkSize is how many bytes are forwarded at a time.
	chunkSize int
	hold      *Hold

	resetOnce sync.Once
	// wasReset is closed by reset.
	wasReset chan struct{}
}

func (c *connection) reset() {
	c.resetOnce.Do(func() {
		socket.Reset(c.client)
		socket.Reset(c.server)
		close(c.wasReset)
	})
}

// relay returns when both directions have ended. Each may outlast the other.
func (c *connection) relay() {
	var upstream sync.WaitGroup
	upstream.Go(func() {
		// A server that stops reading may have answered, and that answer must still get through.
		if err := c.copy(c.server, c.client); err != nil && !errors.Is(err, errUnwritable) {
			c.reset()
		}
	})
	if c.copy(c.client, c.server) != nil {
		c.reset()
	}
	upstream.Wait()
	_, _ = c.client.Close(), c.server.Close()
}

var errUnwritable = errors.New("the other side takes no more")

// copy forwards one direction until it ends. It is not io.Copy, whose splice
// could not be held, and which would keep a buffer for each connection.
func (c *connection) copy(to, from *net.TCPConn) error {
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
		if err := forward(destination, source, data); err != nil {
			return err
		}
	}
}
