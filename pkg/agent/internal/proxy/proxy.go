// Package proxy is the agent's HTTP reverse proxy. It knows which requests are in flight, and so it can drain a pod,
// measure its load and notice a server that hangs. It sends each request to one of four places:
//
//   - the pod's own server, in server.go;
//   - a peer that will answer sooner, in balancing.go;
//   - a canary, for a share of the requests, in canary.go;
//   - in the activator's pod, any server pod once there is one, in activator.go.
//
// A connection that does not begin like HTTP goes to the same places as a whole, but never to a peer. See dispatch.go and relay.go.
package proxy

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/semaphore"

	"github.com/modelkeel/modelkeel/pkg/agent/internal/balance"
	"github.com/modelkeel/modelkeel/pkg/agent/internal/gate"
	"github.com/modelkeel/modelkeel/pkg/agent/internal/peers"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

const (
	maxHeaderBytes = 64 << 10
	headerTimeout  = 30 * time.Second
	// clientIdleTimeout outlasts the pools of most clients and load balancers, so that they close first, and no request meets a closing connection.
	clientIdleTimeout = 11 * time.Minute
	// streamWindow is what one HTTP/2 stream may buffer in each direction.
	streamWindow = 64 << 10
	// chunkSize is how much of a reply is copied at a time. An open stream keeps that much.
	chunkSize = 8 << 10
)

// Options are what a proxy is made from.
type Options struct {
	agentapi.Proxy
	// Options are the listener's. MaxConnections also limits the requests, since a connection of HTTP/2 carries many.
	// The Hold is obeyed only with CutConnections.
	gate.Options
	Metrics prometheus.Registerer
	// Digests returns the digests of the models that the server may have loaded. It is nil in a pod without models.
	Digests func() []string
	// Gate has the pod's other ports, which a drain waits for too. It may be nil.
	Gate *gate.Gate
	// StateDir is where the key by which peers know the pod is kept.
	StateDir string
	// Log is for AccessLog.
	Log *slog.Logger
}

// Proxy takes requests while it is open. It starts closed.
type Proxy struct {
	opts     Options
	http     *http.Server
	toHTTP   *handover
	reverse  *httputil.ReverseProxy
	toServer transports
	toPeer   transports
	// group is nil if the pod does not balance its requests. toMember leads to its other pods.
	group    *peers.Group
	toMember transports
	metrics  *metrics

	settings atomic.Pointer[agentapi.Settings]
	listener *gate.Listener
	// requests has one entry for each request, counted or not. Its capacity is the limit.
	requests chan struct{}
	drain    drainState
	load     loadMeter
	hang     *hangDetector
	tally    tally
	recent   recentOutcomes
	split    split
	room     waitingRoom
	capacity capacity
	served   balance.Served
	serving  atomic.Pointer[serving]
	// leaving counts the requests that another pod answers, or may yet.
	leaving         atomic.Int32
	readAheadBudget *semaphore.Weighted
}

