package diagnose

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/podstate"
)

// podCauses returns what keeps a live pod from serving.
func (d *diagnosis) podCauses(pod Pod) []cause.Cause {
	if causes := d.agentCauses(pod); len(causes) > 0 || podstate.Ready(pod.Pod) {
		return causes
	}
	return []cause.Cause{cause.New(v1alpha1.ReasonInstancesProvisioning, "%s", waitingFor(pod.Pod))}
}

// waitingFor passes on what Kubernetes says of a pod that is not ready.
func waitingFor(pod *corev1.Pod) string {
	if scheduled := podstate.Condition(pod, corev1.PodScheduled); scheduled.Status == corev1.ConditionFalse {
		return "the pod has no node: " + scheduled.Message
	}
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if waiting := c.State.Waiting; waiting != nil && waiting.Message != "" {
			return "container \"" + c.Name + "\" is waiting (" + waiting.Reason + "): " + waiting.Message
		}
	}
	for _, c := range pod.Status.ContainerStatuses {
		if c.State.Running != nil && !c.Ready {
			return "container \"" + c.Name + "\" runs and is not ready yet"
		}
	}
	return "the pod is starting"
}
