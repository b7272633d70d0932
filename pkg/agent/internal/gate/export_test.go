package gate

import "time"

// Age makes each open connection's silence longer.
func (g *Gate) Age(by time.Duration) {
	for _, c := range g.Conns() {
		c.lastFlow.Add(-int64(by))
	}
}
