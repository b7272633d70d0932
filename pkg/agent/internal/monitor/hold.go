package monitor

import (
	"fmt"
	"time"

	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

// maxHold is how long traffic waits for a new version to be hashed before the pod leaves the Service.
const maxHold = 30 * time.Second

// trafficHold keeps the traffic of the gate and the proxy back while a model has a version that is yet to be hashed.
type trafficHold struct {
	enabled bool
	// set is called with true and false in turn.
	set func(held bool)
	// since is when the hold began, or zero.
	since time.Time
}

func newTrafficHold(config agentapi.Config, set func(held bool)) trafficHold {
	// With another threshold, a bad file would not revoke the pod, so there is nothing to wait for.
	return trafficHold{enabled: config.CutsConnections() && config.Continuous && config.FailureThreshold == 1, set: set}
}

// unfinishedCheck is the verdict on a model that keeps its pod out of the Service only until it has been hashed.
func unfinishedCheck(path string) agentapi.ModelVerdict {
	return agentapi.ModelVerdict{Path: path, Message: fmt.Sprintf("model %q has new files, and the pod serves again once they have verified", path)}
}

// updateHold runs after each result has been reported, so that a bad file's connections are cut
// before their bytes are released. It returns how long it is until the hold times out.
func (m *monitor) updateHold(now time.Time) time.Duration {
	h := &m.hold
	if m.passing && !h.since.IsZero() && now.Sub(h.since) >= maxHold {
		m.report(checkResult{ModelVerdict: unfinishedCheck(m.storage.model.Path), hasFormerFiles: len(m.former.files) > 0})
		m.passing = false
	}
	switch wanted := h.enabled && m.passing && (m.ledger.hasUnhashedVersion() || m.isSwitching() || m.retriedAt != 0); {
	case wanted && h.since.IsZero():
		h.since = now
		h.set(true)
	case !wanted && !h.since.IsZero():
		h.since = time.Time{}
		h.set(false)
	}
	if h.since.IsZero() {
		return never
	}
	return h.since.Add(maxHold).Sub(now)
}
