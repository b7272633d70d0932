package monitor

import (
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
)

func TestAFullCheckIsRecordedThoughTheGuardHasYetToSeeTheMounts(t *testing.T) {
	m := newMetrics(prometheus.NewRegistry())
	m.observer("/llm")(checkResult{full: true})
	assert.True(t, m.lastFull.DeleteLabelValues("/llm"), "the series exists")
	assert.False(t, m.verified.DeleteLabelValues("/llm"), "the model has no verdict yet")
}
