package peers

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"time"

	"github.com/modelkeel/modelkeel/pkg/agent/internal/gate"
	"github.com/modelkeel/modelkeel/pkg/agent/internal/socket"
)

// A connection between peers goes to the proxy's port, which network policies already admit. It begins with one of these lines, and goes on in TLS.
const (
	greetingRequests = "modelkeel/1 requests\n"
	greetingLink     = "modelkeel/1 schedule\n"
)

const (
	// connectTimeout covers the dial and the handshake. It is short because a request may be waiting.
	connectTimeout = 500 * time.Millisecond
	acceptTimeout  = 5 * time.Second
	// unreachableTime is how long no further request waits for a peer that could not be dialled.
	unreachableTime = 2 * time.Second
	receiveBuffer   = 64 << 10
)

// keepAlive finds a link to a lost node within five seconds, at no cost to the agent.
var keepAlive = net.KeepAliveConfig{Enable: true, Idle: 2 * time.Second, Interval: time.Second, Count: 3}

var errUnreachable = errors.New("the peer has left, or could not be reached a moment ago")

// connect returns only once the other side has proved that it is the member. Addresses are reused, also by other tenants' pods.
func (g *Group) connect(ctx context.Context, to *member, greeting string) (*tls.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	tcp, err := socket.Dial(ctx, to.Address, receiveBuffer)
	if err != nil {
		return nil, err
	}
	conn := tls.Client(tcp, g.identity.tlsConfig(func(key string) bool { return key == to.Key }))
	if _, err = io.WriteString(tcp, greeting); err == nil {
		err = errors.Join(tcp.SetKeepAliveConfig(keepAlive), conn.HandshakeContext(ctx))
	}
	if err != nil {
		_ = tcp.Close()
		return nil, err
	}
	return conn, nil
}

// Dial returns a connection for requests to the peer with this key.
func (g *Group) Dial(ctx context.Context, key string) (net.Conn, error) {
	to := g.roster.Load().byKey[key]
	if to == nil || time.Since(time.Unix(0, to.dialFailed.Load())) < unreachableTime {
		return nil, errUnreachable
	}
	conn, err := g.connect(ctx, to, greetingRequests)
	if err != nil {
		if ctx.Err() == nil {
			to.dialFailed.Store(time.Now().UnixNano())
		}
		return nil, err
	}
	return conn, nil
}

// IsGreeting reports whether a connection that begins so claims to be a peer's.
func IsGreeting(opening []byte) bool {
	return bytes.HasPrefix(opening, []byte(greetingRequests)) || bytes.HasPrefix(opening, []byte(greetingLink))
}

// Accept takes a connection that begins with a greeting. It returns the connection if it is for the requests of a peer.
// Otherwise it returns nil, once the connection has ended.
func (g *Group) Accept(c *gate.Conn) *tls.Conn {
	ctx, cancel := context.WithTimeout(context.Background(), acceptTimeout)
	defer cancel()
	greeting, config := make([]byte, len(greetingLink)), g.identity.tlsConfig(func(key string) bool { return g.roster.Load().byKey[key] != nil })
	_, _ = io.ReadFull(c.TCP(), greeting) // It has been peeked. If the connection has ended, the handshake fails.
	if string(greeting) == greetingRequests {
		if conn := tls.Server(c, config); conn.HandshakeContext(ctx) == nil {
			return conn
		}
	} else if conn := tls.Server(c.TCP(), config); conn.HandshakeContext(ctx) == nil && c.TCP().SetKeepAliveConfig(keepAlive) == nil {
		c.Detach() // A link carries no reply of the server, and each member has one.
		g.coordinator.serve(conn)
	}
	_ = c.Close()
	return nil
}
