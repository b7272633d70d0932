package agentapi

import (
	"math"
	"time"
)

// Tally counts the requests that a pod's own server has got, for the analysis of a canary.
type Tally struct {
	// Name is the value of [Settings.Tally] that began it.
	Name string `json:"name"`
	// Counts are for the requests with a body, and Polls for the others.
	Counts
	Polls Counts `json:"polls,omitzero"`
	// Relayed counts the connections that were not HTTP, and so cannot be judged.
	Relayed int64 `json:"relayed,omitempty"`
	// Judged is false in the tally of a 0.1 agent. That has the polls in Counts, and takes no canceled request for an error.
	Judged bool `json:"judged,omitempty"`
}

// Counts says how some requests have ended.
type Counts struct {
	// Requests have ended. Errors are a part of those, and Canceled and the server's own Faults are parts of the errors.
	Requests int64 `json:"requests"`
	Errors   int64 `json:"errors"`
	Canceled int64 `json:"canceled,omitempty"`
	Faults   int64 `json:"faults,omitempty"`
	// InFlight have not ended. Overdue are those of them that have lasted over twice as long as nine in ten successes.
	InFlight int64 `json:"inFlight,omitempty"`
	Overdue  int64 `json:"overdue,omitempty"`
	// Latencies counts the requests without an error, by the [LatencyBucket] of their time to the first byte.
	Latencies [LatencyBuckets]int64 `json:"latencies,omitzero"`
}

// bounded keeps a count from 0 to limit, and far from overflowing. A tenant controls what answers for an agent.
func bounded(count, limit int64) int64 { return max(0, min(count, limit, 1<<40)) }

// Plus returns the sum of two counts, of which the other may be nonsense.
func (c Counts) Plus(other Counts) Counts {
	requests, inFlight := bounded(other.Requests, math.MaxInt64), bounded(other.InFlight, math.MaxInt64)
	failed := bounded(other.Errors, requests)
	c.Requests, c.Errors, c.Canceled = c.Requests+requests, c.Errors+failed, c.Canceled+bounded(other.Canceled, failed)
	c.Faults += bounded(other.Faults, failed)
	c.InFlight, c.Overdue = c.InFlight+inFlight, c.Overdue+bounded(other.Overdue, inFlight)
	for i, count := range other.Latencies {
		c.Latencies[i] += bounded(count, requests)
	}
	return c
}

// Recent has a pod's latest requests with a body, and its latest without.
type Recent struct {
	WithBody Failures `json:"withBody,omitzero"`
	Polls    Failures `json:"polls,omitzero"`
}

// Failures is a number of requests, and how many of them the server has failed by its own fault.
type Failures struct {
	Requests int64 `json:"requests"`
	Failed   int64 `json:"failed"`
}

func (f Failures) plus(other Failures) Failures {
	return Failures{f.Requests + bounded(other.Requests, math.MaxInt64), f.Failed + bounded(other.Failed, other.Requests)}
}

// Plus returns the recent requests of two pods, of which the other's may be nonsense.
func (r Recent) Plus(other Recent) Recent {
	return Recent{r.WithBody.plus(other.WithBody), r.Polls.plus(other.Polls)}
}

// MostlyFailed reports whether over half of the requests have failed, and at least so many. Polls that succeed hide no failures of the others.
func (r Recent) MostlyFailed(atLeast int64) bool {
	mostly := func(f Failures) bool { return f.Failed >= atLeast && 2*f.Failed > f.Requests }
	return mostly(r.WithBody) || mostly(r.WithBody.plus(r.Polls))
}

// The latency buckets reach from 1 ms to over 15 minutes, and each ends 9% later than the one before.
const (
	LatencyBuckets     = 160
	bucketsPerDoubling = 8
)

// LatencyBucket returns the first bucket whose [LatencyBound] is at least d, or else the last.
func LatencyBucket(d time.Duration) int {
	milliseconds := max(float64(d)/float64(time.Millisecond), 1)
	return min(int(math.Ceil(bucketsPerDoubling*math.Log2(milliseconds))), LatencyBuckets-1)
}

// LatencyBound returns where a bucket ends.
func LatencyBound(bucket int) time.Duration {
	return time.Duration(float64(time.Millisecond) * math.Exp2(float64(bucket)/bucketsPerDoubling))
}
