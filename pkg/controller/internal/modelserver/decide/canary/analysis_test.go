package canary

import (
	"fmt"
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

func (s side) answer(random *rand.Rand, tally *agentapi.Counts) {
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
		for canary, stable := (agentapi.Counts{}), (agentapi.Counts{}); canary.Requests < int64(requests); {
			if random.IntN(100) >= weight {
				stableSide.answer(random, &stable)
			} else if canarySide.answer(random, &canary); canary.Requests%int64(period) == 0 && whyWorse(spec, canary, stable) != "" {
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
	failing, good := agentapi.Counts{Requests: 40, Errors: 30}, agentapi.Counts{Requests: 400, Errors: 4}
	assert.Equal(t, "the canary failed 30 of 40 requests (75.0%), and the stable pods 4 of 400 requests (1.0%); maxErrorPercent allows 2 points more",
		whyWorse(v1alpha1.CanaryAnalysis{}, failing, good))
	assert.Empty(t, whyWorse(v1alpha1.CanaryAnalysis{MaxLatencyRatio: 1}, failing, agentapi.Counts{}))
	assert.Empty(t, whyWorse(v1alpha1.CanaryAnalysis{MaxErrorPercent: new(100.0)}, failing, good))
	assert.Empty(t, whyWorse(v1alpha1.CanaryAnalysis{}, agentapi.Counts{Requests: 10, Errors: 10, InFlight: 990}, good), "its successes take longer")
}

// step is one simulated step of five minutes with the default analysis, which the controller consults every two seconds.
type step struct {
	weight            int
	requestsPerSecond float64
	canary, stable    float64
}

// play returns how the step has ended, and after how many of the canary's requests. It is neither passed nor failed if 10,000 do not decide it.
func (s step) play(seed uint64) (passed, failed bool, requests int64) {
	const duration, period = 300.0, 2.0
	spec, random := v1alpha1.CanaryAnalysis{MinRequests: 20}, rand.New(rand.NewPCG(seed, 2))
	var sides [2]agentapi.Counts
	for now, next := 0.0, 0.0; sides[0].Requests < 10_000; {
		now = max(now+period, math.Ceil(next/period)*period)
		for ; next <= now; next += random.ExpFloat64() / s.requestsPerSecond {
			side, rate := &sides[1], s.stable
			if random.IntN(100) < s.weight {
				side, rate = &sides[0], s.canary
			}
			if side.Requests++; random.Float64() < rate {
				side.Errors++
			}
		}
		if whyWorse(spec, sides[0], sides[1]) != "" {
			return false, true, sides[0].Requests
		}
		if now >= duration && whyNotProven(spec, sides[0], sides[1]) == "" {
			return true, false, sides[0].Requests
		}
	}
	return false, false, sides[0].Requests
}

func TestTheDefaultAnalysisPromotesNoBrokenCanaryAndFailsNoEqualOne(t *testing.T) {
	const runs = 1000
	for _, weight := range []int{10, 50} {
		for _, rate := range []float64{0.2, 20} {
			for _, baseline := range []float64{0, 0.1, 0.3} {
				t.Run(fmt.Sprintf("weight %d, %g a second, baseline %g", weight, rate, baseline), func(t *testing.T) {
					t.Parallel()
					// A step cannot pass before its end, and a busy canary has had over 1,000 requests by then.
					soon := max(1000, int64(1.1*300*rate*float64(weight)/100))
					var promoted, failed, passedSoon int
					for seed := range uint64(runs) {
						if passed, _, _ := (step{weight, rate, baseline + 0.25, baseline}).play(seed); passed {
							promoted++
						}
						switch passed, wrongly, requests := (step{weight, rate, baseline, baseline}).play(seed); {
						case wrongly:
							failed++
						case passed && requests <= soon:
							passedSoon++
						}
					}
					t.Logf("%s, of %d: broken and promoted %d; equal and failed %d, and passed soon %d", t.Name(), runs, promoted, failed, passedSoon)
					assert.Less(t, promoted, runs*5/100)
					assert.Less(t, failed, runs/100)
					if baseline <= 0.1 {
						assert.GreaterOrEqual(t, passedSoon, runs*95/100)
					}
				})
			}
		}
	}
}

func TestAStepPassesOnlyOnEvidence(t *testing.T) {
	type counts = agentapi.Counts
	for _, c := range []struct {
		canary, stable counts
		want           string
	}{
		{counts{Requests: 20}, counts{}, "^$"},
		{counts{Requests: 19, InFlight: 50}, counts{Requests: 500}, "has answered 20 requests, and it has answered 19"},
		{counts{Requests: 50, Errors: 50}, counts{Requests: 500, Errors: 500}, "a request without an error"},
		{counts{Requests: 20, Errors: 5}, counts{Requests: 175}, "tell the two sides apart: the canary failed 5 of 20"},
		{counts{Requests: 20, Errors: 4}, counts{Requests: 20, Errors: 4}, "tell the two sides apart"},
		{counts{Requests: 100, Errors: 20, Canceled: 20}, counts{Requests: 100, Errors: 20, Canceled: 20}, "^$"},
		{counts{Requests: 100, Errors: 20, Canceled: 20}, counts{Requests: 100, Errors: 10}, "In 20 of the canary's errors, the client left"},
		{counts{Requests: 100, InFlight: 100, Overdue: 90}, counts{Requests: 200, InFlight: 3}, "leaves 90 requests unfinished"},
		{counts{Requests: 100, InFlight: 100}, counts{Requests: 200}, "^$"},
		{counts{Requests: 100, InFlight: 20, Overdue: 20}, counts{Requests: 100, InFlight: 20, Overdue: 20}, "^$"},
	} {
		assert.Regexp(t, c.want, whyNotProven(v1alpha1.CanaryAnalysis{MinRequests: 20}, c.canary, c.stable))
	}
}

func TestLatencyIsNotSkippedWhenItsPodsHaveGone(t *testing.T) {
	spec, carried := v1alpha1.CanaryAnalysis{MinRequests: 20, MaxLatencyRatio: 2}, agentapi.Counts{Requests: 21}
	carried.Latencies[0] = 7
	assert.Contains(t, whyNotProven(spec, carried, carried), "timed 20 replies")
	carried.Latencies[0] = 20
	assert.Empty(t, whyNotProven(spec, carried, carried))
}
