package proxy

import (
	"sync"
	"time"

	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

// loadMeter adds up the requests in flight over time. It counts whole microseconds, so that a steady load gives an exact average.
type loadMeter struct {
	started time.Time

	mu   sync.Mutex
	load agentapi.Load
}

func (m *loadMeter) add(requests int64) agentapi.Load {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Since(m.started).Microseconds()
	m.load.BusyMicroseconds += m.load.InFlight * (now - m.load.UptimeMicroseconds)
	m.load.InFlight, m.load.UptimeMicroseconds = m.load.InFlight+requests, now
	return m.load
}

func (m *loadMeter) read() agentapi.Load { return m.add(0) }
