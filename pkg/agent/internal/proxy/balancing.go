package proxy

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/modelkeel/modelkeel/pkg/agent/internal/balance"
	"github.com/modelkeel/modelkeel/pkg/agent/internal/prompt"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

const (
	// headerTicket has the [balance.Ticket] of a request that is passed on. It counts only on a peer's connection.
	headerTicket = "Modelkeel-Ticket"
	// takeTimeout is how long a peer may take to ask for a request's body, before the request goes elsewhere.
	takeTimeout = time.Second
	// relinkTime is how long a pod may take to find another coordinator.
	relinkTime = 2 * time.Second
	// maxPeerTries is how many peers a request is offered to before it stays.
	maxPeerTries = 2
	// A few connections to peers stay open, so that a request seldom waits for a handshake.
	maxIdlePeerConnections, peerIdleTimeout = 48, 5 * time.Minute
)

// statelessPaths take POSTs that any pod can answer: the inference paths of OpenAI's and Anthropic's APIs, of Ollama, of llama.cpp and of TGI.
var statelessPaths = map[string]bool{
	"/v1/chat/completions": true, "/v1/completions": true, "/v1/embeddings": true, pathResponses: true, "/v1/messages": true,
	"/v1/audio/speech": true, "/v1/audio/transcriptions": true, "/v1/audio/translations": true,
	"/rerank": true, "/v1/rerank": true, "/v2/rerank": true, "/reranking": true, "/v1/reranking": true,
	"/api/generate": true, "/api/chat": true, "/api/embed": true, "/api/embeddings": true,
	"/completion": true, "/completions": true, "/chat/completions": true, "/infill": true, "/embedding": true, "/embeddings": true,
	"/generate": true, "/generate_stream": true,
}

// pathResponses stores each response unless the request forbids that. The next turn names that response, and must find it where it arrives.
const pathResponses = "/v1/responses"

// The reasons for a request's destination, in the metrics.
const (
	reasonLoad     = "load"
	reasonPrompt   = "prompt"
	reasonHeader   = "header"
	reasonFallback = "fallback"
)

var reasons = map[balance.Reason]string{balance.ByLoad: reasonLoad, balance.ByPrompt: reasonPrompt}

// memberTransports take a peer's key for the host, so that a pooled connection leads to that pod and no other.
func memberTransports(dial func(ctx context.Context, key string) (net.Conn, error)) transports {
	return newTransports(0, func(t *http.Transport) {
		t.MaxIdleConns, t.MaxIdleConnsPerHost, t.IdleConnTimeout, t.ExpectContinueTimeout = maxIdlePeerConnections, 8, peerIdleTimeout, 2*maxWait
		t.DialContext = func(ctx context.Context, _, address string) (net.Conn, error) {
			key, _, _ := net.SplitHostPort(address)
			return dial(ctx, key)
		}
	})
}

// balance sends a request to the pod that will answer it soonest. It returns [errNotSent] if that is this pod.
func (p *Proxy) balance(e *exchange, out *http.Request) (*http.Response, error) {
	// With a limit, even a lone pod asks: its waiting requests then go to the pods that join it.
	if p.group == nil || p.group.Size() == 1 && p.opts.MaxConcurrency == 0 {
		return nil, errNotSent
	}
	if session := p.sessionOf(out); session != "" {
		return p.tryPods(e, out, func(failed string) (balance.Grant, string, error) {
			if p.group.Size() == 1 {
				return balance.Grant{Pod: p.group.Key()}, reasonHeader, nil
			}
			return balance.Grant{Pod: p.group.Owner(session, failed)}, reasonHeader, nil
		})
	}
	blocks, stateless := p.inspect(e, out)
	if !stateless {
		return nil, errNotSent
	}
	return p.tryPods(e, out, func(failed string) (balance.Grant, string, error) {
		if state := p.state(); state.Available && !state.Failing && state.Load == 0 && state.Limit == 0 && p.served.NearlyHas(blocks) {
			if len(blocks) > 0 {
				p.group.Taken(balance.Ask{Blocks: blocks})
			}
			return balance.Grant{Pod: p.group.Key(), Ticket: balance.Ticket{Prompt: prompt.Hash(blocks)}}, reasonLoad, nil
		}
		grant, err := p.ask(e, balance.Ask{Blocks: blocks, Failed: failed})
		return grant, reasons[grant.Why], err
	})
}

