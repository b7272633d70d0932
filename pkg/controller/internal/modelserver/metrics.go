package modelserver

import (
	"context"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/gauge"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
)

var (
	serverCondition = serverMetric("condition", "1 if the condition is true, 0 if it is false. Absent while it is unknown.", "condition", "reason")
	serverBlockers  = serverMetric("blockers", "How many of the server's blockers have the reason.", "reason")
	serverDesired   = serverMetric("desired_replicas", "The replicas that the spec asks for. A suspended server asks for none.")
	serverReady     = serverMetric("ready_replicas", "The pods that are ready.")
	serverModel     = serverMetric("model_info", "1 for each model that at least one pod serves.", "model", "digest", "signer", "revision")
	serverRevision  = serverMetric("latest_revision", "The number of the newest revision.")
	serverCanary    = serverMetric("canary_weight", "The percentage of requests that the canary gets. Absent unless one runs.", "revision")
	serverFallback  = serverMetric("fallback_replicas", "The pods that a fallback is to run in place of another placement's.", "placement", "fallback_for")

	// The agent's own count of tampering disappears with its pod, perhaps before the next scrape.
	lastReplacement = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "modelkeel_server_last_replacement_timestamp_seconds",
		Help: "When a pod was last replaced because its model's files had changed.",
	}, []string{"namespace", "server"})
)

func serverMetric(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("modelkeel_server_"+name, help, append([]string{"namespace", "server"}, labels...), nil)
}

// serverMetrics reads the statuses at each scrape, so no series outlives its server or its cause.
type serverMetrics struct{ cache client.Reader }

// Start serves the metrics until ctx ends. It is called only in the leader, so that a sum counts each server once.
func (m serverMetrics) Start(ctx context.Context) error {
	if err := metrics.Registry.Register(m); err != nil {
		return err
	}
	<-ctx.Done()
	metrics.Registry.Unregister(m)
	return nil
}

func (serverMetrics) Describe(out chan<- *prometheus.Desc) {
	for _, metric := range []*prometheus.Desc{serverCondition, serverBlockers, serverDesired, serverReady, serverModel, serverRevision, serverCanary, serverFallback} {
		out <- metric
	}
}

func (m serverMetrics) Collect(out chan<- prometheus.Metric) {
	var servers v1alpha1.ModelServerList
	if err := m.cache.List(context.Background(), &servers, client.UnsafeDisableDeepCopy); err != nil {
		out <- prometheus.NewInvalidMetric(serverCondition, err)
	}
	for i := range servers.Items {
		server := &servers.Items[i]
		emit := func(metric *prometheus.Desc, value float64, labels ...string) {
			out <- prometheus.MustNewConstMetric(metric, prometheus.GaugeValue, value, append([]string{server.Namespace, server.Name}, labels...)...)
		}
		emit(serverDesired, float64(manifest.Replicas(server)))
		emit(serverReady, float64(server.Status.ReadyReplicas))
		emit(serverRevision, float64(server.Status.LatestRevision))
		if canary := server.Status.Canary; canary != nil {
			emit(serverCanary, float64(canary.Weight), strconv.FormatInt(canary.Revision, 10))
		}
		for _, p := range server.Status.Placements {
			if p.FallbackFor != "" {
				emit(serverFallback, float64(p.Replicas), p.Name, p.FallbackFor)
			}
		}
		for _, c := range server.Status.Conditions {
			if c.Status != metav1.ConditionUnknown {
				emit(serverCondition, gauge.OneIf(c.Status == metav1.ConditionTrue), c.Type, c.Reason)
			}
		}
		for _, model := range server.Status.Models {
			if model.ReadyPods > 0 {
				emit(serverModel, 1, model.Path, model.Digest, model.Signer, strconv.FormatInt(model.Revision, 10))
			}
		}
		blockers := map[string]float64{}
		for _, blocker := range server.Status.Blockers {
			blockers[blocker.Reason]++
		}
		for reason, count := range blockers {
			emit(serverBlockers, count, reason)
		}
	}
}
