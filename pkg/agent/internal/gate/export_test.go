package gate

import "time"

// Age makes each open connection's silence longer.
func (g *Gate) Age(by time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for c := range g.proxy.connections {
		c.lastFlow.Add(-int64(by))
	}
}