// ask waits for the coordinator's grant. A coordinator that has just been revoked is alone for a moment, and its waiting requests outlast that.
func (p *Proxy) ask(e *exchange, ask balance.Ask) (balance.Grant, error) {
	for tries := relinkTime / drainPeriod; ; tries-- {
		pending := p.group.Ask(ask)
		grant, err := awaitTurn(e, pending.Granted)
		if err != nil {
			p.group.Cancel(pending)
		}
		if err != nil || tries == 0 || grant.Pod != p.group.Key() || !p.listener.IsRevoked() || !p.group.HasPeers() {
			return grant, err
		}
		p.group.Arrived(grant.Ticket)
		<-time.After(drainPeriod)
	}
}

func (p *Proxy) sessionOf(r *http.Request) string {
	if p.opts.AffinityHeader == "" {
		return ""
	}
	return r.Header.Get(p.opts.AffinityHeader)
}

// inspect reports whether any pod can answer a request, and returns its prompt.
func (p *Proxy) inspect(e *exchange, out *http.Request) (_ []prompt.Block, stateless bool) {
	switch {
	case p.opts.Balancing == agentapi.BalancingLeastRequests:
		return nil, true
	case out.Method != http.MethodPost || !statelessPaths[out.URL.Path]:
		return nil, false
	}
	var read prompt.Prompt
	if e.body != nil && out.Header.Get("Content-Encoding") == "" {
		read = prompt.Read(e.readAhead())
	}
	return read.Blocks, !read.NeedsState && (read.IsWhole && read.StoresNothing || out.URL.Path != pathResponses)
}

// tryPods offers a request to the pods that choose names, until one takes it or it is to stay.
func (p *Proxy) tryPods(e *exchange, out *http.Request, choose func(failed string) (balance.Grant, string, error)) (*http.Response, error) {
	e.balanced = p.group.Size() > 1
	var failed string
	if p.listener.IsRevoked() {
		failed = p.group.Key()
	}
	for range maxPeerTries {
		grant, reason, err := choose(failed)
		if err != nil {
			return nil, err
		}
		if grant.Pod == p.group.Key() {
			e.ticket = grant.Ticket
			p.metrics.balanced.WithLabelValues("self", reason).Inc()
			return nil, errNotSent
		}
		response, err := p.passOn(e, out, grant)
		if !errors.Is(err, errNotSent) {
			p.metrics.balanced.WithLabelValues("peer", reason).Inc()
			return response, err
		}
		p.group.Arrived(grant.Ticket)
		failed = grant.Pod
	}
	p.metrics.balanced.WithLabelValues("self", reasonFallback).Inc()
	return nil, errNotSent
}

// passOn sends a request to a peer. The peer's server can have got the request only if the peer has asked for its body. Otherwise the error is [errNotSent].
func (p *Proxy) passOn(e *exchange, out *http.Request, grant balance.Grant) (*http.Response, error) {
	ctx, cancel := context.WithCancel(out.Context()) // It ends with the request.
	passed, lent := e.wrap(out.WithContext(ctx), grant.Pod, false)
	passed.Header.Set(headerTicket, fmt.Sprint(grant.Number, grant.Uncached, grant.Prompt))
	timeout := time.AfterFunc(takeTimeout, func() {
		if recalled := lent.recall(); recalled {
			cancel()
		}
	})
	defer timeout.Stop()
	e.takeTimeout.Store(timeout)
	return e.forward(p.toMember, passed, lent)
}

// takeTicket removes a request's ticket, and returns it if a peer has passed the request on.
func takeTicket(r *http.Request, passed bool) (ticket balance.Ticket) {
	if text := r.Header.Get(headerTicket); passed {
		_, _ = fmt.Sscan(text, &ticket.Number, &ticket.Uncached, &ticket.Prompt) // Without one, the coordinator only counts the request twice for a moment.
	}
	delete(r.Header, headerTicket)
	return ticket
}
