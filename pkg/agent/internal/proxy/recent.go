package proxy

import (
	"sync"
	"time"

	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

// A request is recent while it is among the last recentRequests, for recentTime at most.
const (
	recentRequests = 100
	recentTime     = 10 * time.Minute
)

// recentOutcomes remembers which of the server's latest requests have failed by its own fault.
type recentOutcomes struct {
	mu              sync.Mutex
	withBody, polls outcomeRing
}

type outcomeRing struct {
	requests [recentRequests]struct {
		ended  time.Time
		failed bool
	}
	next int
}

func (r *recentOutcomes) add(isPoll bool, how outcome) {
	r.mu.Lock()
	defer r.mu.Unlock()
	ring := &r.withBody
	if isPoll {
		ring = &r.polls
	}
	ring.requests[ring.next].ended, ring.requests[ring.next].failed = time.Now(), how.isServersFault
	ring.next = (ring.next + 1) % recentRequests
}

func (r *recentOutcomes) read() agentapi.Recent {
	r.mu.Lock()
	defer r.mu.Unlock()
	oldest := time.Now().Add(-recentTime)
	return agentapi.Recent{WithBody: r.withBody.since(oldest), Polls: r.polls.since(oldest)}
}

func (ring *outcomeRing) since(oldest time.Time) (counted agentapi.Failures) {
	for _, request := range ring.requests {
		if request.ended.Before(oldest) {
			continue
		}
		counted.Requests++
		if request.failed {
			counted.Failed++
		}
	}
	return counted
}
