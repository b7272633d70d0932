package proxy

import (
	"net/http"
	"sync/atomic"
	"time"

	"github.com/modelkeel/modelkeel/pkg/agent/internal/balance"
	"github.com/modelkeel/modelkeel/pkg/agent/internal/socket"
)

const (
	// maxWait is how long a request may wait for a pod with room.
	maxWait = 10 * time.Minute
	// After faultsToBench failures in a row, a pod is the last choice for benchTime. It fails quickly, so it would always be the least busy.
	faultsToBench, benchTime = 3, 5 * time.Second
)

// capacity is what the pod's own server has to do, and whether it is to get more.
type capacity struct {
	// assigned are the requests that the server has, or that wait for a place in slots. streaming are those past their first token.
	assigned, streaming atomic.Int32
	// granted are those of them that the coordinator has given to this pod.
	granted atomic.Int32
	// waiting are the requests that wait here for room in this pod or another.
	waiting atomic.Int32
	// slots has an entry for each further request that the server may get. It is nil without maxConcurrency.
	slots        chan struct{}
	faults       atomic.Int32
	benchedUntil atomic.Int64
	// probeFails is true while the server fails its readiness probe.
	probeFails atomic.Bool
}

// assignment is a request's part in the capacity.
type assignment struct {
	// ticket has no number unless the coordinator has given the request to this pod.
	ticket                     balance.Ticket
	assigned, hasSlot, streams bool
	// loadBefore is what the server had to do when the request was assigned, which was at assignedAt.
	loadBefore int
	assignedAt time.Time
}

func newSlots(limit int32) (slots chan struct{}) {
	if limit > 0 {
		slots = make(chan struct{}, limit)
	}
	for range limit {
		slots <- struct{}{}
	}
	return slots
}

// SetProbeFails says whether the server fails its readiness probe.
func (p *Proxy) SetProbeFails(fails bool) { p.capacity.probeFails.Store(fails) }

// isUnfit reports whether the pod declines what its peers pass on.
func (p *Proxy) isUnfit() bool {
	return p.listener.IsRevoked() || p.hang.hung.Load() || p.capacity.probeFails.Load() || p.drain.isActive()
}

// state is what the pod tells its coordinator.
func (p *Proxy) state() balance.State {
	c := &p.capacity
	load, granted, limit := c.assigned.Load(), c.granted.Load(), p.opts.MaxConcurrency
	if others := load - granted; limit > 0 && others > limit {
		load = limit - 1 + granted // Requests that must stay are queueing. One of the coordinator's may queue among them, or none would ever get a turn.
	}
	return balance.State{
		Load: int(load), Streaming: int(c.streaming.Load()), Limit: int(limit),
		Available: !p.isUnfit() && !p.opts.Hold.IsSet(), Failing: time.Now().UnixNano() < c.benchedUntil.Load(),
	}
}

// ReportState tells the coordinator of a change that no request has caused. The agent calls it several times a second.
func (p *Proxy) ReportState() {
	if p.group != nil && (p.group.Size() > 1 || p.opts.MaxConcurrency > 0) {
		p.group.Changed()
	}
}

// assign makes a request a part of the server's load, and waits until the server has room for it.
func (p *Proxy) assign(e *exchange) error {
	c := &p.capacity
	e.assigned, e.assignedAt, e.loadBefore = true, time.Now(), int(c.assigned.Add(1))-1
	p.served.Add(e.ticket.Prompt)
	if e.ticket.Number != 0 {
		c.granted.Add(1)
		p.group.Arrived(e.ticket)
	} else {
		p.ReportState()
	}
	if c.slots == nil {
		return nil
	}
	select {
	case <-c.slots:
	default:
		if e.passed {
			e.ResponseWriter.WriteHeader(http.StatusProcessing) // The peer would take the request back otherwise.
		}
		if _, err := awaitTurn(e, c.slots); err != nil {
			return err
		}
	}
	e.hasSlot = true
	return nil
}

// firstToken is called when a stream of the pod's own server has begun.
func (p *Proxy) firstToken(e *exchange) {
	e.streams = true
	p.capacity.streaming.Add(1)
	if e.ticket.Number != 0 {
		p.group.Timed(balance.Timing{Load: e.loadBefore, Uncached: e.ticket.Uncached, FirstToken: time.Since(e.assignedAt)})
	}
}

// release is called when an assigned request is over.
func (p *Proxy) release(e *exchange, how outcome) {
	c := &p.capacity
	if e.streams {
		c.streaming.Add(-1)
	}
	if e.hasSlot {
		c.slots <- struct{}{}
	}
	c.assigned.Add(-1)
	switch {
	case !how.isError && (e.passed || e.balanced || !e.isPoll):
		c.faults.Store(0)
	case how.isServersFault && c.faults.Add(1) >= faultsToBench:
		c.benchedUntil.Store(time.Now().Add(benchTime).UnixNano())
	}
	if e.ticket.Number != 0 { // Its client's next request may be a moment behind, and others may wait for its room.
		c.granted.Add(-1)
		p.group.Flush()
	} else {
		p.ReportState()
	}
}

// awaitTurn waits for room in a pod. Under maxConcurrency the request counts as load meanwhile, so that an Autoscaler adds pods for it.
func awaitTurn[T balance.Grant | struct{}](e *exchange, turn <-chan T) (none T, _ error) {
	if p := e.proxy; p.opts.MaxConcurrency > 0 {
		p.load.add(1)
		p.capacity.waiting.Add(1)
		defer p.load.add(-1)
		defer p.capacity.waiting.Add(-1)
	}
	review := time.NewTicker(reviewPeriod)
	defer review.Stop()
	for {
		select {
		case got := <-turn:
			return got, nil
		case <-e.request.Context().Done():
			return none, errClientLeft
		case <-review.C:
		}
		if socket.PeerHasLeft(e.client.TCP()) { // Go notices that only once the body has been read.
			return none, errClientLeft
		}
		if time.Since(e.began) > maxWait {
			return none, errNoRoom
		}
	}
}
