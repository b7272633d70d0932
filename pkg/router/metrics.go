package router

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/modelkeel/modelkeel/pkg/router/internal/catalog"
)

// keepSeries is how long a name that has gone keeps its series, so that its last requests end and are scraped.
const keepSeries = time.Hour

// metrics have only the names of the catalog and of the keys as labels, and nothing that a caller has typed.
type metrics struct {
	registry                                *prometheus.Registry
	requests, tokens, withoutUsage, refused *prometheus.CounterVec
	ignored                                 *prometheus.GaugeVec
	inFlight, models                        prometheus.Gauge
}

func newMetrics() *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	factory := promauto.With(prometheus.WrapRegistererWithPrefix("modelkeel_router_", registry))
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	return &metrics{
		registry:     registry,
		requests:     counter("requests_total", "Requests for a known model, by how they ended.", "caller", "model", "status"),
		tokens:       counter("tokens_total", "The tokens that replies report as their usage.", "caller", "model", "type"),
		withoutUsage: counter("replies_without_usage_total", "Replies with a status of 2xx that report no usage.", "caller", "model"),
		refused:      counter("refused_total", "Requests that were refused before a server was chosen.", "code"),
		ignored:      factory.NewGaugeVec(prometheus.GaugeOpts{Name: "ignored_names", Help: "Names that a server claims and does not get."}, []string{"namespace", "server", "reason"}),
		inFlight:     factory.NewGauge(prometheus.GaugeOpts{Name: "requests_in_flight", Help: "Requests that are at a server, or on their way."}),
		models:       factory.NewGauge(prometheus.GaugeOpts{Name: "models", Help: "Names that lead to a server."}),
	}
}

func (m *metrics) count(e *exchange, outcome string) {
	m.requests.WithLabelValues(e.caller, e.model, outcome).Inc()
	if e.usage.Reported {
		m.tokens.WithLabelValues(e.caller, e.model, "input").Add(float64(e.usage.Input))
		m.tokens.WithLabelValues(e.caller, e.model, "output").Add(float64(e.usage.Output))
	} else if e.status/100 == 2 {
		m.withoutUsage.WithLabelValues(e.caller, e.model).Inc()
	}
}

func (m *metrics) setCatalog(earlier *catalog.Catalog, current *atomic.Pointer[catalog.Catalog]) {
	now := current.Load()
	m.models.Set(float64(len(now.Servers)))
	if !slices.Equal(earlier.Ignored, now.Ignored) {
		m.ignored.Reset()
		for _, claim := range now.Ignored {
			m.ignored.WithLabelValues(claim.Namespace, claim.Server, claim.Reason).Inc()
		}
	}
	for name := range earlier.Servers {
		if now.Servers[name] != nil {
			continue
		}
		time.AfterFunc(keepSeries, func() {
			if current.Load().Servers[name] == nil {
				for _, series := range []*prometheus.CounterVec{m.requests, m.tokens, m.withoutUsage} {
					series.DeletePartialMatch(prometheus.Labels{"model": name})
				}
			}
		})
	}
}
