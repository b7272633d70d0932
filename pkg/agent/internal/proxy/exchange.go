package proxy

import (
	"bufio"
	"context"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/modelkeel/modelkeel/pkg/agent/internal/gate"
	"github.com/modelkeel/modelkeel/pkg/agent/internal/socket"
	"github.com/modelkeel/modelkeel/pkg/internal/reply"
)

// destination is who answers a request.
type destination int

const (
	// toNobody means that the proxy answers by itself.
	toNobody destination = iota
	toOwnServer
	// toOtherPod means that the proxy of another pod counts the request.
	toOtherPod
)

// exchange is one request and its reply. It is the reverse proxy's ResponseWriter, so it sees the reply go by.
type exchange struct {
	http.ResponseWriter
	proxy   *Proxy
	client  *gate.Conn
	request *http.Request
	// body is nil if the request has none.
	body *requestBody
	// counted is false for an ignored path. fromPeer is true if the proxy of another pod has sent the request.
	counted, isPoll, fromPeer bool
	destination               destination
	wait                      serverWait
	judge                     reply.Judge
	// passed is true if a peer has chosen this pod for the request, and balanced if this pod has chosen among its peers.
	passed, balanced bool
	// left is true while another pod may answer the request.
	left bool
	// takeTimeout is set once the request has been offered to a peer.
	takeTimeout atomic.Pointer[time.Timer]
	assignment
	// digests are those of the models that the pod's own server may have had since the request was sent to it.
	digests []string

	began time.Time
	// status is 0 until the reply's header is written, and firstByte is 0 until its body has begun.
	status    int
	firstByte time.Duration
	// complete is true if the whole reply was passed on, and writeFailed if the client did not take it.
	complete    bool
	writeFailed atomic.Bool
}

type exchangeKey struct{}

func exchangeOf(r *http.Request) *exchange { return r.Context().Value(exchangeKey{}).(*exchange) }

func newExchange(p *Proxy, w http.ResponseWriter, r *http.Request, counted bool) *exchange {
	e := &exchange{ResponseWriter: w, proxy: p, counted: counted, began: time.Now()}
	e.client, e.passed = clientOf(r.Context().Value(clientKey{}).(net.Conn))
	r = r.WithContext(context.WithValue(r.Context(), exchangeKey{}, e))
	e.fromPeer, e.ticket = unwrap(r, e.passed), takeTicket(r, e.passed)
	e.request, e.isPoll = r, isPoll(r)
	if r.ContentLength != 0 {
		e.body = &requestBody{from: r.Body, wait: &e.wait}
		// Otherwise the first byte of the reply would close the body while it is still being passed on.
		_ = http.NewResponseController(w).EnableFullDuplex()
	}
	if counted {
		p.drain.add(1)
	}
	return e
}

func (e *exchange) WriteHeader(status int) {
	if status == http.StatusContinue {
		return // That is between the proxy and the next hop.
	}
	if timeout := e.takeTimeout.Load(); status == http.StatusProcessing && timeout != nil {
		timeout.Stop() // The peer has the request, and asks for its body once it has room.
		return
	}
	if status < http.StatusOK {
		e.Header().Del(headerDigest)
	} else {
		e.status = status
		header := e.Header()
		if e.destination == toOwnServer {
			e.judge = reply.NewJudge(header)
		}
		if e.fromPeer {
			header.Set(headerFromProxy, "true")
		}
		if _, typed := header["Content-Type"]; !typed {
			header["Content-Type"] = nil // Go would guess one.
		}
		// After an early reply, the rest of the body must not be taken for the next request.
		unread := e.request.ProtoMajor == 1 && e.body != nil && !e.body.ended.Load()
		if unread || e.proxy.wantsClientsGone() || e.missesNewPods() {
			header.Set("Connection", "close") // For HTTP/2, Go sends GOAWAY instead.
		}
	}
	e.ResponseWriter.WriteHeader(status)
}

// Write passes each chunk on at once.
func (e *exchange) Write(chunk []byte) (int, error) {
	if e.firstByte == 0 {
		e.firstByte = time.Since(e.began)
		if e.assigned && e.judge.HasEvents() {
			e.proxy.firstToken(e)
		}
	}
	if progress := e.judge.Scan(chunk); progress && e.status < http.StatusBadRequest {
		e.wait.progress(e.judge.HasEvents())
	}
	e.wait.pause()
	defer e.wait.resume()
	n, err := e.ResponseWriter.Write(chunk)
	if err == nil {
		err = http.NewResponseController(e.ResponseWriter).Flush()
	}
	if err != nil {
		e.writeFailed.Store(true)
	}
	return n, err
}

// FlushError is how the reverse proxy sends a stream's header before its first chunk.
func (e *exchange) FlushError() error {
	e.wait.pause()
	defer e.wait.resume()
	return http.NewResponseController(e.ResponseWriter).Flush()
}

// Hijack is called when the server has accepted a WebSocket.
func (e *exchange) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffered, err := http.NewResponseController(e.ResponseWriter).Hijack()
	if err != nil {
		return nil, nil, err
	}
	e.status, e.firstByte = http.StatusSwitchingProtocols, time.Since(e.began)
	e.proxy.tally.end(e, outcome{}, e.firstByte) // It may stay open for longer than any step.
	e.wait.end(false)                            // The silence of a WebSocket is no hang, and its pings are no progress.
	return tunnel{conn.(halfCloser), buffered.Reader}, buffered, nil
}

type halfCloser interface {
	net.Conn
	CloseWrite() error
}

// tunnel is the client's side of a WebSocket.
type tunnel struct {
	halfCloser
	// buffered may hold what the client sent right after its request.
	buffered *bufio.Reader
}

func (t tunnel) Read(data []byte) (int, error) {
	if t.buffered.Buffered() > 0 {
		return t.buffered.Read(data)
	}
	return t.halfCloser.Read(data)
}

// finish accounts for the request, however it has ended.
func (e *exchange) finish() {
	p, outcome := e.proxy, e.outcome()
	if e.body != nil {
		e.body.released.Store(true)
		if e.body.free != nil {
			e.body.free()
		}
	}
	if e.left {
		defer p.leaving.Add(-1)
	}
	if !e.request.ProtoAtLeast(1, 1) && !e.complete && outcome == broken {
		e.client.Reset() // HTTP/1.0 has no other way to say that a reply is incomplete.
	}
	p.logRequest(e, outcome)
	if !e.counted {
		return
	}
	took := time.Since(e.began)
	if !outcome.isError {
		e.wait.progress(false)
	}
	e.wait.end(outcome == canceled)
	if e.firstByte == 0 && outcome != canceled {
		e.firstByte = took
	}
	if e.destination == toOwnServer {
		p.load.add(-1)
		p.tally.end(e, outcome, took)
		p.recent.add(e.isPoll, outcome)
	}
	if e.assigned {
		p.release(e, outcome)
	}
	if e.destination != toOtherPod {
		p.metrics.observe(outcome, took, e.firstByte)
	}
	if e.complete && (p.drain.isActive() || e.left && p.cannotServe()) {
		socket.AwaitSent(e.client.TCP()) // What the kernel still has for a slow reader would go with the pod.
	}
	p.drain.add(-1)
}
