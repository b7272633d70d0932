package agent

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/gate"
)

func TestGoAndAFullGateTogetherStayBelowTheContainersLimit(t *testing.T) {
	t.Setenv(agentapi.EnvMemoryLimit, "134217728")
	l, err := readLimits()
	require.NoError(t, err)
	assert.InDelta(t, 102<<20, l.goMemory(0), 1<<20)
	full := l.maxConnections()
	assert.Greater(t, l.goMemory(full), int64(32<<20))
	assert.Less(t, l.goMemory(full)+int64(full)*gate.BytesPerConnection, int64(128<<20))

	t.Setenv(agentapi.EnvMemoryLimit, "128Mi")
	_, err = readLimits()
	assert.ErrorContains(t, err, agentapi.EnvMemoryLimit)
}
