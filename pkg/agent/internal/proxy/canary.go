package proxy

import (
	"errors"
	"net"
	"net/http"
)

// sendToCanary sends the canary its share of the requests. For all others, and if the canary cannot serve, it returns [errNotSent].
func (p *Proxy) sendToCanary(e *exchange, out *http.Request) (*http.Response, error) {
	return offerToCanary(p, e.client, p.sessionOf(out), func(address string) (*http.Response, error) { return p.sendToPeer(e, out, address) })
}

// offerToCanary calls send if it is the canary's turn, and otherwise returns [errNotSent].
func offerToCanary[T forwarded](p *Proxy, client net.Conn, session string, send func(address string) (T, error)) (T, error) {
	settings := p.settings.Load()
	if settings.Weight == 0 || !p.split.picksCanary(settings, client.RemoteAddr().(*net.TCPAddr).AddrPort().Addr(), session) {
		return nil, errNotSent
	}
	sent, err := send(settings.ForwardTo)
	if errors.Is(err, errNotSent) {
		p.split.pause()
		p.metrics.canaryFallbacks.Inc()
	}
	return sent, err
}
