package kube

import (
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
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
