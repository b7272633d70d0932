package proxy

import (
	"context"
	"sync/atomic"
	"time"
)

const (
	// quietTime is how long no request must have begun or ended before a drain ends. While they keep coming, one would meet a closing connection.
	quietTime = 500 * time.Millisecond
	// drainPeriod is how often a drain looks whether it is over.
	drainPeriod = 50 * time.Millisecond
)

// drainState counts the requests that a drain waits for, wherever they are answered.
type drainState struct {
	inFlight   atomic.Int64
	lastChange atomic.Pointer[time.Time]
	// calls is how many calls of Drain are under way.
	calls atomic.Int32
}

func (d *drainState) add(requests int64) {
	d.lastChange.Store(new(time.Now()))
	d.inFlight.Add(requests)
}

func (d *drainState) isActive() bool { return d.calls.Load() > 0 }

func (d *drainState) isIdle() bool {
	inFlight, last := d.inFlight.Load(), d.lastChange.Load()
	return inFlight == 0 && (last == nil || time.Since(*last) >= quietTime)
}

// wantsClientsGone reports whether a reply tells its client to reconnect, which takes the client to another pod.
func (p *Proxy) wantsClientsGone() bool {
	return p.drain.isActive() || p.opts.Activator != nil || p.settings.Load().StandsIn || p.hang.hung.Load()
}

// reconnectTime is how long after a scale-up the older connections are told to reconnect.
const reconnectTime = time.Minute

// missesNewPods reports whether a request could not be balanced, and came over a connection that is older than the server's newest pod.
func (e *exchange) missesNewPods() bool {
	if e.proxy.group == nil || e.balanced || e.passed || !e.counted {
		return false
	}
	grewAt := e.proxy.group.GrewAt()
	return e.client.Began().Before(grewAt) && time.Since(grewAt) < reconnectTime
}

// Drain returns once the server may stop: after the stop delay and the last request, or after the drain timeout.
// A revoked or hung pod does not drain. Anyone who reaches the agent can cause a call, so nothing of
// it lasts unless podIsStopping returns true. Then the proxy takes no more connections at the end.
func (p *Proxy) Drain(ctx context.Context, podIsStopping func() bool) {
	p.drain.calls.Add(1)
	defer p.drain.calls.Add(-1)
	p.ReportState()
	ctx, cancel := context.WithTimeout(ctx, p.opts.DrainTimeout)
	defer cancel()
	earliest := time.Now().Add(p.opts.StopDelayOrDefault())
	await(ctx, func() bool {
		return p.cannotServe() || time.Now().After(earliest) && p.drain.isIdle() && !p.hasFlowingRelays()
	})
	if podIsStopping() {
		p.stop(ctx, p.cannotServe)
	}
}

func (p *Proxy) hasFlowingRelays() bool {
	return p.listener.HasFlowingRelays(relayQuietTime) || p.opts.Gate != nil && p.opts.Gate.HasFlowingRelays(relayQuietTime)
}

func (p *Proxy) cannotServe() bool { return p.listener.IsRevoked() || p.hang.check() }

// Close gives the requests and the relayed connections some time to end. If they do not, it resets every connection.
// A revoked or hung pod has not drained, so the replies of other pods get their whole drain timeout now.
func (p *Proxy) Close(timeout time.Duration) {
	if p.group != nil {
		defer p.group.Close()
	}
	if p.cannotServe() && p.PassesOn() {
		ctx, cancel := context.WithTimeout(context.Background(), p.opts.DrainTimeout)
		defer cancel()
		p.stop(ctx, func() bool { return !p.PassesOn() })
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	p.stop(ctx, func() bool { return false })
	if p.listener.HasRelays() {
		await(ctx, func() bool { return !p.listener.HasRelays() })
	}
	if p.drain.inFlight.Load() > 0 || p.listener.HasRelays() {
		p.listener.ResetAll()
	}
}

// stop closes the listener and the idle connections, and waits for the requests that were just ahead of that.
func (p *Proxy) stop(ctx context.Context, giveUp func() bool) {
	p.listener.Stop()
	go func() { _ = p.http.Shutdown(ctx) }() // This also sends GOAWAY. It would wait for ignored paths too, and not for WebSockets.
	await(ctx, func() bool { return giveUp() || p.drain.inFlight.Load() == 0 })
}

// await returns once done is true or ctx ends, but not before [drainPeriod].
func await(ctx context.Context, done func() bool) {
	for tick := time.Tick(drainPeriod); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		if done() {
			return
		}
	}
}
