package proxy

// IdleConnections returns how many connections have no request.
func (p *Proxy) IdleConnections() (count int) {
	for _, c := range p.openClients() {
		if c.idleSince.Load() != nil {
			count++
		}
	}
	return count
}
