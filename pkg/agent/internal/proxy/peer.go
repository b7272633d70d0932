package proxy

import (
	"errors"
	"net"
	"net/http"
	"time"
)

const (
	// peerDialTimeout is short because a Service without endpoints may drop a connection and not refuse it.
	peerDialTimeout = 500 * time.Millisecond
	// continueTimeout is how long the other proxy may take to connect to its server before it gets the body anyway.
	continueTimeout = time.Minute
)

// errNotSent means that no server has seen the request, and that it may be sent elsewhere.
var errNotSent = errors.New("the request was not sent")

// forwarded is what another pod gives: the reply to a request, or the other end for a relayed connection.
type forwarded interface{ *http.Response | *net.TCPConn }

// peerTransports use a connection only once. So kube-proxy picks a pod for each request, and none goes to a pod that has since left.
func peerTransports() transports {
	return newTransports(peerDialTimeout, func(t *http.Transport) { t.DisableKeepAlives, t.ExpectContinueTimeout = true, continueTimeout })
}

// sendToPeer sends a request to the proxy of another pod, through a Service. It keeps the body back until that proxy asks for it,
// which it does once it has connected to its server. So if that pod cannot serve, the request is still whole, and the error is [errNotSent].
func (p *Proxy) sendToPeer(e *exchange, out *http.Request, address string) (*http.Response, error) {
	out, lent := e.addressed(out, address)
	if lent != nil {
		out.Header = out.Header.Clone()
		out.Header.Set("Expect", "100-continue")
	}
	response, err := p.toPeer.send(out)
	declined := err == nil && response.Header.Get(headerNotSent) != ""
	if out.Context().Err() == nil && (declined || mayResend(out, lent != nil, err)) {
		if recalled := lent.recall(); recalled {
			if declined {
				_ = response.Body.Close()
			}
			return nil, errNotSent
		}
	}
	if err == nil {
		e.destination = toOtherPod
	}
	return response, err
}

// mayResend reports whether a request that got no reply may go elsewhere, provided that none of its body has been read.
func mayResend(out *http.Request, hasBody bool, err error) bool {
	// A proxy at its limit resets a connection, which looks like a crash of its pod. HTTP allows these methods to be sent again.
	repeatable := out.Method == http.MethodGet || out.Method == http.MethodHead
	return err != nil && (hasBody || repeatable || isDialError(err))
}