// New returns a closed proxy.
func New(opts Options) (*Proxy, error) {
	if !opts.CutConnections {
		opts.Hold = new(gate.Hold)
	}
	p := &Proxy{
		opts: opts, toHTTP: newHandover(), toServer: serverTransports(opts.MaxConnections), toPeer: peerTransports(),
		requests:        make(chan struct{}, opts.MaxConnections),
		load:            loadMeter{started: time.Now()},
		hang:            newHangDetector(opts.HangTimeout),
		capacity:        capacity{slots: newSlots(opts.MaxConcurrency)},
		readAheadBudget: semaphore.NewWeighted(min(int64(opts.MaxConnections)*sharedReadAhead, maxSharedReadAhead)),
	}
	p.listener = gate.NewListener(opts.Options, map[int32]func(*gate.Conn){opts.Port: p.dispatch})
	p.settings.Store(&agentapi.Settings{})
	if opts.Activator == nil && opts.Balancing != agentapi.BalancingOff {
		var err error
		if p.group, err = peers.New(opts.StateDir, p.state); err != nil {
			return nil, err
		}
		p.toMember = memberTransports(p.group.Dial)
	}
	p.metrics = newMetrics(p)
	quiet := log.New(io.Discard, "", 0) // Clients could fill the log, and with their own text.
	p.reverse = &httputil.ReverseProxy{
		Rewrite: rewrite, Transport: roundTripper(p.route), ModifyResponse: p.setDigestHeader,
		ErrorHandler: answerError, BufferPool: new(chunkPool), ErrorLog: quiet,
	}
	p.http = &http.Server{
		Handler: http.HandlerFunc(p.serve), ConnContext: withClient, ConnState: trackIdleness, Protocols: new(http.Protocols), ErrorLog: quiet,
		MaxHeaderBytes: maxHeaderBytes, ReadHeaderTimeout: headerTimeout, IdleTimeout: clientIdleTimeout, DisableGeneralOptionsHandler: true,
		HTTP2: &http.HTTP2Config{
			MaxReceiveBufferPerStream: streamWindow, MaxReceiveBufferPerConnection: 63 * streamWindow, MaxReadFrameSize: 16 << 10,
			MaxConcurrentStreams: opts.MaxConnections, // A client of gRPC has one connection, and would queue its calls past Go's 250.
		},
	}
	p.http.Protocols.SetHTTP1(true)
	p.http.Protocols.SetUnencryptedHTTP2(true)
	go func() { _ = p.http.Serve(p.toHTTP) }() // It ends when the proxy stops.
	return p, nil
}

type clientKey struct{}

func withClient(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, clientKey{}, conn)
}

func trackIdleness(conn net.Conn, state http.ConnState) {
	client, _ := clientOf(conn)
	client.SetIdle(state == http.StateIdle)
}

// SetOpen opens or closes the proxy. A closed proxy refuses new connections, and answers 503 to new requests on open ones.
// With CutConnections it cuts the replies of its own server.
func (p *Proxy) SetOpen(open bool) {
	if current := p.serving.Load(); open && (current == nil || current.Err() != nil) {
		ctx, end := context.WithCancel(context.Background())
		p.serving.Store(&serving{ctx, end})
	} else if !open && current != nil {
		current.end()
	}
	p.listener.SetOpen(open)
	if !open && p.opts.CutConnections {
		p.listener.ResetOwn()
	}
	if p.group != nil {
		p.group.SetOpen(open)
	}
}

// Peers returns how many pods balance their requests together, with this one.
func (p *Proxy) Peers() int {
	if p.group == nil {
		return 1
	}
	return p.group.Size()
}

// Membership returns the key by which peers know the pod, and whether it reaches none of them. The key is empty if the pod does not balance.
func (p *Proxy) Membership() (key string, isolated bool) {
	if p.group == nil {
		return "", false
	}
	return p.group.Key(), p.group.IsIsolated()
}

// PassesOn reports whether the pod carries requests that other pods answer.
func (p *Proxy) PassesOn() bool { return p.leaving.Load() > 0 }

// Connections returns how many connections are open.
func (p *Proxy) Connections() int { return p.listener.Connections() }

// Configure takes in the controller's settings.
func (p *Proxy) Configure(settings agentapi.Settings) {
	p.tally.configure(settings.Tally)
	if settings.Tally == "" {
		p.split.forgetClients()
	}
	p.settings.Store(&settings)
	if p.group != nil {
		p.group.SetRoster(settings.Roster)
	}
}

// Hung reports whether the server has left its requests unanswered for the hang timeout.
func (p *Proxy) Hung() bool { return p.hang.check() }

// Recent returns how the server's latest requests have ended.
func (p *Proxy) Recent() agentapi.Recent { return p.recent.read() }

// ServesBodies reports whether the server has ever answered a request with a body successfully.
func (p *Proxy) ServesBodies() bool { return p.tally.servesBodies.Load() }

// Load returns a reading of the requests in flight.
func (p *Proxy) Load() agentapi.Load { return p.load.read() }

