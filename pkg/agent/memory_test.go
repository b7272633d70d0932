package agent

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/pkg/agent/internal/gate"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

func TestGoAndAFullGateTogetherStayBelowTheContainersLimit(t *testing.T) {
	t.Setenv(agentapi.EnvMemoryLimit, "134217728")
	l, err := readLimits()
	require.NoError(t, err)
	assert.InDelta(t, 102<<20, l.goMemory(0, 0), 1<<20)
	full, _ := l.maxConnections(agentapi.Config{})
	assert.Greater(t, l.goMemory(full, 0), int64(32<<20))
	assert.Less(t, l.goMemory(full, 0)+int64(full)*gate.BytesPerConnection, int64(128<<20))

	t.Setenv(agentapi.EnvMemoryLimit, "128Mi")
	_, err = readLimits()
	assert.ErrorContains(t, err, agentapi.EnvMemoryLimit)
}

func TestTheGateAndTheProxyShareHalfOfTheMemory(t *testing.T) {
	l := limits{memoryBytes: 512 << 20, fileDescriptors: 1 << 20}
	_, alone := l.maxConnections(agentapi.Config{Proxy: &agentapi.Proxy{}})
	assert.Equal(t, 1024, alone)
	atGate, atProxy := l.maxConnections(agentapi.Config{Proxy: &agentapi.Proxy{}, Gates: make([]agentapi.Gate, 1)})
	assert.Equal(t, 512, atProxy)
	assert.InDelta(t, 256<<20, atGate*gate.BytesPerConnection+atProxy*agentapi.BytesPerProxyConnection, 1<<20)
}

func TestTheGatesLimitFollowsMemoryAndFileDescriptors(t *testing.T) {
	for l, want := range map[limits]int{{128 << 20, 1 << 20}: 455, {256 << 20, 1 << 20}: 910, {256 << 20, 1024}: 256, {2 << 40, math.MaxUint64}: 10_000} {
		atGate, _ := l.maxConnections(agentapi.Config{})
		assert.Equal(t, want, atGate, l)
	}
}
