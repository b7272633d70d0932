package proxy

import (
	"errors"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"time"

	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

const (
	// peerDialTimeout is short because a Service without endpoints may drop a connection and not refuse it.
	peerDialTimeout = 500 * time.Millisecond
	// continueTimeout is how long the other proxy may take to connect to its server before it gets the body anyway.
	continueTimeout = time.Minute
)

// The headers between two proxies, beside [agentapi.HeaderNotSent]. Neither a server nor a client sees them.
const (
	// headerHost has the client's Host. The Host itself is the address that was dialled, since a service mesh routes by it.
	headerHost = "Modelkeel-Host"
	// headerNoBody marks a request whose empty body the client did not send.
	headerNoBody = "Modelkeel-No-Body"
	// headerFromProxy tells a proxy's reply from one that a service mesh has made up.
	headerFromProxy = "Modelkeel-From-Proxy"
)

// meshRefusals are the statuses of a mesh that may not pass a request on, has no route for it, or reaches no pod.
var meshRefusals = []int{http.StatusForbidden, http.StatusNotFound, http.StatusBadGateway, http.StatusServiceUnavailable}

// errNotSent means that no server has seen the request, and that it may be sent elsewhere.
var errNotSent = errors.New("the request was not sent")

// forwarded is what another pod gives: the reply to a request, or the other end for a relayed connection.
type forwarded interface{ *http.Response | *net.TCPConn }

// peerTransports use a connection only once. So kube-proxy picks a pod for each request, and none goes to a pod that has since left.
func peerTransports() transports {
	return newTransports(peerDialTimeout, func(t *http.Transport) { t.DisableKeepAlives, t.ExpectContinueTimeout = true, continueTimeout })
}

// sendToPeer sends a request to the proxy of another pod, through a Service. It keeps the body back until that proxy asks for it.
// So if that pod cannot serve, the request is still whole, and the error is [errNotSent].
func (p *Proxy) sendToPeer(e *exchange, out *http.Request, address string) (*http.Response, error) {
	out, lent := e.wrap(out, address, out.Method == http.MethodGet || out.Method == http.MethodHead)
	return e.forward(p.toPeer, out, lent)
}

// forward sends a wrapped request.
func (e *exchange) forward(by transports, out *http.Request, lent *loan) (*http.Response, error) {
	response, err := by.send(out)
	if e.request.Context().Err() == nil && e.takeBack(lent, response, err) {
		if err == nil {
			_ = response.Body.Close()
		}
		return nil, errNotSent
	}
	if err == nil {
		e.destination = toOtherPod
		response.Header.Del(headerFromProxy)
	}
	return response, err
}

// wrap returns the request as another proxy gets it. The loan is nil only if the request has no body, and may reach a server twice.
// Any other request without a body gets an empty one: a proxy at its limit resets a connection, and only a body that was never asked for tells that from a crash.
func (e *exchange) wrap(out *http.Request, address string, repeatable bool) (*http.Request, *loan) {
	out, lent := e.addressed(out, address)
	out.Header = out.Header.Clone()
	out.Header.Set(headerHost, out.Host)
	out.Host = address
	if lent == nil && !repeatable {
		lent = &loan{body: &requestBody{from: http.NoBody, wait: &e.wait}}
		out.Body, out.ContentLength, out.TransferEncoding = lent, -1, []string{"chunked"}
		out.Header.Set(headerNoBody, "true")
	}
	if lent != nil {
		out.Header.Set("Expect", "100-continue")
	}
	return out, lent
}

// unwrap undoes [exchange.wrap], and reports whether there was anything to undo.
// Unless a peer has passed it on, only a request for an IP address counts, so a client cannot get another Host past a gateway that routes by name.
func unwrap(r *http.Request, passed bool) (fromPeer bool) {
	if host, named := r.Header[headerHost]; named {
		_, err := netip.ParseAddr((&url.URL{Host: r.Host}).Hostname())
		if fromPeer = err == nil || passed; fromPeer {
			r.Host = host[0]
		}
	}
	if fromPeer && r.Header.Get(headerNoBody) != "" {
		r.Body, r.ContentLength, r.TransferEncoding = http.NoBody, 0, nil
	}
	delete(r.Header, headerHost)
	delete(r.Header, headerNoBody)
	return fromPeer
}

// takeBack reports whether a request that was sent to a peer may go elsewhere. If so, the transport can no longer read its body.
func (e *exchange) takeBack(lent *loan, response *http.Response, err error) bool {
	switch {
	case err != nil:
		return lent.recall()
	case response.Header.Get(agentapi.HeaderNotSent) != "":
		return e.body == nil || lent.recall()
	}
	return response.Header.Get(headerFromProxy) == "" && slices.Contains(meshRefusals, response.StatusCode) && lent.recall()
}