// Tally returns what the server has answered, if the settings ask for that.
func (p *Proxy) Tally() agentapi.Tally {
	if p.settings.Load().Tally == "" {
		return agentapi.Tally{}
	}
	return p.tally.read()
}

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request) {
	e := newExchange(p, w, r, !slices.Contains(p.opts.IgnorePaths, r.URL.Path))
	defer e.finish()
	select {
	case p.requests <- struct{}{}:
		defer func() { <-p.requests }()
		if e.fromPeer && e.body == nil {
			_, _ = r.Body.Read(make([]byte, 1)) // This asks for the empty body. See [Proxy.sendToPeer].
		}
		p.reverse.ServeHTTP(e, e.request)
		delete(w.Header(), http.TrailerPrefix+headerDigest)
	default:
		p.metrics.refusedRequests.Add(1)
		answerError(e, e.request, errTooManyRequests)
	}
	e.complete = true // The reverse proxy panics if a reply breaks off.
}

// route sends a request on.
func (p *Proxy) route(out *http.Request) (*http.Response, error) {
	e := exchangeOf(out)
	switch {
	case p.opts.Activator != nil:
		return p.holdAndForward(e, out)
	case p.listener.IsRevoked(), e.passed && p.isUnfit():
		return nil, errRevoked
	}
	response, err := p.sendElsewhere(e, out)
	if errors.Is(err, errNotSent) && e.balanced && p.listener.IsRevoked() { // That has happened while the request waited for room here.
		p.release(e, canceled)
		e.assignment = assignment{}
		response, err = p.sendElsewhere(e, out)
	}
	if !errors.Is(err, errNotSent) {
		return response, err
	}
	e.stay()
	return p.sendToServer(e, out)
}

// sendElsewhere offers a request to the canary and to the peers. It returns [errNotSent] once the pod's own server has room for it instead.
func (p *Proxy) sendElsewhere(e *exchange, out *http.Request) (*http.Response, error) {
	if !e.counted {
		return nil, errNotSent
	}
	if !e.passed {
		e.leave()
		for _, send := range []func(*exchange, *http.Request) (*http.Response, error){p.sendToCanary, p.balance} {
			if response, err := send(e, out); !errors.Is(err, errNotSent) {
				return response, err
			}
		}
	}
	return nil, cmp.Or(p.assign(e), errNotSent)
}

// rewrite leaves a request as a direct client would have sent it, and adds that client to X-Forwarded-For.
func rewrite(r *httputil.ProxyRequest) {
	r.Out.URL.Scheme, r.Out.URL.RawQuery = "http", r.In.URL.RawQuery
	// Go would encode a path anew if it has a character such as |. It takes an opaque path with two slashes for a host.
	if path := r.In.URL.RawPath; !strings.HasPrefix(path, "//") {
		r.Out.URL.Opaque = path
	}
	r.Out.Trailer = r.In.Trailer // Not a copy, since the values arrive after the body.
	for _, name := range []string{"Forwarded", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		if values, ok := r.In.Header[name]; ok {
			r.Out.Header[name] = values
		}
	}
	clients := slices.Clip(r.In.Header["X-Forwarded-For"])
	if host, _, _ := net.SplitHostPort(r.In.RemoteAddr); !exchangeOf(r.In).passed { // A server sees no difference if a peer has passed the request on.
		clients = append(clients, host)
	}
	r.Out.Header.Set("X-Forwarded-For", strings.Join(clients, ", "))
	// The proxy asks for the body itself, once it has somewhere to send it.
	r.Out.Header.Del("Expect")
	// Java's client offers this with every request. If the server accepted, all later requests would pass unseen.
	if strings.EqualFold(r.Out.Header.Get("Upgrade"), "h2c") {
		r.Out.Header.Del("Upgrade")
		r.Out.Header.Del("Connection")
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

type chunkPool struct{ chunks sync.Pool }

func (p *chunkPool) Get() []byte {
	if chunk, ok := p.chunks.Get().(*[chunkSize]byte); ok {
		return chunk[:]
	}
	return make([]byte, chunkSize)
}

func (p *chunkPool) Put(chunk []byte) { p.chunks.Put((*[chunkSize]byte)(chunk)) }
