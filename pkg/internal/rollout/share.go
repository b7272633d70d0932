package rollout

import (
	"maps"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// Weights holds each placement's weight, by name. Each is at least 1.
type Weights map[string]int64

// WeightsOf reads the weights that Deployments were rendered with.
func WeightsOf(deployments []*appsv1.Deployment) Weights {
	weights := Weights{}
	for _, d := range deployments {
		weight, _ := strconv.ParseInt(d.Annotations[v1alpha1.AnnotationWeight], 10, 32) // Without one it is 1.
		weights[d.Labels[v1alpha1.LabelPlacement]] = max(weight, 1)
	}
	return weights
}

// Share deals out replicas by D'Hondt's method, ties by name, so that one more replica never moves another.
func (weights Weights) Share(replicas int32) map[string]int32 {
	var total int64
	for _, weight := range weights {
		total += weight
	}
	// The method gives each at least its quota rounded down, so only a few are left to deal one by one.
	shares, left := map[string]int32{}, replicas
	for name, weight := range weights {
		shares[name] = int32(int64(replicas) * weight / total) //nolint:gosec // It is at most replicas.
		left -= shares[name]
	}
	for names := slices.Sorted(maps.Keys(weights)); left > 0 && len(names) > 0; left-- {
		best := names[0]
		for _, name := range names {
			if weights[name]*(int64(shares[best])+1) > weights[best]*(int64(shares[name])+1) {
				best = name
			}
		}
		shares[best]++
	}
	return shares
}

// ShrinksFirst reports whether a strategy rules out extra pods, as it does where there is no spare GPU.
func ShrinksFirst(strategy appsv1.DeploymentStrategy) bool {
	if pace := strategy.RollingUpdate; pace != nil && pace.MaxSurge != nil {
		surge, _ := intstr.GetScaledValueFromIntOrPercent(pace.MaxSurge, 100, true) // The schema has checked it.
		return surge == 0
	}
	return strategy.Type == appsv1.RecreateDeploymentStrategyType
}

// Bridge returns the counts while a revision is on its way: each placement keeps the larger of its old and new share.
func Bridge(old, next map[string]int32) map[string]int32 {
	counts := maps.Clone(next)
	for name, share := range old {
		counts[name] = max(counts[name], share)
	}
	return counts
}
