package proxy

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelkeel/modelkeel/pkg/agent/internal/socket"

	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

// serverIdleTimeout ends an idle connection before the server does, as Go does not send a POST again
// if its connection has just been closed. uvicorn and llama.cpp wait for 5 s, and gunicorn for 2 s.
const serverIdleTimeout = time.Second

// serverReuseTime is how long a connection over HTTP/1 takes further requests. llama.cpp and others have a few threads, each of which stays
// with one connection until that ends. Busy connections would keep them all from the other connections, and from the kubelet's probes.
const serverReuseTime = 250 * time.Millisecond

// earlyReplyTime is how long the proxy may take to read a reply that the server sent before it closed the connection.
const earlyReplyTime = 5 * time.Second

// receiveBuffer is for the connections that the proxy dials.
const receiveBuffer = 64 << 10

// writeBuffer lets most prompts go in one write.
const writeBuffer = 12 << 10

// transports send a request in the version of HTTP that its client has used.
type transports struct{ http1, http2 *http.Transport }

func newTransports(dialTimeout time.Duration, adjust func(*http.Transport)) transports {
	dialer := &net.Dialer{Timeout: dialTimeout, Control: socket.LimitBuffers(receiveBuffer)}
	t := transports{http1: &http.Transport{
		DialContext: dialer.DialContext, DisableCompression: true, MaxResponseHeaderBytes: maxHeaderBytes, WriteBufferSize: writeBuffer,
		HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: streamWindow, MaxReadFrameSize: 16 << 10},
	}}
	adjust(t.http1)
	t.http2 = t.http1.Clone()
	t.http2.Protocols = new(http.Protocols)
	t.http2.Protocols.SetUnencryptedHTTP2(true)
	return t
}

func (t transports) send(out *http.Request) (*http.Response, error) {
	if exchangeOf(out).request.ProtoMajor == 2 {
		return t.http2.RoundTrip(out)
	}
	return t.http1.RoundTrip(out)
}

// serverTransports have no time limit: a busy server's backlog may be full, and a reply may take hours.
func serverTransports(maxConnections int) transports {
	return newTransports(0, func(t *http.Transport) {
		dial := t.DialContext
		t.IdleConnTimeout, t.MaxIdleConnsPerHost = serverIdleTimeout, maxConnections
		t.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dial(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return &serverConn{Conn: conn, dialed: time.Now(), closed: make(chan struct{})}, nil
		}
	})
}

// serverConn is a connection to the pod's own server. It embeds the interface, so that no copy can go round Write.
type serverConn struct {
	net.Conn
	dialed    time.Time
	closeOnce sync.Once
	closed    chan struct{}
	// streamed is true once a reply of unknown length has begun on it over HTTP/1.
	streamed atomic.Bool
}

// Write delays its error. A server may refuse a request and close the connection before it has read the body.
// If Go saw the failed write first, it would drop that reply.
func (c *serverConn) Write(data []byte) (int, error) {
	n, err := c.Conn.Write(data)
	if err != nil {
		select {
		case <-c.closed:
		case <-time.After(earlyReplyTime):
		}
	}
	return n, err
}

// CloseWrite passes on the end of what a WebSocket's client sends.
func (c *serverConn) CloseWrite() error { return c.Conn.(*net.TCPConn).CloseWrite() }

func (c *serverConn) Close() error {
	c.closeOnce.Do(func() { close(c.closed) })
	return c.Conn.Close()
}

// sendToServer sends a request to the pod's own server.
func (p *Proxy) sendToServer(e *exchange, out *http.Request) (*http.Response, error) {
	if p.listener.IsRevoked() { // That may have happened while the request waited, and has then spared its connection.
		return nil, errRevoked
	}
	e.destination, e.digests = toOwnServer, p.addDigests(nil)
	if e.counted {
		p.tally.begin(e)
		p.load.add(1)
	}
	// A call of gRPC may be a stream, whose silence is no hang, and nothing in the request says whether it is.
	if e.counted && !isGRPC(out) {
		e.wait.begin(p.hang, out.URL.Path, e.isPoll)
	}
	address := socket.ServerAddress(e.client, p.opts.Target)
	send := func(out *http.Request) (*http.Response, error) {
		for {
			if response, err := p.tryServer(e.addressed(out, address)); !errors.Is(err, errNotSent) {
				return response, err
			}
		}
	}
	if p.opts.CutConnections && e.request.ProtoMajor == 2 {
		return p.sendCuttable(out, send)
	}
	return send(out)
}

// tryServer never uses a connection again after a streamed reply: llama.cpp closes it a moment later, without saying so.
// Go's pool cannot be told that, so such a connection is closed when the pool hands it out, and the error is [errNotSent].
func (p *Proxy) tryServer(out *http.Request, lent *loan) (*http.Response, error) {
	var conn *serverConn
	var discarded bool
	response, err := p.toServer.send(out.WithContext(httptrace.WithClientTrace(out.Context(), &httptrace.ClientTrace{
		GotConn: func(got httptrace.GotConnInfo) {
			conn = got.Conn.(*serverConn)
			discarded = conn.streamed.Load()
			if discarded || exchangeOf(out).wasTakenBack() {
				_ = conn.Close()
			} else if time.Since(conn.dialed) > serverReuseTime && exchangeOf(out).request.ProtoMajor == 1 && out.Header.Get("Upgrade") == "" {
				out.Header.Set("Connection", "close") // The request has not been written yet.
			}
		},
	})))
	if err == nil {
		conn.streamed.Store(response.ProtoMajor == 1 && response.ContentLength < 0)
		response.Header.Del(agentapi.HeaderNotSent)
		response.Header.Del(headerFromProxy)
	} else if discarded {
		if recalled := lent.recall(); recalled {
			return nil, errNotSent
		}
	}
	return response, err
}
