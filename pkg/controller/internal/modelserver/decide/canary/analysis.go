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

// A canary with errors passes only once its counts are evidenceFactor times likelier than they
// would be if its error rate were harmfulGap beyond the margin. Otherwise a few lucky requests would do.
const (
	harmfulGap     = 0.2
	evidenceFactor = 10
)

// defaultErrorMargin is the schema's default of maxErrorPercent.
const defaultErrorMargin = 2

// whyWorse says in what the canary is worse than the stable pods beyond chance, with the figures. It is empty if it is not.
func whyWorse(spec v1alpha1.CanaryAnalysis, canary, stable agentapi.Counts) string {
	atBest := errorsOf(canary)
	atBest.trials += float64(canary.InFlight) // An error often comes at once, and a success only after a long reply.
	if hasMoreErrors(atBest, errorsOf(stable), errorMargin(spec)) {
		return compareErrors(spec, canary, stable)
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

// whyNotProven says what evidence a step still lacks to pass. It is empty if it lacks none.
func whyNotProven(spec v1alpha1.CanaryAnalysis, canary, stable agentapi.Counts) string {
	enough, margin := minRequests(spec), errorMargin(spec)
	switch {
	case canary.Requests < enough:
		return fmt.Sprintf("it cannot pass until the canary has answered %d requests, and it has answered %d", enough, canary.Requests)
	case canary.Errors == canary.Requests:
		return "it cannot pass until the canary has answered a request without an error"
	case lacksComparison(spec, canary, stable) && stable.Requests < enough:
		return fmt.Sprintf("it cannot pass until the stable pods have answered %d requests to compare with, and they have answered %d", enough, stable.Requests)
	case spec.MaxLatencyRatio > 0 && min(timed(canary), timed(stable)) < enough:
		return fmt.Sprintf("it cannot pass until the running pods of each side have timed %d replies, for maxLatencyRatio", enough)
	case !isAsGood(errorsOf(canary), errorsOf(stable), margin):
		return "it cannot pass or fail until more requests tell the two sides apart: " + compareErrors(spec, canary, stable)
	case !isAsGood(withOverdue(canary), withOverdue(stable), margin):
		return fmt.Sprintf("it cannot pass while the canary leaves %d requests unfinished for over twice as long as most replies take", canary.Overdue)
	}
	return ""
}

// lacksComparison reports whether the canary could not pass without more requests to the stable pods.
// Few errors need no comparison: they are within the margin even if the stable pods make none.
func lacksComparison(spec v1alpha1.CanaryAnalysis, canary, stable agentapi.Counts) bool {
	compares := spec.MaxLatencyRatio > 0 || errorsOf(canary).rate() > errorMargin(spec)
	return compares && (stable.Requests-stable.Errors < minRequests(spec) && spec.MaxLatencyRatio > 0 || stable.Requests < minRequests(spec) ||
		!isAsGood(errorsOf(canary), errorsOf(stable), errorMargin(spec)))
}

// timed returns how many latencies are known. Those of a pod go with that pod.
func timed(c agentapi.Counts) (replies int64) {
	for _, count := range c.Latencies {
		replies += count
	}
	return replies
}

func minRequests(spec v1alpha1.CanaryAnalysis) int64 { return int64(max(spec.MinRequests, 1)) }

func errorMargin(spec v1alpha1.CanaryAnalysis) float64 {
	return ptr.Deref(spec.MaxErrorPercent, defaultErrorMargin) / 100
}

func compareErrors(spec v1alpha1.CanaryAnalysis, canary, stable agentapi.Counts) string {
	describe := func(c agentapi.Counts) string {
		return fmt.Sprintf("%d of %d requests (%.1f%%)", c.Errors, c.Requests, 100*errorsOf(c).rate())
	}
	text := fmt.Sprintf("the canary failed %s, and the stable pods %s; maxErrorPercent allows %g points more",
		describe(canary), describe(stable), ptr.Deref(spec.MaxErrorPercent, defaultErrorMargin))
	if canary.Canceled > 0 {
		text += fmt.Sprintf(". In %d of the canary's errors, the client left before its reply was finished", canary.Canceled)
	}
	return text
}

// sample is a number of trials, and how many of them were hits.
type sample struct{ hits, trials float64 }

func errorsOf(c agentapi.Counts) sample { return sample{float64(c.Errors), float64(c.Requests)} }

// withOverdue takes the overdue requests for errors. If its clients never give up, those are all that shows of a hang.
func withOverdue(c agentapi.Counts) sample {
	return sample{float64(c.Errors + c.Overdue), float64(c.Requests + c.Overdue)}
}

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
func hasMoreErrors(canary, stable sample, margin float64) bool {
	return canary.rate() > stable.rate()+margin && canary.logMixture()+stable.logMixture()-bestFit(canary, stable, margin) > -math.Log(significance)
}

// isAsGood reports whether the canary's error rate is within the margin, and not only by luck.
func isAsGood(canary, stable sample, margin float64) bool {
	gap, harmful := canary.rate()-stable.rate(), margin+harmfulGap
	return canary.rate() <= margin ||
		gap <= margin && (harmful >= 1 || bestFit(canary, stable, max(gap, 0))-bestFit(canary, stable, harmful) >= math.Log(evidenceFactor))
}

// bestFit is the highest log-likelihood of both samples, among the rates at which the canary's is gap above the other. It has one peak along that line.
func bestFit(canary, stable sample, gap float64) float64 {
	slope := func(s sample, rate float64) float64 { return s.hits/rate - (s.trials-s.hits)/(1-rate) }
	low, high := 0.0, 1-gap
	for range 24 {
		if rate := (low + high) / 2; slope(stable, rate)+slope(canary, rate+gap) > 0 {
			low = rate
		} else {
			high = rate
		}
	}
	rate := (low + high) / 2
	return stable.logLikelihood(rate) + canary.logLikelihood(rate+gap)
}

// medianBounds returns what the median time to the first byte is above, and what it is at most, beyond chance. A bound that is not known is 0.
// Each bucket's end is tested against the hypothesis that half of all requests are that fast.
func medianBounds(t agentapi.Counts) (above, atMost time.Duration) {
	faster := sample{trials: float64(timed(t))}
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
