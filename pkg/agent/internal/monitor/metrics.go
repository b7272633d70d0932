package monitor

import (
	"cmp"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/gauge"
)

type metrics struct {
	verified, lastFull, expiry   *prometheus.GaugeVec
	verdicts, bytesRead, hashing *prometheus.CounterVec
}

func newMetrics(registry prometheus.Registerer) *metrics {
	add, perModel := promauto.With(registry), []string{"model"}
	return &metrics{
		verified: add.NewGaugeVec(prometheus.GaugeOpts{
			Name: "modelkeel_agent_model_verified",
			Help: "1 if the model's last check passed, 0 if it failed.",
		}, perModel),
		lastFull: add.NewGaugeVec(prometheus.GaugeOpts{
			Name: "modelkeel_agent_last_verified_timestamp_seconds",
			Help: "When a check of every byte of the model last passed.",
		}, perModel),
		expiry: add.NewGaugeVec(prometheus.GaugeOpts{
			Name: "modelkeel_agent_certificate_expiry_timestamp_seconds",
			Help: "When the first certificate in the chain of the model's last good signature runs out.",
		}, perModel),
		verdicts: add.NewCounterVec(prometheus.CounterOpts{
			Name: "modelkeel_agent_verdicts_total",
			Help: "How often the model's verdict has changed to this one.",
		}, append(perModel, "verdict")),
		hashing: add.NewCounterVec(prometheus.CounterOpts{
			Name: "modelkeel_agent_hashing_seconds_total",
			Help: "Time spent reading and hashing the model, summed over the cores.",
		}, perModel),
		bytesRead: add.NewCounterVec(prometheus.CounterOpts{
			Name: "modelkeel_agent_hashed_bytes_total",
			Help: "Bytes of the model that have been hashed.",
		}, perModel),
	}
}

// observer returns what records one model's check results.
func (m *metrics) observer(model string) func(checkResult) {
	const verified agentapi.Fault = "verified"
	// Each series begins at 0, or increase() would miss its first step.
	for _, each := range []agentapi.Fault{verified, agentapi.FaultSignature, agentapi.FaultTampered, agentapi.FaultNotFound, agentapi.FaultUnreadable} {
		m.verdicts.WithLabelValues(model, string(each))
	}
	var last agentapi.Fault
	return func(f checkResult) {
		if f.full {
			m.lastFull.WithLabelValues(model).SetToCurrentTime()
		}
		if isUnfinished(f.ModelVerdict) {
			return
		}
		if now := cmp.Or(f.Fault, verified); now != last {
			m.verdicts.WithLabelValues(model, string(now)).Inc()
			last = now
		}
		m.verified.WithLabelValues(model).Set(gauge.OneIf(f.Fault == ""))
		if end := f.Certificate.NotAfter; end != 0 {
			m.expiry.WithLabelValues(model).Set(float64(end))
		} else if f.Fault == "" {
			m.expiry.DeleteLabelValues(model)
		}
	}
}

func (m *metrics) hashed(model string) func(bytes int64, took time.Duration) {
	read, seconds := m.bytesRead.WithLabelValues(model), m.hashing.WithLabelValues(model)
	return func(bytes int64, took time.Duration) {
		read.Add(float64(bytes))
		seconds.Add(took.Seconds())
	}
}
