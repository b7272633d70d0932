package agentapi_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

func TestTheLoadIsAveragedOnlyBetweenReadingsOfOneRun(t *testing.T) {
	now := agentapi.Load{PodUID: "a", InFlight: 7, BusyMicroseconds: 500, UptimeMicroseconds: 300}
	for earlier, want := range map[agentapi.Load]float64{
		{PodUID: "a", BusyMicroseconds: 200, UptimeMicroseconds: 100}: 1.5,
		{}: 7,
		{PodUID: "a", BusyMicroseconds: 900, UptimeMicroseconds: 100}: 7, // The agent has restarted.
		{PodUID: "a", BusyMicroseconds: 200, UptimeMicroseconds: 300}: 7,
	} {
		assert.InDelta(t, want, now.AverageSince(earlier), 0, earlier)
	}
}

func TestNoTallyCanMakeASumNegative(t *testing.T) {
	sum := agentapi.Tally{}.Plus(agentapi.Tally{Requests: 5, Errors: 9}).Plus(agentapi.Tally{Requests: -1, Errors: -1}).Plus(agentapi.Tally{Requests: math.MaxInt64})
	assert.Equal(t, agentapi.Tally{Requests: 5 + 1<<40, Errors: 5}, sum)
}
