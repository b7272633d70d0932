package agent

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/modelkeel/modelkeel/pkg/agent/internal/gate"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/gauge"
)

// metricsHandler adds the metrics of the agent as a whole and of its gate, and serves all that the registry has.
func metricsHandler(registry *prometheus.Registry, verdict func() agentapi.Verdict, gate *gate.Gate) http.Handler {
	registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	add := promauto.With(registry)
	add.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "modelkeel_agent_ready",
		Help: "1 if the agent lets its pod serve, else 0.",
	}, func() float64 { return gauge.OneIf(verdict().Ready) })
	add.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "modelkeel_agent_gate_connections",
		Help: "Connections that are open through the gate.",
	}, func() float64 { return float64(gate.Connections()) })
	add.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "modelkeel_agent_gate_connection_limit",
		Help: "How many connections may be open through the gate. It follows from the agent's memory limit.",
	}, func() float64 { return float64(gate.Limit()) })
	add.NewCounterFunc(prometheus.CounterOpts{
		Name: "modelkeel_agent_gate_refused_connections_total",
		Help: "Connections that the gate has reset because it was at its limit.",
	}, func() float64 { return float64(gate.Refused()) })
	// The page is tiny, and a compressor would be the agent's largest allocation.
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{DisableCompression: true})
}
