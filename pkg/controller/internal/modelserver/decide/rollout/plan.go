// Package rollout plans how a server's objects get to its latest revision: what to apply and at which
// replica count, what to defer, and what to delete.
package rollout

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/activator"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/canary"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/service"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
	"github.com/modelkeel/modelkeel/pkg/internal/server/revision"
	"github.com/modelkeel/modelkeel/pkg/internal/server/workload"
)

// Input is what a plan depends on.
type Input struct {
	Server    *v1alpha1.ModelServer
	Revisions revision.State
	// Objects were applied for the server, from any revision.
	Objects manifest.Set
	// Unowned are existing objects that have the name of one in the latest revision, but are not among Objects.
	Unowned manifest.Set
	// LiveExtras are the existing objects of a canary and of the activator.
	LiveExtras manifest.Set
	// Pods run the server, as stable pods or as a canary. Activators are the activator's.
	Pods, Activators []corev1.Pod
	// DataMissing is true if new pods could not start, because something that they refer to does not exist.
	DataMissing bool
	// DataUnknown is true if that could not be checked.
	DataUnknown bool
	Canary      canary.Plan
	Now         time.Time
}

// Actions lists the writes, counts and deletions of one reconcile.
type Actions struct {
	// Phases are applied in order. There are none while the latest revision cannot be applied.
	Phases []Phase
	// Counts has the replica count of every placement, including those that Phases do not update.
	Counts map[string]int32
	// MakeRoom are workloads that go to zero whatever Counts says, since their placement has changed its kind or its groups' size, and has no room to surge.
	MakeRoom workload.List
	// Transitional is true while a count differs from what the latest revision gives its placement in the end.
	Transitional bool
	// Excused are the placements that count as rolled out, since other placements serve in place of the pods that they lack.
	Excused sets.Set[string]
	// Due has the times at which the plan may change by itself.
	Due []time.Time
	// Extras are the objects of a canary and of the activator to apply, whatever becomes of Phases.
	Extras []Update
	// DeleteNow are the other extras. DeleteAfterSuccess are the objects that the latest revision does not have, in the order of deletion.
	DeleteNow, DeleteAfterSuccess []manifest.Object
	// Held is true while the stable pods stay as they are, for a canary or for the activator.
	Held bool
	// SettledStable is the revision that the stable pods have finished rolling out while they are held for a canary, or 0.
	SettledStable int64
}

// Phase is a group of objects that are applied together.
type Phase struct {
	Updates []Update
	// BlocksNext is true if later phases must wait until every object of this one is [Actions.Ready].
	BlocksNext bool
}

// Update is the planned write of one object.
type Update struct {
	// Revision is the number of the revision that Desired comes from.
	Revision int64
	Desired  manifest.Object
	// Live is the existing object of that name, whoever owns it, or nil if none is known.
	Live manifest.Object
	// Deferred is true if Live is to stay as it is for now.
	Deferred bool
	// StandsIn is true if Desired comes from an earlier revision, because the latest revision's object must wait.
	StandsIn bool
}

// Plan decides what to do with the server's objects now. It takes the activator's decision, which depends on [ActivatorInput].
func Plan(in Input, standby activator.Plan) Actions {
	live := workload.In(in.Objects)
	counts, final := replicaCounts(in, live)
	actions := Actions{Held: in.Canary.Holds || standby.HoldsLastPod, Counts: counts, Due: []time.Time{final.Due, in.Canary.Fallbacks.Due}}
	actions.Transitional = actions.Held || in.Revisions.Latest() == nil || !maps.Equal(counts, final.Counts)
	actions.excuse(in, live, final)
	if standby.HoldsLastPod {
		keepLastPods(actions.Counts, live)
	}
	if in.Canary.Holds {
		actions.SettledStable = actions.settledRevision(live)
	}
	actions.Extras, actions.DeleteNow = planExtras(in, slices.Concat(standby.Objects, in.Canary.Objects))

	// A rollback is applied only once the status records it. If its revision
	// were deleted before that, the spec that it undid would be rolled out again.
	latest := in.Revisions.Latest()
	if latest == nil || in.Revisions.RollbackUnrecorded() {
		return actions
	}
	for _, stored := range latest.Phases {
		// After the revision has succeeded, a pod that is down must not keep drift in a later phase from being repaired.
		phase := Phase{BlocksNext: !latest.Succeeded}
		for _, object := range stored.Objects {
			update := Update{Revision: latest.Spec.Revision, Desired: object, Live: cmp.Or(in.Objects.FindSameOrigin(object), in.Unowned.Find(object))}
			if wanted := workload.Of(object); wanted != nil {
				update = planWorkload(in, update, wanted, actions.Counts[wanted.Placement], final.StandIns[wanted.Placement])
				update.Deferred = update.Deferred || update.Live != nil && standby.HoldsLastPod
			} else if wanted, isService := object.(*corev1.Service); isService {
				update = planService(in, update, wanted, live)
			}
			phase.Updates = append(phase.Updates, update)
		}
		actions.Phases = append(actions.Phases, phase)
	}
	actions.DeleteAfterSuccess = obsolete(in.Objects, latest)
	if !actions.Held && !in.DataMissing {
		actions.MakeRoom = inTheWay(in, workload.In(actions.DeleteAfterSuccess), live)
	}
	return actions
}

