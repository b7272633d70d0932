package proxy

import (
	"sync"
	"time"

	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

// tally counts what the pod's own server has answered, on either side of a canary.
//
// It leaves out the requests that began before it did. At the start of a step only the stable
// side has those, and they are the long ones that succeed, which would make that side look better.
type tally struct {
	mu     sync.Mutex
	counts agentapi.Tally
	// round rises each time that the counts start again.
	round int
	// relays is how many relayed connections are open. They may last for days, so each new tally counts them again.
	relays int64
}

func (t *tally) configure(name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if name != agentapi.KeepTally && name != t.counts.Name {
		t.counts, t.round = agentapi.Tally{Name: name, Relayed: t.relays}, t.round+1
	}
}

func (t *tally) begin() (round int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts.InFlight++
	return t.round
}

// end records a request that began in the given round. firstByte is 0 if its client left before that.
func (t *tally) end(round int, failed bool, firstByte time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if round != t.round {
		return
	}
	t.counts.InFlight--
	if firstByte == 0 {
		return
	}
	t.counts.Requests++
	if failed {
		t.counts.Errors++
	} else {
		t.counts.Latencies[agentapi.LatencyBucket(firstByte)]++
	}
}

func (t *tally) beginRelay() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.relays++
	t.counts.Relayed++
}

func (t *tally) endRelay() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.relays--
}

func (t *tally) read() agentapi.Tally {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.counts
}
