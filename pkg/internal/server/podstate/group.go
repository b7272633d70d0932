package podstate

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	lwsv1 "sigs.k8s.io/lws/api/leaderworkerset/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// IsWorker reports whether the pod is in a group, and not its leader. Such a pod is no replica, and gets no request.
func IsWorker(pod *corev1.Pod) bool { return pod.Labels[v1alpha1.LabelRole] == v1alpha1.RoleWorker }

// Group returns the name of the leader of the pod's group, or "" if the pod is in none.
func Group(pod *corev1.Pod) string {
	if set := pod.Labels[lwsv1.SetNameLabelKey]; set != "" {
		return set + "-" + pod.Labels[lwsv1.GroupIndexLabelKey]
	}
	return ""
}

// IsLeader reports whether the pod leads a group.
func IsLeader(pod *corev1.Pod) bool { return Group(pod) == pod.Name }

// Member returns "the leader" or "worker <index>" for a pod of a group.
func Member(pod *corev1.Pod) string {
	if IsWorker(pod) {
		return "worker " + pod.Labels[lwsv1.WorkerIndexLabelKey]
	}
	return "the leader"
}

// Leads reports whether a pod is in the group of a leader, or is that leader. A recreated group has the same names, while old workers may still exist.
func Leads(leader, pod *corev1.Pod) bool {
	return Group(pod) == leader.Name && !pod.CreationTimestamp.Before(&leader.CreationTimestamp)
}

// UnreadyWorkers has, by group, the workers that are on a lost node or have not passed a probe of their own.
// Kubernetes would keep their leaders in the Service.
type UnreadyWorkers map[string][]*corev1.Pod

// FindUnreadyWorkers returns those among the pods.
func FindUnreadyWorkers(pods []corev1.Pod) UnreadyWorkers {
	found := UnreadyWorkers{}
	for i := range pods {
		if pod := &pods[i]; IsWorker(pod) && (OnLostNode(pod) || awaitsProbe(pod)) {
			found[Group(pod)] = append(found[Group(pod)], pod)
		}
	}
	return found
}

// AnyLedBy reports whether a pod is the leader of one of them.
func (u UnreadyWorkers) AnyLedBy(pod *corev1.Pod) bool {
	return slices.ContainsFunc(u[pod.Name], func(worker *corev1.Pod) bool { return Leads(pod, worker) })
}

func awaitsProbe(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool {
		passed := slices.ContainsFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.Name == c.Name && s.Ready })
		return (c.ReadinessProbe != nil || c.StartupProbe != nil) && !passed
	})
}
