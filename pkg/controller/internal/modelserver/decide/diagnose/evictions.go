package diagnose

import (
	"slices"
	"time"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
)

// evictions explains the last pod of each placement that has ended for good, unless a pod has become ready since.
// A dead pod may stay in the API for days, and its replacement looks as if it were merely starting.
func (d *Diagnosis) evictions() []cause.Cause {
	last := map[string]Pod{}
	for _, pod := range d.Pods {
		if podstate.Dead(pod.Pod) && pod.Revision == d.LatestRevision && d.causeOfDeath(pod) != nil {
			if other, ok := last[pod.placement()]; !ok || other.CreationTimestamp.Before(&pod.CreationTimestamp) {
				last[pod.placement()] = pod
			}
		}
	}
	var causes []cause.Cause
	for _, dead := range last {
		if !d.RolledOut && !d.isSuperseded(dead) {
			causes = append(causes, dead.attribute([]cause.Cause{*d.causeOfDeath(dead)})...)
		}
	}
	return causes
}

// causeOfDeath returns nil for a pod that was simply deleted.
func (d *Diagnosis) causeOfDeath(pod Pod) *cause.Cause {
	switch reason, text := pod.Status.Reason, d.quote(pod.Status.Message); reason {
	case "":
	case "Terminated", "NodeShutdown", "Preempting":
		// The template is not at fault, so this must not lead to a rollback.
		return new(cause.New(v1alpha1.ReasonInstancesProvisioning,
			"the last pod's node shut down or needed its room for a critical pod (%s), so it is being replaced", reason).With(text))
	default:
		return new(cause.New(v1alpha1.ReasonEvicted, "the kubelet ended or refused the last pod (%s); give it what it lacked", reason).With(text))
	}
	for _, c := range pod.containers() {
		switch end := c.State.Terminated; {
		case pod.DeletionTimestamp != nil, !c.mayStayEnded(), c.runsOnce && end.ExitCode == 0:
		case end.Reason == oomKilled:
			return new(c.outOfMemory())
		default:
			return new(cause.New(v1alpha1.ReasonInstanceCrashing, "container %q ended with exit code %d, and its restartPolicy %s ended the pod",
				c.Name, end.ExitCode, *c.spec.RestartPolicy).With(d.logTail(end.Message)))
		}
	}
	return nil
}

// isSuperseded reports whether a dead pod no longer matters: its successor is ready, or the pods that start now came much later.
func (d *Diagnosis) isSuperseded(dead Pod) bool {
	died := dead.lastTransition()
	successors := slices.DeleteFunc(slices.Clone(d.live), func(pod Pod) bool {
		return pod.placement() != dead.placement() || pod.Revision != dead.Revision || pod.CreationTimestamp.Before(&dead.CreationTimestamp)
	})
	if len(successors) == 0 {
		return d.elapsed(died, 2*time.Minute)
	}
	return !slices.ContainsFunc(successors, func(pod Pod) bool {
		return !podstate.Ready(pod.Pod) && pod.CreationTimestamp.Sub(died) < 2*time.Minute
	})
}
