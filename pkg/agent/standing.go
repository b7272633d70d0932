package agent

import "time"

// policy is when a pod leaves the Service, and whether it may return.
type policy struct {
	// threshold is how many failures in a row revoke; 0 never does.
	threshold int32
	// interval is the least time between two failures that both count.
	interval time.Duration
	replace  bool
}

// result is what one finding means for the pod as a whole.
type result int

const (
	// undecided: one model is good, but another is bad or still unchecked.
	undecided result = iota
	passed
	failed
)

// standing is all that the agent remembers of past checks.
type standing struct {
	// verified is true once a check has passed in this run of the agent.
	verified bool
	// released is true once the server was let start, in this run or an earlier one.
	released bool
	// failures counts the failed checks since the last pass; counted is when it last rose.
	failures int32
	counted  time.Time
	// changed is true if files have changed since the last pass.
	changed bool
	revoked bool
	// spoiled is true if the pod never serves again.
	spoiled bool
}

func (s standing) ready() bool { return s.verified && !s.revoked && !s.spoiled }

// mayStart is stricter than ready: no threshold excuses a start.
func (s standing) mayStart() bool { return s.ready() && s.failures == 0 }

// decide returns the standing after a result. changed says whether the finding
// shows that a file changed, as opposed to the storage failing.
func decide(p policy, s standing, r result, changed bool, now time.Time) standing {
	s.changed = s.changed || changed
	if r == failed {
		if s.failures == 0 || now.Sub(s.counted) >= p.interval {
			s.failures, s.counted = s.failures+1, now
		}
		// A restarted agent is not ready, so its first failure already keeps the pod out.
		s.revoked = p.threshold > 0 && (s.failures >= p.threshold || !s.verified)
	}
	s.spoiled = s.spoiled || p.replace && s.released && s.revoked && s.changed
	if r == passed {
		return standing{verified: true, released: true, spoiled: s.spoiled}
	}
	return s
}
