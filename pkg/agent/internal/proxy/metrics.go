package proxy

import (
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/modelkeel/modelkeel/pkg/internal/gauge"
)

// secondsBuckets reach from a quick lookup to a long generation or a cold start.
var secondsBuckets = []float64{0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600}

type metrics struct {
	requests, balanced          *prometheus.CounterVec
	duration, firstByte, waited prometheus.Histogram
	relayed, canaryFallbacks    prometheus.Counter
	refusedRequests             atomic.Int64
}

func newMetrics(p *Proxy) *metrics {
	add := promauto.With(p.opts.Metrics)
	counter := func(name, help string) prometheus.Counter {
		return add.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	histogram := func(name, help string) prometheus.Histogram {
		return add.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: secondsBuckets})
	}
	reading := func(name, help string, read func() float64) {
		add.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, read)
	}
	m := &metrics{
		requests: add.NewCounterVec(prometheus.CounterOpts{
			Name: "modelkeel_agent_requests_total",
			Help: "Requests that have ended in this pod, by the class of their status, or as an error after that status, broken by the server or canceled by the client.",
		}, []string{"status"}),
		duration:  histogram("modelkeel_agent_request_duration_seconds", "The time from a request's header to the end of its reply."),
		firstByte: histogram("modelkeel_agent_time_to_first_byte_seconds", "The time from a request's header to the first byte of its reply's body."),
		relayed:   counter("modelkeel_agent_proxy_relayed_connections_total", "Connections that did not begin like HTTP, and were relayed to the pod's server unread."),
	}
	add.NewCounterFunc(prometheus.CounterOpts{
		Name: "modelkeel_agent_proxy_refused_total",
		Help: "Connections that the proxy has reset, and requests that it has refused, because it was at its limit.",
	}, func() float64 { return float64(p.listener.Refused() + m.refusedRequests.Load()) })
	// Each series begins at 0, or increase() would miss its first step.
	for _, label := range []string{"1xx", "2xx", "3xx", "4xx", "5xx", failedLater.label, broken.label, canceled.label} {
		m.requests.WithLabelValues(label)
	}
	reading("modelkeel_agent_proxy_connections", "Connections that are open to the proxy.", func() float64 { return float64(p.Connections()) })
	reading("modelkeel_agent_proxy_connection_limit", "How many connections may be open to the proxy. It follows from the agent's memory limit.",
		func() float64 { return float64(p.opts.MaxConnections) })
	inFlight := func() float64 { return float64(p.Load().InFlight) }
	if p.opts.Activator != nil {
		reading("modelkeel_activator_waiting_requests", "Requests that wait for a server pod.", inFlight)
		m.waited = histogram("modelkeel_activator_wait_seconds", "How long a request waited, until it was forwarded or refused, or its client left.")
		return m
	}
	reading("modelkeel_agent_requests_in_flight", "Requests that the pod's server is answering, or that wait in this pod for room.", inFlight)
	reading("modelkeel_agent_waiting_requests", "Requests that wait in this pod for room under maxConcurrency.", func() float64 { return float64(p.capacity.waiting.Load()) })
	reading("modelkeel_agent_peers", "Pods that balance their requests together, with this one.", func() float64 { return float64(p.Peers()) })
	m.balanced = add.NewCounterVec(prometheus.CounterOpts{
		Name: "modelkeel_agent_balanced_requests_total",
		Help: "Requests for which this pod has chosen among its peers, by where they went and why.",
	}, []string{"destination", "reason"})
	for _, reason := range []string{reasonLoad, reasonPrompt, reasonHeader} {
		m.balanced.WithLabelValues("self", reason)
		m.balanced.WithLabelValues("peer", reason)
	}
	m.balanced.WithLabelValues("self", reasonFallback)
	reading("modelkeel_agent_server_hung", "1 if the server has left its requests unanswered for hangTimeout, else 0.", func() float64 { return gauge.OneIf(p.Hung()) })
	m.canaryFallbacks = counter("modelkeel_agent_canary_fallbacks_total", "Requests that were meant for the canary, and that this pod served because the canary could not.")
	return m
}

// observe records a request that has ended. firstByte is 0 if its client left before that.
func (m *metrics) observe(how outcome, took, firstByte time.Duration) {
	m.requests.WithLabelValues(how.label).Inc()
	m.duration.Observe(took.Seconds())
	if firstByte != 0 {
		m.firstByte.Observe(firstByte.Seconds())
	}
}
