package proxy

import (
	"bytes"
	"context"
	"errors"
	"net"
	"os"
	"regexp"
	"sync"
	"time"

	"github.com/modelkeel/modelkeel/pkg/agent/internal/gate"
	"github.com/modelkeel/modelkeel/pkg/agent/internal/peers"
	"github.com/modelkeel/modelkeel/pkg/agent/internal/socket"
)

const (
	// greetingDelay is how long a client may be silent before the proxy looks whether the server speaks first.
	greetingDelay = 100 * time.Millisecond
	// requestLineTime is how long the proxy waits for the rest of what may be a request line. A client of another protocol may be waiting for an answer.
	requestLineTime = time.Second
	// maxOpening is how much of a connection is looked at.
	maxOpening = 2 << 10
)

var (
	requestLine = regexp.MustCompile(`^[A-Z][A-Z_-]* (/\S*|\*|https?://\S+) HTTP/(1\.[01]|2\.0)\r?\n`)
	// partOfRequestLine matches each beginning of a requestLine, and little else.
	partOfRequestLine = regexp.MustCompile(`^[A-Z][A-Z_-]*( ([/*h]\S*( [HTP/012.]*\r?)?)?)?$`)
)

// dispatch gives a new connection to the HTTP server, or relays it.
func (p *Proxy) dispatch(c *gate.Conn) {
	opening := make([]byte, maxOpening)
	n, err := peek(c, opening, 0, greetingDelay)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		if server := p.awaitFirstSpeaker(c); server != nil {
			p.relay(c, server)
			return
		}
		n, err = peek(c, opening, 0, requestLineTime)
	}
	switch {
	case err != nil:
		_ = c.Close()
	case p.group != nil && peers.IsGreeting(opening[:n]):
		if conn := p.group.Accept(c); conn != nil {
			p.toHTTP.give(peerConn{conn, c})
		}
	case beginsLikeHTTP(c, opening, n):
		p.toHTTP.give(c)
	default:
		p.relay(c, nil)
	}
}

// peerConn is a connection on which a peer passes requests. It hides its TLS, or the HTTP server would not take HTTP/2 on it.
type peerConn struct {
	halfCloser
	under *gate.Conn
}

// clientOf takes a connection of the HTTP server.
func clientOf(conn net.Conn) (_ *gate.Conn, isPeer bool) {
	if peer, isPeer := conn.(peerConn); isPeer {
		return peer.under, true
	}
	return conn.(*gate.Conn), false
}

// peek is [socket.Peek] with a time limit.
func peek(c *gate.Conn, buffer []byte, known int, limit time.Duration) (int, error) {
	_ = c.SetReadDeadline(time.Now().Add(limit)) // If the connection is closed, the peek says so.
	defer func() { _ = c.SetReadDeadline(time.Time{}) }()
	return socket.Peek(c.TCP(), buffer, known)
}

// beginsLikeHTTP takes the connection's first n bytes, and waits for more while those leave the answer open.
func beginsLikeHTTP(c *gate.Conn, opening []byte, n int) bool {
	for end := time.Now().Add(requestLineTime); ; {
		switch seen := opening[:n]; {
		case bytes.HasPrefix(seen, []byte("CONNECT ")): // What follows it is not HTTP.
			return false
		case requestLine.Match(seen):
			return true
		case !partOfRequestLine.Match(seen):
			return false
		case n == len(opening):
			return true
		}
		var err error
		if n, err = peek(c, opening, n, time.Until(end)); err != nil {
			return false
		}
	}
}

// awaitFirstSpeaker waits until a silent client or the server sends something. It returns the connection to the server if that was first.
//
// At the activator it waits only for the client. Load balancers open silent connections ahead of need, and those must wake no server.
func (p *Proxy) awaitFirstSpeaker(c *gate.Conn) (server *net.TCPConn) {
	c.SetIdle(true)
	defer c.SetIdle(false)
	if p.opts.Activator != nil {
		_, _ = peek(c, make([]byte, 1), 0, headerTimeout)
		return nil
	}
	ctx, cancel := context.WithCancel(context.Background())
	var listening sync.WaitGroup
	listening.Go(func() {
		server = p.awaitGreeting(ctx, c)
		if server != nil {
			_ = c.SetReadDeadline(time.Now()) // This ends the wait for the client.
		}
	})
	_, _ = socket.Peek(c.TCP(), make([]byte, 1), 0)
	cancel()
	listening.Wait()
	_ = c.SetReadDeadline(time.Time{})
	return server
}

// awaitGreeting returns a connection to the server once that has begun a protocol other than HTTP, or nil.
func (p *Proxy) awaitGreeting(ctx context.Context, c *gate.Conn) *net.TCPConn {
	if p.listener.IsRevoked() {
		return nil
	}
	server, err := p.dialServer(ctx, c)
	if err != nil {
		return nil
	}
	keepOpen := context.AfterFunc(ctx, func() { _ = server.Close() })
	greeting := make([]byte, 16)
	if n, err := socket.Peek(server, greeting, 0); keepOpen() && err == nil && !isFromHTTPServer(greeting[:n]) {
		return server
	}
	_ = server.Close()
	return nil
}

// isFromHTTPServer recognises what an HTTP server sends to a silent client: a 408, or the SETTINGS frame of HTTP/2.
func isFromHTTPServer(greeting []byte) bool {
	const lengthBytes, settingsOnStreamZero = 3, "\x04\x00\x00\x00\x00\x00"
	return bytes.HasPrefix(greeting, []byte("HTTP/1.")) ||
		len(greeting) > lengthBytes && greeting[0] == 0 && bytes.HasPrefix(greeting[lengthBytes:], []byte(settingsOnStreamZero))
}

// handover is the HTTP server's listener. It has the connections that began like HTTP.
type handover struct {
	clients   chan net.Conn
	closeOnce sync.Once
	closed    chan struct{}
}

func newHandover() *handover {
	return &handover{clients: make(chan net.Conn), closed: make(chan struct{})}
}

func (h *handover) give(c net.Conn) {
	select {
	case h.clients <- c:
	case <-h.closed:
		_ = c.Close()
	}
}

func (h *handover) Accept() (net.Conn, error) {
	select {
	case c := <-h.clients:
		return c, nil
	case <-h.closed:
		return nil, net.ErrClosed
	}
}

func (h *handover) Close() error {
	h.closeOnce.Do(func() { close(h.closed) })
	return nil
}

func (h *handover) Addr() net.Addr { return new(net.TCPAddr) }