// inTheWay returns the obsolete workloads whose successors may not surge.
func inTheWay(in Input, obsolete, live workload.List) (found workload.List) {
	for _, old := range obsolete {
		next := in.Revisions.Latest().Workloads().InPlacement(old.Placement)
		// The successor must exist, and data that is only unknown starts no pod again.
		if next != nil && live.Named(next.Name) != nil && !next.Strategy.AllowsSurge() && (!in.DataUnknown || old.Replicas == 0) {
			found = append(found, old)
		}
	}
	return found
}

// planWorkload completes the update of one of the latest revision's workloads.
func planWorkload(in Input, update Update, wanted *workload.Workload, replicas, standIns int32) Update {
	update.Desired = wanted.Scaled(in.Server, replicas)
	if !in.Canary.Holds {
		live := workload.Of(update.Live)
		update.Deferred = waitsForData(in, live, wanted)
		// A new template comes without stand-ins, since those that were counted run an earlier revision.
		if standIns > 0 && live != nil && live.TemplateHash() == wanted.TemplateHash() {
			update.Desired = workload.Of(update.Desired).WithStandIns(standIns)
		}
		return update
	}
	stable := stableWorkloads(in.Revisions, workload.In(in.Objects))
	if earlier := stable.Named(wanted.Name); earlier != nil && update.Live == nil {
		return Update{Revision: in.Revisions.LastSuccess(), Desired: earlier.Scaled(in.Server, replicas)}
	}
	update.Deferred = len(stable) > 0 // With no stable side left, there is nothing to protect.
	return update
}

// waitsForData reports whether a workload, which may be nil, keeps the pods that the wanted template would replace,
// because data that their successors need is missing or unknown.
func waitsForData(in Input, live, wanted *workload.Workload) bool {
	return (in.DataMissing || in.DataUnknown) && live != nil && live.Status.Pods > 0 && live.TemplateHash() != wanted.TemplateHash()
}

// planService completes the update of the latest revision's Service.
func planService(in Input, update Update, wanted *corev1.Service, workloads workload.List) Update {
	live, _ := update.Live.(*corev1.Service)
	if stable := in.Revisions.Find(in.Revisions.LastSuccess()); in.Canary.Holds && live == nil && stable.Service() != nil && stable.Service().Name == wanted.Name {
		return Update{Revision: stable.Spec.Revision, Desired: stable.Service()}
	}
	planned := service.Plan(service.Input{
		Server: in.Server, Revisions: in.Revisions, Workloads: workloads, Pods: in.Pods, Activators: in.Activators, HasCanary: in.Canary.Holds, Now: in.Now,
	}, wanted, live)
	update.Desired, update.StandsIn = planned.Desired, planned.StandsIn
	update.Deferred = planned.Deferred || in.Canary.Holds && live != nil
	if planned.StandsIn {
		update.Revision = manifest.AppliedRevision(live)
	}
	return update
}

// planExtras returns the writes that make the extra objects the wanted ones, and the others to delete.
func planExtras(in Input, wanted manifest.Set) (updates []Update, unwanted []manifest.Object) {
	for _, object := range wanted {
		updates = append(updates, Update{Revision: in.Revisions.Highest, Desired: object, Live: in.LiveExtras.Find(object)})
	}
	for _, live := range in.LiveExtras {
		// Requests may be on their way through a Service until the last pod that it is for has drained.
		_, isService := live.(*corev1.Service)
		mayRun := func(pod corev1.Pod) bool {
			return manifest.Role(&pod) == manifest.Role(live) && podstate.MayRun(&pod, in.Now)
		}
		inUse := isService && len(wanted.WithRole(manifest.Role(live))) == 0 && (slices.ContainsFunc(in.Pods, mayRun) || slices.ContainsFunc(in.Activators, mayRun))
		if wanted.Find(live) == nil && !inUse && live.GetDeletionTimestamp() == nil {
			unwanted = append(unwanted, live)
		}
	}
	return updates, unwanted
}

// obsolete returns the objects that the latest revision does not have, in reverse order of phases.
func obsolete(live manifest.Set, latest *revision.Revision) []manifest.Object {
	wanted := manifest.IDs(latest.Phases)
	leftOver := slices.DeleteFunc(slices.Clone(live), func(object manifest.Object) bool {
		return slices.Contains(wanted, manifest.ID(object)) || object.GetDeletionTimestamp() != nil
	})
	ordered := manifest.All[manifest.Object](manifest.InPhases(leftOver))
	slices.Reverse(ordered)
	return ordered
}
