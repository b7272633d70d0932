package proxy

import (
	"context"
	"net"
	"time"

	"github.com/modelkeel/modelkeel/pkg/agent/internal/gate"
	"github.com/modelkeel/modelkeel/pkg/agent/internal/socket"
)

const (
	// relayChunk keeps a relayed connection within the memory of one that carries HTTP.
	relayChunk = 32 << 10
	// relayQuietTime is how long a relayed connection must be silent before a drain stops waiting for it.
	relayQuietTime = 5 * time.Second
)

// relay passes a connection on unread, to where a request would go. server is nil unless the pod's own server has spoken first.
func (p *Proxy) relay(c *gate.Conn, server *net.TCPConn) {
	if p.opts.Activator != nil {
		p.holdAndRelay(c)
		return
	}
	canary, err := offerToCanary(p, c, "", dialPeer)
	if err != nil {
		p.relayToServer(c, server)
		return
	}
	if server != nil {
		_ = server.Close()
	}
	c.Relay(canary, relayChunk)
}

func (p *Proxy) relayToServer(c *gate.Conn, server *net.TCPConn) {
	if server == nil {
		var err error
		if server, err = p.dialServer(context.Background(), c); err != nil {
			c.Reset()
			return
		}
	}
	began, digests := time.Now(), p.addDigests(nil)
	p.metrics.relayed.Inc()
	p.tally.beginRelay()
	p.load.add(1)
	c.Relay(server, relayChunk)
	p.logRelay(began, digests)
	p.load.add(-1)
	p.tally.endRelay()
}

// holdAndRelay keeps a connection until a server pod takes it. A drain waits for the connection's
// end: the activator stops just after a wake, when the first reply may be long in coming.
func (p *Proxy) holdAndRelay(c *gate.Conn) {
	p.drain.add(1)
	defer p.drain.add(-1)
	pod, err := holdUntilSent(context.Background(), p, c, dialPeer)
	if err != nil {
		c.Reset()
		return
	}
	c.Relay(pod, relayChunk)
}

func (p *Proxy) dialServer(ctx context.Context, c *gate.Conn) (*net.TCPConn, error) {
	return socket.Dial(ctx, socket.ServerAddress(c, p.opts.Target), receiveBuffer)
}

// dialPeer connects to the proxy of another pod, or returns [errNotSent].
func dialPeer(address string) (*net.TCPConn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), peerDialTimeout)
	defer cancel()
	peer, err := socket.Dial(ctx, address, receiveBuffer)
	if err != nil {
		return nil, errNotSent
	}
	return peer, nil
}
