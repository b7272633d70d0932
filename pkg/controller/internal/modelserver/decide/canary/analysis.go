package canary

import (
	"fmt"
	"math"
	"time"

	"k8s.io/utils/ptr"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

// significance is the most that chance alone fails one test in one step, however often the test is consulted.
//
// That holds because each test is a likelihood ratio whose numerator is a mixture over all rates (universal inference, by
// Wasserman, Ramdas and Balakrishnan). While the canary is no worse, the ratio stays below a martingale that begins
// at 1. By Ville's inequality, that ever reaches 1/significance with a probability of at most significance.
const significance = 0.005

// defaultErrorMargin is the schema's default of maxErrorPercent.
const defaultErrorMargin = 2

// Analyze says in what the canary is worse than the stable pods beyond chance, with the figures. It is empty if it is not.
func Analyze(spec v1alpha1.CanaryAnalysis, canary, stable agentapi.Tally) string {
	canary.Requests += canary.InFlight // An error often comes at once, and a success only after a long reply.
	if hasMoreErrors(canary, stable, errorMargin(spec)) {
		return fmt.Sprintf("the canary failed %s, and the stable pods %s; maxErrorPercent allows %g points more",
			describeErrors(canary), describeErrors(stable), ptr.Deref(spec.MaxErrorPercent, defaultErrorMargin))
	}
	if spec.MaxLatencyRatio == 0 {
		return ""
	}
	atLeast, _ := medianBounds(canary)
	if _, atMost := medianBounds(stable); atMost > 0 && float64(atLeast) >= spec.MaxLatencyRatio*float64(atMost) {
		return fmt.Sprintf("the canary's median time to the first byte is over %v, and that of the stable pods at most %v; maxLatencyRatio allows %g times as long",
			atLeast.Round(100*time.Microsecond), atMost.Round(100*time.Microsecond), spec.MaxLatencyRatio)
	}
	return ""
}

func errorMargin(spec v1alpha1.CanaryAnalysis) float64 {
	return ptr.Deref(spec.MaxErrorPercent, defaultErrorMargin) / 100
}

func describeErrors(t agentapi.Tally) string {
	return fmt.Sprintf("%d of %d requests (%.1f%%)", t.Errors, t.Requests, 100*errorsOf(t).rate())
}

// sample is a number of trials, and how many of them were hits.
type sample struct{ hits, trials float64 }

func errorsOf(t agentapi.Tally) sample { return sample{float64(t.Errors), float64(t.Requests)} }

func (s sample) rate() float64 { return s.hits / max(s.trials, 1) }

// logLikelihood is that of the sample at a rate between 0 and 1, both excluded.
func (s sample) logLikelihood(rate float64) float64 {
	return s.hits*math.Log(rate) + (s.trials-s.hits)*math.Log1p(-rate)
}

// logMixture is the log of the sample's likelihood, averaged over all rates with Jeffreys' prior.
func (s sample) logMixture() float64 {
	logGamma := func(x float64) float64 {
		value, _ := math.Lgamma(x)
		return value
	}
	return logGamma(s.hits+0.5) + logGamma(s.trials-s.hits+0.5) - logGamma(s.trials+1) - math.Log(math.Pi)
}

// hasMoreErrors tests against the hypothesis that the canary's error rate is at most margin above that of the stable pods.
func hasMoreErrors(canaryTally, stableTally agentapi.Tally, margin float64) bool {
	canary, stable := errorsOf(canaryTally), errorsOf(stableTally)
	if canary.rate() <= stable.rate()+margin {
		return false
	}
	// The rates that fit best under the hypothesis are then exactly margin apart. The likelihood has one peak along that line.
	fit := func(rate float64) float64 { return stable.logLikelihood(rate) + canary.logLikelihood(rate+margin) }
	low, high := 0.0, 1-margin
	for range 60 {
		if third := (high - low) / 3; fit(low+third) < fit(high-third) {
			low += third
		} else {
			high -= third
		}
	}
	return canary.logMixture()+stable.logMixture()-fit((low+high)/2) > -math.Log(significance)
}

// medianBounds returns what the median time to the first byte is above, and what it is at most, beyond chance. A bound that is not known is 0.
// Each bucket's end is tested against the hypothesis that half of all requests are that fast.
func medianBounds(t agentapi.Tally) (above, atMost time.Duration) {
	var faster sample
	for _, count := range t.Latencies {
		faster.trials += float64(count)
	}
	for bucket, count := range t.Latencies[:agentapi.LatencyBuckets-1] { // The last has no end.
		faster.hits += float64(count)
		switch {
		case faster.logMixture()-faster.logLikelihood(0.5) <= -math.Log(significance):
		case faster.rate() < 0.5:
			above = agentapi.LatencyBound(bucket)
		default:
			return above, agentapi.LatencyBound(bucket)
		}
	}
	return above, 0
}
