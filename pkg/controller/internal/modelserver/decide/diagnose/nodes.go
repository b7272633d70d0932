package diagnose

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
)

// onLostNode reports whether Kubernetes has taken the pod out of service because its node is not ready.
// The node lifecycle controller then sets Ready to false and leaves the rest of the status as the kubelet last wrote it.
// The kubelet itself lets Ready differ from ContainersReady only for a readiness gate.
// A pod that was not ready when its node was lost shows no change, and is not detected.
func (p Pod) onLostNode() bool {
	ready := podstate.Condition(p.Pod, corev1.PodReady)
	return !podstate.Dead(p.Pod) && ready.Status == corev1.ConditionFalse && ready.Reason != "ReadinessGatesNotReady" &&
		podstate.Condition(p.Pod, corev1.ContainersReady).Status == corev1.ConditionTrue
}

// LostActivators returns the activator's pods that are to be replaced because their node is lost.
// Kubernetes would evict them only after five minutes, and until then a sleeping server would refuse every request.
func (d *Diagnosis) LostActivators() []Pod {
	return slices.DeleteFunc(slices.Clone(d.Activators), func(pod Pod) bool { return !podstate.Live(pod.Pod) || !pod.onLostNode() })
}

func lostNode(pod Pod) cause.Cause {
	return cause.New(v1alpha1.ReasonNodeNotReady, "node %q is not ready or has stopped reporting, so the pod is out of service; "+
		"repair the node, or delete the pod to have it replaced sooner", pod.Spec.NodeName)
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
				"%s waits for an old pod to stop, but node %q is not ready or has stopped reporting; "+
					"repair the node or, if it is shut down for good, delete the Node", waiter, pod.Spec.NodeName)})...)
		}
	}
	return causes
}
