package agentapi_test

import (
	"encoding/json"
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

func TestNoCountsCanMakeASumNegative(t *testing.T) {
	sum := agentapi.Counts{}.Plus(agentapi.Counts{Requests: 5, Errors: 9, Canceled: 9, Overdue: 1}).
		Plus(agentapi.Counts{Requests: -1, Errors: -1}).Plus(agentapi.Counts{Requests: math.MaxInt64})
	assert.Equal(t, agentapi.Counts{Requests: 5 + 1<<40, Errors: 5, Canceled: 5}, sum)
}

func TestTheTallyOfAReleasedAgentIsReadAsUnjudged(t *testing.T) {
	var tally agentapi.Tally
	assert.NoError(t, json.Unmarshal([]byte(`{"name": "2/1/10", "requests": 9, "errors": 2, "inFlight": 1, "latencies": [7]}`), &tally))
	assert.Equal(t, agentapi.Tally{Name: "2/1/10", Counts: agentapi.Counts{Requests: 9, Errors: 2, InFlight: 1, Latencies: [agentapi.LatencyBuckets]int64{7}}}, tally)
}

func TestRecentRequestsHaveMostlyFailedPastAHalfAndAMinimum(t *testing.T) {
	for recent, want := range map[agentapi.Recent]bool{
		{WithBody: agentapi.Failures{Requests: 39, Failed: 20}}:                                          true,
		{WithBody: agentapi.Failures{Requests: 40, Failed: 20}}:                                          false,
		{WithBody: agentapi.Failures{Requests: 19, Failed: 19}}:                                          false,
		{WithBody: agentapi.Failures{Requests: 20, Failed: 20}, Polls: agentapi.Failures{Requests: 100}}: true,
		{WithBody: agentapi.Failures{Requests: 1}, Polls: agentapi.Failures{Requests: 20, Failed: 20}}:   true,
		{WithBody: agentapi.Failures{Requests: 100}, Polls: agentapi.Failures{Requests: 20, Failed: 20}}: false,
	} {
		assert.Equal(t, want, recent.MostlyFailed(20), recent)
	}
}

func TestTheRequestsOfAHealthyPodStartNoReconcile(t *testing.T) {
	with := func(requests, failed int64) agentapi.Verdict {
		return agentapi.Verdict{Recent: agentapi.Recent{WithBody: agentapi.Failures{Requests: requests, Failed: failed}}}
	}
	assert.True(t, with(10, 0).Equal(with(100, 50)))
	assert.False(t, with(100, 50).Equal(with(100, 51)))
	assert.False(t, with(100, 51).Equal(with(100, 50)))
}
