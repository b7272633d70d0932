package kube

import (
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

var writeCount = regexp.MustCompile(`(?m)^apiserver_request_total\{.*dry_run="".*,resource="(\w+)".*subresource="(\w*)",verb="(?:POST|PUT|PATCH|APPLY|DELETE)".*\} (\S+)$`)

// WriteCounts reads from an API server's metrics how many writes it has served, by "resource/subresource".
func WriteCounts(tb testing.TB, metrics string) map[string]float64 {
	tb.Helper()
	counts := map[string]float64{}
	for _, match := range writeCount.FindAllStringSubmatch(metrics, -1) {
		value, err := strconv.ParseFloat(match[3], 64)
		require.NoError(tb, err)
		counts[match[1]+"/"+match[2]] += value
	}
	return counts
}

// EventCount returns how often the Events of a namespace have occurred. It leaves out the kubelet's, which go on for as long as a pod cannot start.
func EventCount(tb testing.TB, c client.Reader, namespace string) (count float64) {
	tb.Helper()
	var events corev1.EventList
	require.NoError(tb, c.List(tb.Context(), &events, client.InNamespace(namespace)))
	for _, event := range events.Items {
		if event.Source.Component != "kubelet" {
			count += float64(max(1, event.Count, ptr.Deref(event.Series, corev1.EventSeries{}).Count))
		}
	}
	return count
}
