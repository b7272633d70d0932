package proxy

import (
	"context"
	"net"
	"slices"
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
func (p *Proxy) relay(c *client, server *net.TCPConn) {
	defer c.Close()
	if p.opts.Activator != nil {
		p.holdAndRelay(c)
		return
	}
	canary, err := offerToCanary(p, dialPeer)
	if err != nil {
		p.relayToServer(c, server)
		return
	}
	if server != nil {
		_ = server.Close()
	}
	p.runRelay(c, canary)
}

func (p *Proxy) relayToServer(c *client, server *net.TCPConn) {
	if server == nil {
		var err error
		if server, err = p.dialServer(context.Background(), c); err != nil {
			c.reset()
			return
		}
	}
	began, digests := time.Now(), p.addDigests(nil)
	p.metrics.relayed.Inc()
	p.tally.beginRelay()
	p.load.add(1)
	p.runRelay(c, server)
	p.logRelay(began, digests)
	p.load.add(-1)
	p.tally.endRelay()
}

// holdAndRelay keeps a connection until a server pod takes it. A drain waits for the connection's
// end: the activator stops just after a wake, when the first reply may be long in coming.
func (p *Proxy) holdAndRelay(c *client) {
	p.drain.add(1)
	defer p.drain.add(-1)
	pod, err := holdUntilSent(context.Background(), p, c, dialPeer)
	if err != nil {
		c.reset()
		return
	}
	p.runRelay(c, pod)
}

func (p *Proxy) runRelay(c *client, to *net.TCPConn) {
	relay := gate.NewRelay(c.tcp, to, relayChunk, p.opts.Hold)
	c.relay.Store(relay)
	if p.clients.revoked.Load() { // Asked after the store, so that a revocation cannot miss the relay.
		relay.Reset()
	}
	relay.Run()
}

func (p *Proxy) dialServer(ctx context.Context, c *client) (*net.TCPConn, error) {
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

// hasRelays reports whether any relayed connection is open.
func (p *Proxy) hasRelays() bool {
	return slices.ContainsFunc(p.openClients(), func(c *client) bool { return c.relay.Load() != nil })
}

// hasFlowingRelays reports whether any relayed connection has carried bytes within [relayQuietTime].
func (p *Proxy) hasFlowingRelays() bool {
	return slices.ContainsFunc(p.openClients(), func(c *client) bool {
		relay := c.relay.Load()
		return relay != nil && time.Since(relay.LastFlow()) < relayQuietTime
	})
}
