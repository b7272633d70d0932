package autoscaler

import (
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/gauge"
)

var (
	// autoscalerMetrics lists the metrics below, for forgetMetrics.
	autoscalerMetrics []*prometheus.MetricVec

	readyGauge    = autoscalerGauge("ready", "1 if the condition Ready is true.")
	degradedGauge = autoscalerGauge("degraded", "1 while a policy or the load fails, even if another policy answers.")
	currentGauge  = autoscalerGauge("current_replicas", "How many pods the target has.")
	desiredGauge  = autoscalerGauge("desired_replicas", "The count that was last decided.")
	loadGauge     = autoscalerGauge("load", "The load of all pods. Absent unless the last round read all of it.")
	failureCount  = autoscalerCounter("policy_failures_total", "Rounds in which the policy had a failure.", "policy")
)

func autoscalerGauge(name, help string) *prometheus.GaugeVec {
	metric := prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: "modelkeel_autoscaler_" + name, Help: help}, []string{"namespace", "autoscaler"})
	metrics.Registry.MustRegister(metric)
	autoscalerMetrics = append(autoscalerMetrics, metric.MetricVec)
	return metric
}

func autoscalerCounter(name, help, label string) *prometheus.CounterVec {
	counter := prometheus.NewCounterVec(prometheus.CounterOpts{Name: "modelkeel_autoscaler_" + name, Help: help}, []string{"namespace", "autoscaler", label})
	metrics.Registry.MustRegister(counter)
	autoscalerMetrics = append(autoscalerMetrics, counter.MetricVec)
	return counter
}

// recordMetrics records one round.
func recordMetrics(a *v1alpha1.Autoscaler, status v1alpha1.AutoscalerStatus, result scaleResult) {
	for metric, value := range map[*prometheus.GaugeVec]float64{
		readyGauge:    gauge.OneIf(meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionReady)),
		degradedGauge: gauge.OneIf(meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionDegraded)),
		currentGauge:  float64(status.CurrentReplicas),
		desiredGauge:  float64(status.DesiredReplicas),
	} {
		metric.WithLabelValues(a.Namespace, a.Name).Set(value)
	}
	if load := result.load; load != nil && load.Failure == "" {
		loadGauge.WithLabelValues(a.Namespace, a.Name).Set(load.Sum)
	} else {
		loadGauge.DeleteLabelValues(a.Namespace, a.Name)
	}
	// A series begins at 0, or increase() would miss its first failure.
	for _, entry := range result.outcome.Entries {
		failureCount.WithLabelValues(a.Namespace, a.Name, entry.ID).Add(gauge.OneIf(entry.Failure != ""))
	}
}

func forgetMetrics(name types.NamespacedName) {
	for _, metric := range autoscalerMetrics {
		metric.DeletePartialMatch(prometheus.Labels{"namespace": name.Namespace, "autoscaler": name.Name})
	}
}
