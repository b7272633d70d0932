package balance

import "time"

// Timing is how long a streamed reply took to its first token.
type Timing struct {
	// Load is what the pod had when the request arrived, and Uncached is from its [Ticket].
	Load       int
	Uncached   int32
	FirstToken time.Duration
}

const (
	// Until a long prompt has been timed, a server is taken to compute 10,000 tokens of 4 bytes a second.
	priorBytes, priorSeconds = 1000, 0.025
	// minTimedBytes leaves out the prompts whose time is mostly the server's overhead.
	minTimedBytes = 1000
	// memory is the share of an estimate that a new timing leaves.
	memory = 0.9
)

// speeds is what the scheduler has learnt about the servers, so that nothing needs to be configured.
type speeds struct {
	// slots is the most streams that a pod has been seen to generate at once.
	slots int
	// queued is the wait in seconds for each request that a pod has beyond its slots, over queuedWeight. It is 0 until a request
	// has had to wait, so the scheduler tries whether there are more slots.
	queued, queuedWeight float64
	// prefillSeconds were spent on prefillBytes.
	prefillSeconds, prefillBytes float64
}

func (s *speeds) learn(r Report) {
	if r.Streaming > s.slots {
		s.slots, s.queued, s.queuedWeight = r.Streaming, 0, 0
	}
	for _, t := range r.Timings {
		switch ahead := t.Load - s.slots + 1; {
		case ahead > 0:
			wait := max(0, t.FirstToken.Seconds()-s.prefill(t.Uncached)) / float64(ahead)
			s.queued, s.queuedWeight = memory*s.queued+wait, memory*s.queuedWeight+1
		case t.Uncached >= minTimedBytes:
			s.prefillSeconds, s.prefillBytes = memory*s.prefillSeconds+t.FirstToken.Seconds(), memory*s.prefillBytes+float64(t.Uncached)
		}
	}
}

func (s *speeds) prefill(bytes int32) float64 {
	return float64(bytes) * (s.prefillSeconds + priorSeconds) / (s.prefillBytes + priorBytes)
}

// firstToken returns the seconds that a pod with this load is expected to take.
func (s *speeds) firstToken(load int, uncached int32) float64 {
	return s.prefill(uncached) + float64(max(0, load-s.slots+1))*s.queued/max(s.queuedWeight, 1)
}
