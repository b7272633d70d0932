package podstate

import corev1 "k8s.io/api/core/v1"

// OnLostNode reports whether Kubernetes has taken the pod out of service because its node is not ready.
// The node lifecycle controller then sets Ready to false and leaves the rest of the status as the kubelet last wrote it.
// The kubelet itself lets Ready differ from ContainersReady only for a readiness gate.
// A pod that was not ready when its node was lost shows no change, and is not detected.
func OnLostNode(pod *corev1.Pod) bool {
	ready := Condition(pod, corev1.PodReady)
	return !Dead(pod) && ready.Status == corev1.ConditionFalse && ready.Reason != "ReadinessGatesNotReady" &&
		Condition(pod, corev1.ContainersReady).Status == corev1.ConditionTrue
}
