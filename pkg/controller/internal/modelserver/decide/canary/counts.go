package canary

import (
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
)

// counts are the requests of each side in a step.
type counts struct {
	canary, stable agentapi.Counts
	// comparable is the canary's side without the errors that the stable side could not have as well. Only that can show it to be worse.
	comparable agentapi.Counts
	// canaryPolls and stablePolls are left out of the others. They can fail a canary, but not pass it.
	canaryPolls, stablePolls agentapi.Counts
	// onlyRelayed is true if there are connections that cannot be judged, and no requests.
	onlyRelayed bool
}

// tallySum is the sum of some pods' tallies.
type tallySum struct {
	work, polls      agentapi.Counts
	relays, unjudged bool
}

func (s *tallySum) add(t agentapi.Tally) {
	s.work, s.polls = s.work.Plus(t.Counts), s.polls.Plus(t.Polls)
	s.relays, s.unjudged = s.relays || t.Relayed > 0, s.unjudged || !t.Judged
}

func (s *tallySum) counted(onlyWithBody bool) agentapi.Counts {
	if onlyWithBody {
		return s.work
	}
	return s.work.Plus(s.polls)
}

// count adds up what each side's proxies have counted in this step, and writes that into the status.
func (c *canary) count(status *v1alpha1.CanaryStatus) counts {
	if c.standsIn { // Its few pods have all requests now, and no stable pod to be compared with. The tallies begin again afterwards.
		status.Carried = v1alpha1.CarriedCounts{Canary: status.Canary, Stable: status.Stable}
		return counts{}
	}
	canary, stable := c.tallies(status)
	if !status.OnlyWithBody && c.servesBodies() {
		status.OnlyWithBody = true
		status.Canary, status.Stable = v1alpha1.RequestCounts{}, v1alpha1.RequestCounts{}
		if status.Carried != (v1alpha1.CarriedCounts{}) { // Those were polls. Without them the tallies get another name, and begin again.
			status.Carried, canary, stable = v1alpha1.CarriedCounts{}, tallySum{}, tallySum{}
		}
	}
	n := counts{canary: fromStatus(status.Carried.Canary).Plus(canary.counted(status.OnlyWithBody)), stable: stable.counted(status.OnlyWithBody)}
	switch {
	case status.Weight < 100:
		n.stable = fromStatus(status.Carried.Stable).Plus(n.stable)
	case hasShrunk(status.Stable, n.stable): // The stable pods keep their tallies, so those and the stored counts may overlap.
		n.stable = fromStatus(status.Stable)
	}
	// A pod has gone with its tally, and perhaps with the errors. The stored counts stay, and all tallies begin again.
	if hasShrunk(status.Canary, n.canary) || hasShrunk(status.Stable, n.stable) {
		status.Carried = v1alpha1.CarriedCounts{Canary: status.Canary, Stable: status.Stable}
		n.canary, n.stable = fromStatus(status.Canary), fromStatus(status.Stable)
	}
	status.Canary, status.Stable = toStatus(n.canary), toStatus(n.stable)

	if !n.isUnanswered() {
		status.UnansweredSince = nil
	} else if status.UnansweredSince == nil {
		status.UnansweredSince = new(metav1.NewTime(c.Now.Truncate(time.Second)))
	}
	n.onlyRelayed = (canary.relays || stable.relays) && n.canary.Requests+n.canary.InFlight+n.stable.Requests+n.stable.InFlight == 0
	switch {
	case stable.unjudged:
		n.comparable = canary.counted(false)
		n.comparable.Errors, n.comparable.Canceled = n.comparable.Errors-n.comparable.Canceled, 0
	case c.Objects.HasClientAffinity(): // The sides have different clients, so the clients' own mistakes do not cancel out.
		n.comparable = n.canary
		n.comparable.Errors, n.comparable.Canceled = n.canary.Faults, 0
	default:
		n.comparable, n.canaryPolls, n.stablePolls = n.canary, canary.polls, stable.polls
	}
	return n
}

// isUnanswered reports whether the canary has got requests and has finished none. One canceled request says too little, and so do streams that last as long on the stable side.
func (n counts) isUnanswered() bool {
	finishedNone := func(c agentapi.Counts) bool { return c.Requests == c.Canceled && (c.InFlight > 0 || c.Canceled > 1) }
	return finishedNone(n.canary) && !finishedNone(n.stable)
}

// servesBodies does not wait for the status to say so, or the first tallies could still count polls.
func (c *canary) servesBodies() bool {
	for _, report := range c.Agents {
		if report.Verdict != nil && report.Verdict.ServesBodies {
			return true
		}
	}
	return c.Server.Status.ServesBodies
}

// tallies returns each side's sum in this step. At a weight of 100, the stable pods still have the step before.
func (c *canary) tallies(status *v1alpha1.CanaryStatus) (canary, stable tallySum) {
	for i := range c.Pods {
		pod := &c.Pods[i]
		switch v := c.Agents[pod.UID].Verdict; {
		case v == nil || v.Tally == agentapi.Tally{}:
		case podstate.IsCanary(pod) && v.Tally.Name == tallyName(status):
			canary.add(v.Tally)
		case !podstate.IsCanary(pod) && (v.Tally.Name == tallyName(status) || status.Weight == 100):
			stable.add(v.Tally)
		}
	}
	return canary, stable
}

// tallyName changes when a step begins and when counts are carried, which makes the proxies count from zero.
func tallyName(status *v1alpha1.CanaryStatus) string {
	begun := status.Step
	if status.StepStartedAt == nil {
		begun--
	}
	name := fmt.Sprintf("%d/%d/%d", status.Revision, begun, status.Weight)
	if carried := status.Carried.Canary.Requests + status.Carried.Stable.Requests; carried > 0 {
		name += fmt.Sprint("+", carried)
	}
	return name
}

func hasShrunk(stored v1alpha1.RequestCounts, now agentapi.Counts) bool {
	return now.Requests < stored.Requests || now.Errors < stored.Errors
}

func fromStatus(c v1alpha1.RequestCounts) agentapi.Counts {
	return agentapi.Counts{Requests: c.Requests, Errors: c.Errors, Canceled: c.Canceled, Overdue: c.Overdue}
}

func toStatus(c agentapi.Counts) v1alpha1.RequestCounts {
	return v1alpha1.RequestCounts{Requests: c.Requests, Errors: c.Errors, Canceled: c.Canceled, Overdue: c.Overdue}
}
