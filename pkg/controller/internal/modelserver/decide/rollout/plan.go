// Package rollout plans how a server's objects get to its latest revision: what to apply and at which
// replica count, what to defer, and what to delete. It is pure: it has no client and no clock.
package rollout

import (
	"cmp"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/revision"
)

// Input is what a plan depends on.
type Input struct {
	Server    *v1alpha1.ModelServer
	Revisions revision.State
	// Objects were applied for the server, from any revision.
	Objects manifest.Set
	// Unowned are existing objects that have the name of one in the latest revision, but are not among Objects.
	Unowned manifest.Set
	// Pods run the server, as stable pods or as a canary. Activators are the activator's.
	Pods, Activators []corev1.Pod
	// Agents are by pod.
	Agents map[types.UID]agentapi.Report
	// Auxiliary are the existing objects of a canary and of the activator. Candidates are those that the plan may ask for.
	Auxiliary, Candidates manifest.Set
	Now                   time.Time
	// DataMissing is true if new pods could not start, because something that they refer to does not exist.
	DataMissing bool
	// DataUnknown is true if that could not be checked.
	DataUnknown bool
}

// Actions lists the writes, counts and deletions of one reconcile.
type Actions struct {
	// Phases are applied in order. There are none while the latest revision cannot be applied.
	Phases []Phase
	// Workloads has the replica count of every Deployment, including those that Phases do not update.
	Workloads []Workload
	// Transitional is true while a workload's count differs from what the latest revision gives it in the end.
	Transitional bool
	// Obsolete are the objects to delete once the latest revision has succeeded, in the order of deletion.
	Obsolete []manifest.Object

	// Auxiliary are the objects of a canary and of the activator to apply, whatever becomes of Phases. Unneeded are those to delete now.
	Auxiliary []Update
	Unneeded  []manifest.Object
	// Settings has the text of each live proxy's [agentapi.Settings], by pod.
	Settings map[types.UID]string
	// Held is true while the stable pods stay as they are, for a canary or for the activator.
	Held bool
	// SettledStable is the revision that the stable pods have finished rolling out while they are held for a canary, or 0.
	SettledStable int64
	// AwaitsActivator is true if the activator is not ready, and the last pod cannot stop or has stopped.
	AwaitsActivator bool
	// HandsOver is true if the plan stops the last pod because the activator serves, or the other way round.
	// It must then not be carried out if a Deployment has changed since it was read, or both could stop.
	HandsOver bool
	// Canary is the next status.canary. The other fields follow the stored one, so that nothing is done that a restart would forget.
	Canary *v1alpha1.CanaryStatus
	// Recheck is how soon the passing of time alone would change the plan, or 0.
	Recheck time.Duration
}

// Phase is a group of objects that are applied together.
type Phase struct {
	Updates []Update
	// BlocksNext is true if later phases must wait until every object of this one is [Ready].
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

// Workload is the Deployment that runs one revision in one placement.
type Workload struct {
	Placement  string
	Revision   int64
	Deployment string
	Replicas   int32
}

// Plan decides what to do with the server's objects now.
func Plan(in Input) Actions {
	counts, transitional := replicaCounts(in)
	forCanary := heldForCanary(in)
	if forCanary {
		counts = stableCounts(in)
	}
	activator := planActivator(in, counts, forCanary)
	if activator.holdsLastPod {
		counts = withLastPods(in, counts)
	}
	actions := Actions{Held: forCanary || activator.holdsLastPod, AwaitsActivator: activator.awaited, HandsOver: activator.handsOver}
	actions.Settings = proxySettings(in)
	actions.Transitional = transitional || actions.Held
	if forCanary {
		actions.SettledStable = settledStable(in)
	}
	actions.Auxiliary, actions.Unneeded = planAuxiliary(in, slices.Concat(activator.objects, canaryObjects(in)))
	actions.Canary, actions.Recheck = nextCanary(in)
	// A rollback is applied only once the status records it. If its revision
	// were deleted before that, the spec that it undid would be rolled out again.
	if latest := in.Revisions.Latest(); latest != nil && !in.Revisions.RollbackUnrecorded() {
		for _, stored := range latest.Phases {
			// After the revision has succeeded, a pod that is down must not keep drift in a later phase from being repaired.
			phase := Phase{BlocksNext: !latest.Succeeded}
			for _, object := range stored.Objects {
				update := planUpdate(in, object, counts)
				if forCanary {
					update = holdForCanary(in, update, counts)
				}
				_, isDeployment := update.Live.(*appsv1.Deployment)
				update.Deferred = update.Deferred || isDeployment && activator.holdsLastPod
				phase.Updates = append(phase.Updates, update)
			}
			actions.Phases = append(actions.Phases, phase)
		}
		actions.Obsolete = obsolete(in.Objects, latest)
	}
	actions.Workloads = workloads(in.Objects, actions.Phases, counts)
	return actions
}

// planUpdate has the rules for one object of the latest revision.
func planUpdate(in Input, stored manifest.Object, counts map[string]int32) Update {
	update := Update{Revision: in.Revisions.Highest, Desired: stored, Live: cmp.Or(in.Objects.FindSameOrigin(stored), in.Unowned.Find(stored))}
	switch stored := stored.(type) {
	case *appsv1.Deployment:
		update.Desired = withScaleFields(in.Server, stored, counts[manifest.Placement(stored)])
		if live, exists := update.Live.(*appsv1.Deployment); exists {
			update.Deferred = shouldDeferDeployment(in, live, stored)
		}
	case *corev1.Service:
		wanted := withSelectorForPods(in, stored)
		update.Desired = wanted
		if live, exists := update.Live.(*corev1.Service); exists {
			wanted = withInterimTargets(in, live, wanted)
			update.Desired = keepPortNames(live, wanted, in.Server.Spec.Service.Ports)
			update.Deferred = shouldDeferService(in, live, wanted)
			if !update.Deferred {
				break
			}
			if earlier := standInService(in, live); earlier != nil {
				return Update{Revision: manifest.AppliedRevision(live), Desired: earlier, Live: live, StandsIn: true}
			}
		}
	}
	return update
}

// workloads lists the Deployments as they will be after the phases.
func workloads(live manifest.Set, phases []Phase, counts map[string]int32) []Workload {
	byName := map[string]Workload{}
	add := func(d *appsv1.Deployment, number int64) {
		placement := manifest.Placement(d)
		byName[d.Name] = Workload{Placement: placement, Revision: number, Deployment: d.Name, Replicas: counts[placement]}
	}
	for _, d := range live.Deployments() {
		add(d, manifest.AppliedRevision(d))
	}
	for _, phase := range phases {
		for _, update := range phase.Updates {
			if d, ok := update.Desired.(*appsv1.Deployment); ok && !update.Deferred {
				add(d, update.Revision)
			}
		}
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b Workload) int {
		return cmp.Or(cmp.Compare(a.Placement, b.Placement), cmp.Compare(a.Revision, b.Revision))
	})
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

// Ready reports whether an object that has been applied lets the rollout go on.
// A Deployment must have exactly the pods that it wants, all of them new and available.
func Ready(object manifest.Object) bool {
	d, isDeployment := object.(*appsv1.Deployment)
	if deleted := object.GetDeletionTimestamp() != nil; deleted || !isDeployment {
		return !deleted
	}
	wanted, status := ptr.Deref(d.Spec.Replicas, 1), d.Status
	return status.ObservedGeneration >= d.Generation &&
		status.Replicas == wanted && status.UpdatedReplicas == wanted && status.AvailableReplicas == wanted
}
