package router

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"strings"
	"sync"
	"time"

	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/reply"
	"github.com/modelkeel/modelkeel/pkg/router/internal/catalog"
	"github.com/modelkeel/modelkeel/pkg/router/internal/request"
)

// A request that has reached no server is sent so many times, on a new connection, which the Service may lead to another pod.
// One that was refused only after a wait is not.
const (
	maxAttempts  = 3
	resendWithin = time.Second
)

// writeTimeout is the least time that a client has to take each part of a reply.
const writeTimeout = 5 * time.Minute

var (
	// errNotSent is for a request that no server has seen, and errNoReply for one that a server may have.
	errNotSent = errors.New("no pod has taken the request")
	errNoReply = errors.New("the server gave no reply")
)

// exchange is one request on its way to a server, and its reply on the way back.
type exchange struct {
	caller, model string
	server        *catalog.Server
	body          *request.Body
	repeated      bool
	client        *http.ResponseController
	// writeBy is when a client that takes no more of the reply is cut off.
	writeBy time.Time

	status int
	from   io.ReadCloser
	judge  reply.Judge
	usage  reply.Usage
	// broken is true if the server has cut its reply.
	broken bool
}

type exchangeKey struct{}

func exchangeOf(r *http.Request) *exchange { return r.Context().Value(exchangeKey{}).(*exchange) }

func (h *handler) forward(w http.ResponseWriter, r *http.Request, e *exchange) {
	h.metrics.inFlight.Inc()
	defer func() { // A reply that is cut ends in a panic.
		h.metrics.inFlight.Dec()
		h.metrics.count(e, e.outcome(r.Context().Err() != nil, w.Header()))
	}()
	h.proxy.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), exchangeKey{}, e)))
}

func newTransport(keepsConnections bool) *http.Transport {
	return &http.Transport{
		DisableKeepAlives:  !keepsConnections,
		DialContext:        (&net.Dialer{Timeout: 5 * time.Second}).DialContext,
		DisableCompression: true, TLSHandshakeTimeout: 10 * time.Second,
		MaxIdleConns: 1000, MaxIdleConnsPerHost: 100, IdleConnTimeout: 30 * time.Second, MaxResponseHeaderBytes: 64 << 10,
	}
}

func (h *handler) newProxy() *httputil.ReverseProxy {
	return &httputil.ReverseProxy{
		Rewrite: h.rewrite, Transport: sender{h.transport, h.fresh}, BufferPool: new(buffers), ErrorHandler: h.answerError,
		ErrorLog: slog.NewLogLogger(h.log.Handler(), slog.LevelDebug),
		ModifyResponse: func(response *http.Response) error {
			e := exchangeOf(response.Request)
			e.status, e.from, e.judge = response.StatusCode, response.Body, reply.NewJudge(response.Header)
			response.Body = e
			return nil
		},
	}
}

func (h *handler) rewrite(r *httputil.ProxyRequest) {
	if address := exchangeOf(r.In).server.URL; address != nil {
		r.Out.URL.Scheme, r.Out.URL.Host = address.Scheme, address.Host
	}
	r.Out.Host = ""
	r.SetXForwarded()
	// A connection that is upgraded could carry any path. The usage cannot be read from a compressed reply.
	for _, name := range []string{"Connection", "Upgrade", "Expect", "Accept-Encoding"} {
		r.Out.Header.Del(name)
	}
	if !h.anonymous {
		for _, name := range keyHeaders {
			r.Out.Header.Del(name)
		}
	}
	if _, set := r.Out.Header["Idempotency-Key"]; !set {
		r.Out.Header["Idempotency-Key"] = nil // This is not sent. Go then repeats a request if a kept connection breaks before the reply's first byte.
	}
}

// sender makes its first attempt on a kept connection, and any other on a new one.
type sender struct{ kept, fresh http.RoundTripper }

// RoundTrip asks the Service even if the status says that it has no pod: without the controller, a status goes stale.
func (s sender) RoundTrip(out *http.Request) (*http.Response, error) {
	e := exchangeOf(out)
	defer e.body.Sent()
	transport := s.kept
	for attempt, began := 0, time.Now(); e.server.URL != nil && attempt < maxAttempts && time.Since(began) < resendWithin; attempt++ {
		out := new(*out)
		out.ContentLength, out.TransferEncoding, out.GetBody = int64(len(e.body.Bytes())), nil, e.reopenBody
		out.Body, _ = e.body.Open() // It cannot fail.
		response, err := transport.RoundTrip(out)
		transport = s.fresh
		failed, _ := errors.AsType[*net.OpError](err)
		switch {
		case failed != nil && failed.Op == "dial":
		case err != nil:
			return nil, err
		case response.Header.Get(agentapi.HeaderNotSent) != "":
			_ = response.Body.Close() // It has only the proxy's words.
		case response.StatusCode/100 == 3, // A client would take its key to wherever the server points.
			response.StatusCode == http.StatusBadGateway && strings.HasPrefix(response.Header.Get("Content-Type"), "text/plain"):
			return nil, errors.Join(errNoReply, response.Body.Close())
		default:
			return response, nil
		}
	}
	return nil, errNotSent
}

// reopenBody lets Go repeat a request only once, since the request may be what breaks the servers.
func (e *exchange) reopenBody() (io.ReadCloser, error) {
	if e.repeated {
		return nil, errNoReply
	}
	e.repeated = true
	return e.body.Open()
}

// answerError quotes no error, as those name addresses in the cluster.
func (h *handler) answerError(w http.ResponseWriter, r *http.Request, err error) {
	if r.Context().Err() != nil {
		panic(http.ErrAbortHandler) // Returning would answer 200 to a client that has closed only its sending side.
	}
	e := exchangeOf(r)
	answer := newError(http.StatusBadGateway, "no_reply", fmt.Sprintf("the server of the model %q gave no reply", e.model))
	if errors.Is(err, errNotSent) {
		reason := cmp.Or(h.catalog.Load().Servers[e.model], e.server).Reason // It may have changed during a wait.
		answer = newError(http.StatusServiceUnavailable, reason, fmt.Sprintf("the model %q cannot answer: %s", e.model, reason))
	}
	e.status = answer.status
	answer.write(w)
}

func (e *exchange) Read(into []byte) (int, error) {
	n, err := e.from.Read(into)
	if time.Until(e.writeBy) < writeTimeout {
		e.writeBy = time.Now().Add(2 * writeTimeout)
		_ = e.client.SetWriteDeadline(e.writeBy) // Go's own server supports it.
	}
	e.judge.Scan(into[:n])
	e.usage.Scan(into[:n])
	e.broken = err != nil && !errors.Is(err, io.EOF)
	return n, err
}

func (e *exchange) Close() error { return e.from.Close() }

// outcome has the words of the agent's metric of requests.
func (e *exchange) outcome(clientLeft bool, header http.Header) string {
	switch result := e.judge.End(header); {
	case result.Fault != reply.NoFault:
		return "error"
	case result.Finished:
	case clientLeft:
		return "canceled"
	case e.broken, result.Unfinished:
		return "broken"
	}
	return fmt.Sprint(e.status/100, "xx")
}

// buffers are small, since each stream holds one.
type buffers struct{ pool sync.Pool }

type buffer [8 << 10]byte

func (b *buffers) Get() []byte {
	if kept, ok := b.pool.Get().(*buffer); ok {
		return kept[:]
	}
	return new(buffer)[:]
}

func (b *buffers) Put(used []byte) { b.pool.Put((*buffer)(used)) }
