package proxy

import "time"

// IdleConnections returns how many connections have no request.
func (p *Proxy) IdleConnections() (count int) {
	for _, c := range p.listener.Conns() {
		if since := c.IdleSince(); !since.IsZero() && !since.After(time.Now()) {
			count++
		}
	}
	return count
}
