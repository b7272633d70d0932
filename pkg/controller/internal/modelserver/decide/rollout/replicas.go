package rollout

import (
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/utils/ptr"

	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
)

// replicaCounts returns each placement's count for now, and whether any differs from its final count.
func replicaCounts(in Input) (counts map[string]int32, transitional bool) {
	replicas, latest := manifest.Replicas(in.Server), in.Revisions.Latest()
	if latest == nil {
		return Distribute(replicas, manifest.Weights(in.Objects.Deployments())), true
	}
	final := Distribute(replicas, manifest.Weights(latest.Deployments()))
	counts = countsOnTheWay(in, final, latest.Deployments())
	return counts, !maps.Equal(counts, final)
}

// countsOnTheWay returns the counts that can be set now, given the final ones and the Deployments that are to have them.
func countsOnTheWay(in Input, final map[string]int32, deployments []*appsv1.Deployment) map[string]int32 {
	counts := maps.Clone(final)
	for placement, kept := range countsToKeep(in) {
		if kept > counts[placement] {
			counts[placement] = kept
		}
	}
	for _, wanted := range deployments {
		if live, exists := in.Objects.Find(wanted).(*appsv1.Deployment); exists && shouldDeferScaling(live, wanted) {
			counts[manifest.Placement(wanted)] = ptr.Deref(live.Spec.Replicas, 1)
		}
	}
	return counts
}

// countsToKeep returns the counts below which no placement goes until the latest revision has succeeded.
// They keep the old pods serving while the revision moves replicas between placements.
func countsToKeep(in Input) map[string]int32 {
	latest := in.Revisions.Latest()
	if latest.Succeeded || len(latest.Deployments()) == 0 {
		return nil
	}
	previous := in.Objects.Deployments()
	if current := in.Revisions.Find(in.Revisions.LastSuccess()); current != nil && !current.Archived {
		previous = current.Deployments()
	}
	old := Distribute(manifest.Replicas(in.Server), manifest.Weights(previous))
	switch {
	case allowsSurge(latest.Deployments()[0].Spec.Strategy), in.DataMissing:
		return old
	case in.DataUnknown:
		// No further old pod is stopped, but those that have already made room are not started again.
		running := map[string]int32{}
		for _, d := range in.Objects.Deployments() {
			running[manifest.Placement(d)] = min(old[manifest.Placement(d)], ptr.Deref(d.Spec.Replicas, 1))
		}
		return running
	}
	return nil // The old pods must make room for the new ones.
}

// Distribute divides replicas among placements by their weights, each of which is at least 1.
// It uses D'Hondt's method, with ties going to the first name, so that adding a replica never moves another.
func Distribute(replicas int32, weights map[string]int64) map[string]int32 {
	var total int64
	for _, weight := range weights {
		total += weight
	}
	// The method gives each placement at least its quota rounded down, so only a few replicas are left to assign one by one.
	counts, left := map[string]int32{}, replicas
	for name, weight := range weights {
		counts[name] = int32(int64(replicas) * weight / total) //nolint:gosec // It is at most replicas.
		left -= counts[name]
	}
	for names := slices.Sorted(maps.Keys(weights)); left > 0 && len(names) > 0; left-- {
		best := names[0]
		for _, name := range names {
			if weights[name]*(int64(counts[best])+1) > weights[best]*(int64(counts[name])+1) {
				best = name
			}
		}
		counts[best]++
	}
	return counts
}
