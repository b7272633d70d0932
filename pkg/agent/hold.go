package agent

import (
	"fmt"
	"time"

	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

// maxHold is how long traffic waits for a new version to be hashed before the pod is revoked.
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

type holdTimeoutError struct{ model string }

func (e holdTimeoutError) Error() string {
	return fmt.Sprintf("a file of model %q changed while it was in use, and did not verify again in %v", e.model, maxHold)
}

// updateHold runs after each result has been reported, so that a bad file's connections are cut
// before their bytes are released. It returns how long it is until the hold times out.
func (m *monitor) updateHold(now time.Time) time.Duration {
	h := &m.hold
	if m.passing && !h.since.IsZero() && now.Sub(h.since) >= maxHold {
		m.fail(holdTimeoutError{m.storage.model.Path})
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
