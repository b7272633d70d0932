package proxy

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

// tally counts what the pod's own server has answered, on either side of a canary.
//
// It leaves out the requests that began before it did. At the start of a step only the stable
// side has those, and they are the long ones that succeed, which would make that side look better.
type tally struct {
	mu          sync.Mutex
	name        string
	work, polls tallyPart
	// servesBodies outlasts the tallies, since a step may see only polls for a long time.
	servesBodies atomic.Bool
	// relayed counts the relayed connections. relays are the open ones, which may last for days, so each new tally counts them again.
	relayed, relays int64
}

// tallyPart is for one kind of request.
type tallyPart struct {
	counts agentapi.Counts
	// inFlight is nil until a tally has begun.
	inFlight map[*exchange]struct{}
	// durations counts the successes by the bucket of their whole time.
	durations [agentapi.LatencyBuckets]int64
}

func (t *tally) configure(name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if name == agentapi.KeepTally && t.name != "" || name == t.name {
		return
	}
	t.name, t.relayed, t.work, t.polls = name, t.relays, tallyPart{}, tallyPart{}
	if name != "" {
		t.work.inFlight, t.polls.inFlight = map[*exchange]struct{}{}, map[*exchange]struct{}{}
	}
}

func (t *tally) partOf(e *exchange) *tallyPart {
	if e.isPoll {
		return &t.polls
	}
	return &t.work
}

func (t *tally) begin(e *exchange) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if part := t.partOf(e); part.inFlight != nil {
		part.inFlight[e] = struct{}{}
	}
}

func (t *tally) end(e *exchange, how outcome, took time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !e.isPoll && !how.isError {
		t.servesBodies.Store(true)
	}
	part := t.partOf(e)
	if _, begunInTally := part.inFlight[e]; !begunInTally {
		return
	}
	delete(part.inFlight, e)
	part.counts.Requests++
	if how == canceled {
		part.counts.Canceled++
	}
	if how.isServersFault {
		part.counts.Faults++
	}
	if how.isError {
		part.counts.Errors++
		return
	}
	part.counts.Latencies[agentapi.LatencyBucket(e.firstByte)]++
	part.durations[agentapi.LatencyBucket(took)]++
}

func (t *tally) beginRelay() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.relays++
	t.relayed++
}

func (t *tally) endRelay() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.relays--
}

func (t *tally) read() agentapi.Tally {
	t.mu.Lock()
	defer t.mu.Unlock()
	return agentapi.Tally{Name: t.name, Counts: t.work.read(), Polls: t.polls.read(), Relayed: t.relayed, Judged: true}
}

func (p *tallyPart) read() agentapi.Counts {
	counts, due := p.counts, time.Now().Add(-2*p.usualDuration())
	for e := range p.inFlight {
		counts.InFlight++
		if e.began.Before(due) {
			counts.Overdue++
		}
	}
	return counts
}

// usualDuration returns what nine in ten successes have taken at most, or 0 if there are none.
func (p *tallyPart) usualDuration() time.Duration {
	left := p.counts.Requests - p.counts.Errors
	allowed := left / 10
	for bucket, count := range p.durations {
		if left -= count; count > 0 && left <= allowed {
			return agentapi.LatencyBound(bucket)
		}
	}
	return 0
}
