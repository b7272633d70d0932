package diagnose

import (
	"slices"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
)

func (p Pod) onLostNode() bool { return podstate.OnLostNode(p.Pod) }

// LostActivators returns the activator's pods that are to be replaced because their node is lost.
// Kubernetes would evict them only after five minutes, and until then a sleeping server would refuse every request.
func (d *Diagnosis) LostActivators() []Pod {
	return slices.DeleteFunc(slices.Clone(d.Activators), func(pod Pod) bool { return !podstate.Live(pod.Pod) || !pod.onLostNode() })
}

// repairOrDeleteNode is the advice where a new pod must wait until the old one is gone.
const repairOrDeleteNode = "repair the node or, if it is shut down for good, delete the Node"

func lostNode(pod Pod) cause.Cause {
	subject, advice := "the pod", "repair the node, or delete the pod to have it replaced sooner"
	if podstate.Group(pod.Pod) != "" {
		subject, advice = "the group", repairOrDeleteNode
	}
	return cause.New(v1alpha1.ReasonNodeNotReady, "node %q is not ready or has stopped reporting, so %s is out of service; %s", pod.Spec.NodeName, subject, advice)
}

// awaitedLostPods finds the deleted pods that a group or the strategy Recreate waits for in vain. Only a pod's
// kubelet confirms that it has stopped. With a rolling update such a pod holds up nothing.
func (d *Diagnosis) awaitedLostPods() (causes []cause.Cause) {
	if len(d.Latest) == 0 || d.RolledOut {
		return nil
	}
	for _, pod := range d.Pods {
		waiter := "its group, whose pods keep their names,"
		if podstate.Group(pod.Pod) == "" {
			waiter = "the strategy Recreate"
		}
		isAwaited := podstate.Group(pod.Pod) != "" || d.Latest[0].Strategy.Recreate && pod.Revision != d.LatestRevision
		if isAwaited && pod.DeletionTimestamp != nil && pod.onLostNode() {
			causes = append(causes, pod.attribute([]cause.Cause{cause.New(v1alpha1.ReasonNodeNotReady,
				"%s waits for an old pod to stop, but node %q is not ready or has stopped reporting; %s", waiter, pod.Spec.NodeName, repairOrDeleteNode)})...)
		}
	}
	return causes
}
