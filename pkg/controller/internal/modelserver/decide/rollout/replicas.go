package rollout

import (
	"maps"
	"slices"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/activator"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/fallback"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
	"github.com/modelkeel/modelkeel/pkg/internal/server/revision"
	"github.com/modelkeel/modelkeel/pkg/internal/server/workload"
)

// divide divides the server's replicas among the placements of some workloads, and their fallbacks.
func divide(in Input, wanted, live workload.List) fallback.Plan {
	return fallback.Decide(fallback.Input{
		Replicas: manifest.Replicas(in.Server), Wanted: wanted, Live: live, Pods: in.Pods, Shortfalls: in.Server.Status.Shortfalls, Now: in.Now,
	})
}

// replicaCounts returns each placement's count for now, and the counts that the placements are to have in the end.
func replicaCounts(in Input, live workload.List) (counts map[string]int32, final fallback.Plan) {
	target := in.Revisions.Latest().Workloads()
	switch {
	case in.Revisions.Latest() == nil:
		final = divide(in, live, live)
		return maps.Clone(final.Counts), final
	case in.Canary.Holds: // The stable pods stay at full size.
		final, target = divide(in, stableWorkloads(in.Revisions, live), live), live
	default:
		final = divide(in, target, live)
	}
	counts = maps.Clone(final.Counts)
	for placement, kept := range countsToKeep(in, live) {
		if kept > counts[placement] {
			counts[placement] = kept
		}
	}
	for _, wanted := range target {
		if running := live.Named(wanted.Name); running != nil && mustKeepCount(running, wanted) {
			counts[wanted.Placement] = running.Replicas
		}
	}
	return counts, final
}

// stableWorkloads returns the workloads that a canary is compared with. One that has been deleted is taken from the last success.
func stableWorkloads(revisions revision.State, live workload.List) workload.List {
	stable := slices.Clone(live)
	for _, w := range revisions.Find(revisions.LastSuccess()).Workloads() {
		if live.Named(w.Name) == nil {
			stable = append(stable, w)
		}
	}
	return stable
}

// countsToKeep returns the counts below which no placement goes until the latest revision has succeeded.
// They keep the old pods serving while the revision moves replicas between placements.
func countsToKeep(in Input, live workload.List) map[string]int32 {
	latest := in.Revisions.Latest()
	if latest.Succeeded || len(latest.Workloads()) == 0 {
		return nil
	}
	previous := live
	if current := in.Revisions.Find(in.Revisions.LastSuccess()); current != nil && !current.Archived {
		previous = current.Workloads()
	}
	old := divide(in, previous, live).Counts
	switch {
	case latest.Workloads()[0].Strategy.AllowsSurge(), in.DataMissing:
		return old
	case in.DataUnknown:
		// No further old pod is stopped, but those that have already made room are not started again.
		running := map[string]int32{}
		for _, w := range live {
			running[w.Placement] = min(old[w.Placement], w.Replicas)
		}
		return running
	}
	return nil // The old pods must make room for the new ones.
}

// mustKeepCount reports whether a workload cannot be scaled now. Kubernetes stops working
// on a Deployment for good if its count changes while it has the strategy Recreate and two sets of pods.
func mustKeepCount(live, wanted *workload.Workload) bool {
	// A ReplicaSet whose pods are refused does not show in the counts.
	mixed := live.Status.Updated != live.Status.Pods || live.Status.Refused && !live.Strategy.Recreate
	return wanted.Strategy.Recreate && (mixed || !live.Status.Current)
}

// keepLastPods raises the counts that would take a workload's last pod away.
func keepLastPods(counts map[string]int32, live workload.List) {
	for _, w := range live {
		counts[w.Placement] = max(counts[w.Placement], min(w.Replicas, 1))
	}
}

// ActivatorInput tells the activator what the rollout is about to do to the stable pods.
func ActivatorInput(in Input) activator.Input {
	out := activator.Input{
		Server: in.Server, Objects: in.Objects, LiveExtras: in.LiveExtras.WithRole(v1alpha1.RoleActivator), Revision: in.Revisions.Latest(),
		Pods: in.Pods, Activators: in.Activators, StandIn: in.Canary.StandIn, Now: in.Now,
	}
	if stable := in.Revisions.Find(in.Revisions.LastSuccess()); in.Canary.Holds && stable.Workloads().HasActivator() {
		out.Revision = stable
	}
	live := workload.In(in.Objects)
	counts, _ := replicaCounts(in, live)
	for _, pod := range in.Pods {
		placement := manifest.Placement(&pod)
		if slices.Contains(out.WillServe, placement) || !podstate.ServesAsStable(pod) || counts[placement] == 0 {
			continue
		}
		wanted := in.Revisions.Latest().Workloads().InPlacement(placement)
		stays := in.Canary.Holds || wanted == nil || wanted.TemplateHash() == podstate.TemplateHash(&pod) ||
			waitsForData(in, live.Named(wanted.Name), wanted)
		makesRoom := !stays && !wanted.Runs(&pod) && !wanted.Strategy.AllowsSurge()
		if stays || !makesRoom && wanted.Strategy.Unavailable(counts[placement]) < int(counts[placement]) {
			out.WillServe = append(out.WillServe, placement)
		}
	}
	return out
}
