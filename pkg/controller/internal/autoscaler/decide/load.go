package decide

import (
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// Load is one reading of the target's ready pods.
type Load struct {
	// Sum adds up the pods that could be read. It is neither negative nor NaN.
	Sum float64
	// PodsRead is how many pods could be read.
	PodsRead int
	// Failure is empty if Sum is the whole load. Otherwise it says why not.
	Failure string
	// CapacityPerReplica is copied from the spec.
	CapacityPerReplica int32
}

// BusyReplicas is how many replicas the load fills.
func (l Load) BusyReplicas() int32 { return roundUp(l.Sum / float64(l.CapacityPerReplica)) }

// EstimateLoad returns the load to send to a webhook, whose protocol cannot express an unknown load, and the next baseline.
// The baseline is the load that the current count was decided on. If the load could not be read in
// full, the estimate is at least the baseline. Without a baseline, every replica is taken to be busy.
func EstimateLoad(load Load, baseline *float64, current int32) (Load, *float64) {
	if load.Failure == "" {
		return load, new(load.Sum)
	}
	if baseline == nil {
		// This is computed only once. If it followed the count, a webhook that adds a buffer would climb to maxReplicas.
		baseline = new(float64(current) * float64(load.CapacityPerReplica))
	}
	load.Sum = max(load.Sum, *baseline)
	return load, baseline
}

// NextBaseline returns the baseline to keep after a decision. While a scale-down is delayed, it keeps
// the higher one. Otherwise a single low reading would complete the scale-down if the next scrapes failed.
func (d Decision) NextBaseline(before, after *float64) *float64 {
	if d.Delayed && (before == nil || after == nil || *after < *before) {
		return before
	}
	return after
}

// fromLoad answers with a function of the load. If only some pods were read, the answer can scale up, but not down.
func fromLoad(in Inputs, message string, replicas func(Load) float64) Answer {
	switch load := in.Load; {
	case load == nil:
		return Answer{Need: &Need{}}
	case in.AwaitsFirstPod:
		return Answer{
			Result: v1alpha1.ResultApplied, Replicas: roundUp(replicas(*load)), NoScaleDown: true,
			Message: "the count does not go down until the first pod is ready",
		}
	case load.Failure == "":
		return Answer{Result: v1alpha1.ResultApplied, Replicas: roundUp(replicas(*load)), Message: message}
	case load.PodsRead == 0:
		return failed(load.Failure)
	default:
		return Answer{
			Result: v1alpha1.ResultApplied, Replicas: roundUp(replicas(*load)), NoScaleDown: true,
			Failure: load.Failure, Message: "the load of the other pods can raise the count, but not lower it",
		}
	}
}

// withBuffer adds bufferSize to what is used. A percentage is of the result: 30 with "25%" gives 40.
func withBuffer(used float64, size intstr.IntOrString) float64 {
	if size.Type == intstr.Int {
		return used + float64(size.IntVal)
	}
	percent, _ := strconv.Atoi(strings.TrimSuffix(size.StrVal, "%")) // The schema admits 1% to 99%.
	return used * 100 / float64(100-percent)
}
