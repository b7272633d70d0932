package gate

import (
	"errors"
	"net"
	"sync"
	"time"
)

// Relay passes bytes between the client and a server without reading them, up to chunkSize at a time. That may be 64 KiB at most.
// It closes both connections once both directions have ended. Each direction may outlast the other.
func (c *Conn) Relay(server *net.TCPConn, chunkSize int) {
	c.markFlow()
	c.server.Store(server)
	if c.listener.IsRevoked() { // Asked after the store, so that a revocation cannot miss the relay.
		c.Reset()
	}
	var upstream sync.WaitGroup
	upstream.Go(func() {
		// A server that stops reading may have answered, and that answer must still get through.
		if err := c.copy(server, c.tcp, chunkSize); err != nil && !errors.Is(err, errUnwritable) {
			c.Reset()
		}
	})
	if c.copy(c.tcp, server, chunkSize) != nil {
		c.Reset()
	}
	upstream.Wait()
	_, _ = server.Close(), c.Close()
}

func (c *Conn) isRelayed() bool { return c.server.Load() != nil }

func (c *Conn) markFlow() { c.lastFlow.Store(int64(time.Since(c.began))) }

func (c *Conn) lastFlowTime() time.Time { return c.began.Add(time.Duration(c.lastFlow.Load())) }

var errUnwritable = errors.New("the other side takes no more")

// copy forwards one direction until it ends. It is not io.Copy, whose splice
// could not be held, and which would keep a buffer for each connection.
func (c *Conn) copy(to, from *net.TCPConn, chunkSize int) error {
	source, sourceErr := from.SyscallConn()
	destination, destinationErr := to.SyscallConn()
	if err := errors.Join(sourceErr, destinationErr); err != nil {
		return err
	}
	for {
		data, err := peek(source, chunkSize)
		if err != nil {
			return err
		}
		if c.listener.opts.Hold.IsSet() {
			data.release()
			if err := c.awaitHold(); err != nil {
				return err
			}
			continue
		}
		if data.size == 0 {
			data.release()
			_ = to.CloseWrite() // If that side has gone, the other direction finds out.
			return nil
		}
		c.markFlow()
		if err := forward(destination, source, data); err != nil {
			return err
		}
	}
}
