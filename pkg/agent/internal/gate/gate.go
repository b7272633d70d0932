// Package gate has the pod's ports that can be closed. Kubernetes only keeps new connections from a pod that
// is not ready; a [Listener] can also hold and end those that are open. A [Gate] relays each connection
// of its Listener unread, and the HTTP proxy has a Listener of its own.
package gate

import (
	"context"
	"time"

	"github.com/modelkeel/modelkeel/pkg/agent/internal/socket"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

// Gate leads from some ports of this pod to others. It starts closed.
type Gate struct {
	*Listener
	// largeSlots has one entry for each connection with large buffers.
	largeSlots chan struct{}
}

// New returns a closed gate.
func New(opts Options, routes []agentapi.Gate) *Gate {
	g := &Gate{largeSlots: make(chan struct{}, opts.MaxConnections/largeShare)}
	serve := map[int32]func(*Conn){}
	for _, route := range routes {
		serve[route.Port] = func(c *Conn) { g.relay(c, route.Target) }
	}
	g.Listener = NewListener(opts, serve)
	return g
}

// SetOpen opens or closes the gate. Once it is closed, every connection has been reset.
func (g *Gate) SetOpen(open bool) {
	g.Listener.SetOpen(open)
	if !open {
		g.ResetAll()
	}
}

func (g *Gate) relay(c *Conn, target int32) {
	buffers := smallBuffers
	select {
	case g.largeSlots <- struct{}{}:
		defer func() { <-g.largeSlots }()
		buffers = largeBuffers
	default:
	}
	server, err := socket.Dial(context.Background(), socket.ServerAddress(c, target), buffers.serverReceive)
	if err != nil {
		c.Reset()
		return
	}
	c.Relay(server, buffers.chunk)
}

// Drain takes no more connections, gives those that are open some time to end, and closes the gate for good.
func (g *Gate) Drain(timeout time.Duration) {
	g.Stop()
	for end := time.Now().Add(timeout); g.Connections() > 0 && time.Now().Before(end); {
		<-time.After(10 * time.Millisecond)
	}
	g.SetOpen(false)
}
