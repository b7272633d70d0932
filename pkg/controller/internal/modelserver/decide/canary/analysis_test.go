package canary

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

// side draws the answers of one side of a simulated canary. Its latencies are log-normal.
type side struct {
	errorRate float64
	median    time.Duration
}

func (s side) answer(random *rand.Rand, tally *agentapi.Tally) {
	if tally.Requests++; random.Float64() < s.errorRate {
		tally.Errors++
	} else {
		tally.Latencies[agentapi.LatencyBucket(time.Duration(float64(s.median)*math.Exp(0.5*random.NormFloat64())))]++
	}
}

// countFailures plays 1,000 canaries, each until it has answered so many requests, and consults the analysis at every period of them.
func countFailures(spec v1alpha1.CanaryAnalysis, canarySide, stableSide side, weight, requests, period int) (failures int) {
	for seed := range uint64(1000) {
		random := rand.New(rand.NewPCG(seed, 1))
		for canary, stable := (agentapi.Tally{}), (agentapi.Tally{}); canary.Requests < int64(requests); {
			if random.IntN(100) >= weight {
				stableSide.answer(random, &stable)
			} else if canarySide.answer(random, &canary); canary.Requests%int64(period) == 0 && Analyze(spec, canary, stable) != "" {
				failures++
				break
			}
		}
	}
	return failures
}

func TestAnEqualCanaryFailsUnderOnePercentOfTheTimeHoweverOftenItIsJudged(t *testing.T) {
	t.Parallel()
	both := side{errorRate: 0.1, median: time.Second}
	for name, c := range map[string]struct {
		spec           v1alpha1.CanaryAnalysis
		weight, period int
	}{
		"a weight of 10":    {v1alpha1.CanaryAnalysis{}, 10, 1},
		"a weight of 50":    {v1alpha1.CanaryAnalysis{}, 50, 1},
		"no margins at all": {v1alpha1.CanaryAnalysis{MaxErrorPercent: new(0.0), MaxLatencyRatio: 1}, 50, 20},
	} {
		failures := countFailures(c.spec, both, both, c.weight, 500, c.period)
		t.Logf("%s: %d of 1000 failed", name, failures)
		assert.Less(t, failures, 10, name)
	}
}

func TestAWorseCanaryIsCaughtWithinItsFirstHundredRequests(t *testing.T) {
	t.Parallel()
	good := side{median: time.Second}
	for _, weight := range []int{10, 50} {
		failing := countFailures(v1alpha1.CanaryAnalysis{}, side{errorRate: 0.3, median: time.Second}, good, weight, 100, 5)
		t.Logf("at a weight of %d: %d of 1000", weight, failing)
		assert.GreaterOrEqual(t, failing, 990)
	}
}

func TestACanaryThatIsTwiceAsSlowAsAllowedIsCaughtWithinTwoHundredRequests(t *testing.T) {
	t.Parallel()
	spec, good := v1alpha1.CanaryAnalysis{MaxLatencyRatio: 2}, side{median: time.Second}
	assert.GreaterOrEqual(t, countFailures(spec, side{median: 4 * time.Second}, good, 50, 200, 20), 990)
	assert.Less(t, countFailures(spec, side{median: 2 * time.Second}, good, 50, 200, 20), 10, "it is just as slow as allowed")
}

func TestTheAnalysisGivesItsFiguresAndNeedsEvidenceFromBothSides(t *testing.T) {
	failing, good := agentapi.Tally{Requests: 40, Errors: 30}, agentapi.Tally{Requests: 400, Errors: 4}
	assert.Equal(t, "the canary failed 30 of 40 requests (75.0%), and the stable pods 4 of 400 requests (1.0%); maxErrorPercent allows 2 points more",
		Analyze(v1alpha1.CanaryAnalysis{}, failing, good))
	assert.Empty(t, Analyze(v1alpha1.CanaryAnalysis{MaxLatencyRatio: 1}, failing, agentapi.Tally{}))
	assert.Empty(t, Analyze(v1alpha1.CanaryAnalysis{MaxErrorPercent: new(100.0)}, failing, good))
	assert.Empty(t, Analyze(v1alpha1.CanaryAnalysis{}, agentapi.Tally{Requests: 10, Errors: 10, InFlight: 990}, good), "its successes take longer")
}
