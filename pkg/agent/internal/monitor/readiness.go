package monitor

import "time"

// revocationPolicy says when a pod leaves the Service, and whether it may return.
type revocationPolicy struct {
	// threshold is how many failed checks in a row revoke the pod. With 0 it is never revoked.
	threshold int32
	// interval is the least time between two failures that both count.
	interval time.Duration
	// replace is true if a pod that was revoked for changed files never serves again.
	replace bool
}

// outcome is what one model's check result means for the pod as a whole.
type outcome int

const (
	// undecided means that this model is good, but another is bad or still unchecked.
	undecided outcome = iota
	passed
	failed
)

// readinessState is all that the agent remembers of past checks.
type readinessState struct {
	// verified is true once a check has passed in this run of the agent.
	verified bool
	// serverStarted is true once the server was allowed to start, in this run of the agent or an earlier one.
	serverStarted bool
	// failures counts the failed checks since the last pass. lastFailure is when the last of them was counted.
	failures    int32
	lastFailure time.Time
	// changed is true if files have changed since the last pass.
	changed bool
	revoked bool
	// needsReplacement is true if the pod never serves again.
	needsReplacement bool
}

func (s readinessState) ready() bool { return s.verified && !s.revoked && !s.needsReplacement }

// mayStart is stricter than ready, as the threshold applies only to a running server.
func (s readinessState) mayStart() bool { return s.ready() && s.failures == 0 }

// nextState returns the state after a check. changed is true if the check shows that a file changed, and false if only the storage failed.
func nextState(p revocationPolicy, s readinessState, o outcome, changed bool, now time.Time) readinessState {
	s.changed = s.changed || changed
	if o == failed {
		if s.failures == 0 || now.Sub(s.lastFailure) >= p.interval {
			s.failures, s.lastFailure = s.failures+1, now
		}
		// A restarted agent is not ready, so its first failure already keeps the pod out.
		s.revoked = p.threshold > 0 && (s.failures >= p.threshold || !s.verified)
	}
	s.needsReplacement = s.needsReplacement || p.replace && s.serverStarted && s.revoked && s.changed
	if o == passed {
		return readinessState{verified: true, serverStarted: true, needsReplacement: s.needsReplacement}
	}
	return s
}
