package decide

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
)

// firstPodTimeout is how long the first pod after zero replicas may take. After that, having no ready pod is a failure.
const firstPodTimeout = 30 * time.Minute

// RecentlyAtZero reports whether the last round left the target at zero replicas, suspended or waiting for
// its first pod, and that wait has not timed out. It goes by the status, so it outlasts a restart.
func RecentlyAtZero(a *v1alpha1.Autoscaler, now time.Time) bool {
	if waiting := meta.FindStatusCondition(a.Status.Conditions, v1alpha1.ConditionWaitingForFirstPod); waiting != nil {
		return now.Sub(waiting.LastTransitionTime.Time) < firstPodTimeout
	}
	ready := meta.FindStatusCondition(a.Status.Conditions, v1alpha1.ConditionReady)
	return a.Spec.Load != nil && (scaledToZeroByPolicy(&a.Status) || ready != nil && ready.Reason == v1alpha1.ReasonSuspended)
}

// AllStarting reports whether none of the pods is ready, and none has a container that has failed or cannot start.
func AllStarting(pods []corev1.Pod) bool {
	inTrouble := func(c corev1.ContainerStatus) bool {
		waiting, ended := c.State.Waiting, c.State.Terminated
		return c.RestartCount > 0 || ended != nil && ended.ExitCode != 0 ||
			waiting != nil && waiting.Reason != "ContainerCreating" && waiting.Reason != "PodInitializing"
	}
	return !slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
		return podstate.Ready(&pod) || slices.ContainsFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses), inTrouble)
	})
}
