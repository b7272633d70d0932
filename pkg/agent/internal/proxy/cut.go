package proxy

import (
	"context"
	"errors"
	"io"
	"net/http"
)

// errCut ends a reply of a pod that has been revoked.
var errCut = errors.New("the pod has been revoked")

// serving lasts from when the proxy opens until it is revoked.
type serving struct {
	context.Context //nolint:containedctx // It is no request's.
	end             context.CancelFunc
}

// leave marks a request that another pod may answer. Neither a hold nor a revocation of this pod then touches its connection.
// The exemption outlasts the reply, whose last bytes are written after its handler has returned.
func (e *exchange) leave() {
	if !e.left {
		e.left = true
		e.proxy.leaving.Add(1)
		e.client.SetExempt(true)
	}
}

// stay marks a request for the pod's own server. A connection of HTTP/2 remains exempt, since its other requests may have left.
func (e *exchange) stay() {
	if e.left {
		e.left = false
		e.proxy.leaving.Add(-1)
	}
	if e.request.ProtoMajor == 1 {
		e.client.SetExempt(false)
	}
}

// sendCuttable sends a request whose connection may be exempt. It holds and cuts the reply by itself, as the connection otherwise would.
func (p *Proxy) sendCuttable(out *http.Request, send func(*http.Request) (*http.Response, error)) (*http.Response, error) {
	serving := p.serving.Load()
	ctx, cancel := context.WithCancel(out.Context())
	stop := context.AfterFunc(serving, cancel)
	context.AfterFunc(ctx, func() { stop() })
	mayPass := func() bool { return p.opts.Hold.Wait(ctx.Done()) == nil && serving.Err() == nil }
	response, err := send(out.WithContext(ctx))
	if err != nil {
		return nil, err
	}
	if !mayPass() {
		_ = response.Body.Close()
		return nil, errCut
	}
	response.Body = cuttableBody{response.Body, mayPass}
	return response, nil
}

type cuttableBody struct {
	io.ReadCloser
	mayPass func() bool
}

func (b cuttableBody) Read(data []byte) (int, error) {
	n, err := b.ReadCloser.Read(data)
	if !b.mayPass() {
		return 0, errCut
	}
	return n, err
}
