// Package fallback decides how many pods a placement runs in place of another's that find no room.
//
// All of its input is stored in the cluster, so a restart of the controller changes no count.
package fallback

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
	"github.com/modelkeel/modelkeel/pkg/internal/server/workload"
)

// Input describes one side of a server: the stable pods, or a canary.
type Input struct {
	// Replicas are divided among the placements of Wanted. Live are the side's workloads as they run.
	Replicas     int32
	Wanted, Live workload.List
	// Pods may include those of the other side.
	Pods []corev1.Pod
	// Shortfalls are those in the server's status.
	Shortfalls []v1alpha1.Shortfall
	Now        time.Time
}

// Plan is by placement.
type Plan struct {
	// Counts has each placement's share by weight, and each fallback's count.
	Counts map[string]int32
	// StandIns are the available pods that run in place of a placement's own, in its fallback or further down the chain.
	StandIns map[string]int32
	// Covered are the placements of each chain of fallbacks whose available pods add up to its share.
	Covered sets.Set[string]
	// Due is when the passing of time alone would next change a count, or zero.
	Due time.Time
}

// Decide returns each placement's count.
//
// A fallback gains a pod for each pod before it in the chain that has had no room for fallbackAfter. It keeps that pod until the
// other is available, and not merely scheduled. Its present count is the only memory of that.
func Decide(in Input) Plan {
	plan := Plan{Counts: in.Wanted.Distribute(in.Replicas), StandIns: map[string]int32{}, Covered: sets.New[string]()}
	for _, chain := range in.Wanted.Chains() {
		if len(chain) > 1 {
			plan.decideChain(in, chain)
		}
	}
	return plan
}

func (p *Plan) decideChain(in Input, chain workload.List) {
	pods := make([]census, len(chain))
	for i, w := range chain {
		pods[i] = count(in, in.Live.InPlacement(w.Placement))
	}
	for i, fallback := range chain[1:] {
		wanted, before := p.Counts[chain[i].Placement], pods[i]
		overdue := p.overdue(in, before, wanted, fallback.FallbackAfter)
		if pods[i+1].availableOld > 0 { // The fallback's own rollout comes first, and may need its spare room.
			overdue = min(overdue, wanted-before.availableNew-before.availableOld)
		}
		p.Counts[fallback.Placement] = min(max(overdue, pods[i+1].replicas), before.missing(wanted, chain[i].Strategy))
	}
	var available, availableOld int32
	for i, w := range slices.Backward(chain) {
		// An old stand-in lets an old pod go that does not serve, and may hold the only room.
		p.StandIns[w.Placement] = available + min(availableOld, pods[i].unreadyOld)
		availableOld += pods[i].availableOld
		available = min(available+pods[i].availableNew, p.Counts[w.Placement])
	}
	if available == p.Counts[chain[0].Placement] {
		for _, w := range chain {
			p.Covered.Insert(w.Placement)
		}
	}
}

// overdue counts the pods that have had no room for the duration.
func (p *Plan) overdue(in Input, pods census, wanted int32, after time.Duration) int32 {
	hasWaited := func(since time.Time) bool {
		due := since.Add(after)
		if due.After(in.Now) && (p.Due.IsZero() || due.Before(p.Due)) {
			p.Due = due
		}
		return !due.After(in.Now)
	}
	var overdue int32
	for _, since := range pods.unschedulable {
		if hasWaited(since) {
			overdue++
		}
	}
	for _, refused := range in.Shortfalls {
		if refused.Workload == pods.workload && hasWaited(refused.Since.Time) {
			overdue += refused.Pods
		}
	}
	// The status may be older than the pods.
	return min(overdue, max(wanted-pods.scheduledNew, 0))
}

// census describes the pods of one workload. New pods have its present template.
type census struct {
	workload                                             string
	replicas                                             int32
	availableNew, availableOld, scheduledNew, unreadyOld int32
	// unschedulable has a time for each pod that finds no node.
	unschedulable []time.Time
}

// count takes a live workload, or nil.
func count(in Input, w *workload.Workload) (c census) {
	if w == nil {
		return c
	}
	c.workload, c.replicas = w.Name, w.Replicas
	for i := range in.Pods {
		pod := &in.Pods[i]
		if !podstate.Live(pod) || !w.Runs(pod) {
			continue
		}
		isNew := podstate.TemplateHash(pod) == w.TemplateHash()
		if isNew && pod.Spec.NodeName != "" {
			c.scheduledNew++
		}
		switch since := podstate.UnschedulableSince(pod); {
		case !since.IsZero():
			c.unschedulable = append(c.unschedulable, since)
		case podstate.Ready(pod) && isNew:
			c.availableNew++
		case podstate.Ready(pod):
			c.availableOld++
		case !isNew:
			c.unreadyOld++
		}
	}
	// Only the workload's status knows which ready pods have passed minReadySeconds.
	c.availableNew = min(c.availableNew, max(w.Status.Available-c.availableOld, 0))
	return c
}

// missing returns for how many pods a fallback may stand in. While old pods serve, those beyond the count use up the surge.
func (c census) missing(wanted int32, strategy workload.Strategy) int32 {
	beyondSurge := max(int(c.availableOld)-strategy.Surge(wanted), 0)
	return max(wanted-c.availableNew-int32(beyondSurge), 0) //nolint:gosec // It is at most availableOld.
}
