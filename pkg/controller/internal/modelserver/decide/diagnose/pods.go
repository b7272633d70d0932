package diagnose

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
)

// podCauses returns what keeps a live pod from serving. It follows the order in which a pod starts.
func (d *Diagnosis) podCauses(pod Pod) []cause.Cause {
	if pod.onLostNode() {
		return []cause.Cause{lostNode(pod)} // The rest of its status is out of date.
	}
	if causes := slices.Concat(d.schedulingCauses(pod), d.sandboxCauses(pod)); len(causes) > 0 {
		return causes // No container runs, so their statuses add nothing.
	}
	if d.hasCrashed(pod) {
		return slices.DeleteFunc(d.agentCauses(pod), func(c cause.Cause) bool { return c.Priority() <= cause.Waiting })
	}
	causes := slices.Concat(d.agentCauses(pod), d.proxyCauses(pod), d.containerCauses(pod))
	if len(causes) == 0 && !podstate.Ready(pod.Pod) {
		return []cause.Cause{d.waitingCause(pod)}
	}
	return causes
}

// latestEvent returns the latest Event that matches, or the zero value.
func (p Pod) latestEvent(match func(podstate.PodEvent) bool) (latest podstate.PodEvent) {
	for _, e := range p.Events {
		if match(e) && cmp.Or(e.Time.Compare(latest.Time), cmp.Compare(e.Key(), latest.Key())) > 0 {
			latest = e
		}
	}
	return latest
}

// latestEventOf returns the latest Event with one of the reasons, or the zero value.
func (p Pod) latestEventOf(reasons ...string) podstate.PodEvent {
	return p.latestEvent(func(e podstate.PodEvent) bool { return slices.Contains(reasons, e.Reason) })
}

func (p Pod) statuses() []corev1.ContainerStatus {
	return slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses)
}
