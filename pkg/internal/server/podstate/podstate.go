// Package podstate answers the questions about a pod that several packages ask.
package podstate

import (
	"encoding/json"
	"net"
	"regexp"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

// Dead reports whether the pod has ended for good. Such a pod may stay in the API for days.
func Dead(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
}

// Live reports whether the pod is meant to serve: it is neither dead nor being deleted.
func Live(pod *corev1.Pod) bool { return !Dead(pod) && pod.DeletionTimestamp == nil }

// CleanupTime is how long after the end of its grace period a pod may take to go. After that its node is taken to be lost.
const CleanupTime = 30 * time.Second

// Stopping reports whether a pod is being deleted and will free its room on a node, as its grace period is not long over.
func Stopping(pod *corev1.Pod, now time.Time) bool {
	return pod.DeletionTimestamp != nil && pod.Spec.NodeName != "" && !Dead(pod) && now.Before(pod.DeletionTimestamp.Add(CleanupTime))
}

// MayRun reports whether a pod is live, or is still stopping.
func MayRun(pod *corev1.Pod, now time.Time) bool { return Live(pod) || Stopping(pod, now) }

// ServesAsStable reports whether a pod is ready, and is neither a canary's nor a worker.
func ServesAsStable(pod corev1.Pod) bool { return Ready(&pod) && !IsCanary(&pod) && !IsWorker(&pod) }

// Ready reports whether the pod is live and in the Service.
func Ready(pod *corev1.Pod) bool {
	return Live(pod) && Condition(pod, corev1.PodReady).Status == corev1.ConditionTrue
}

// Initialized reports whether the pod's init containers have let its containers start.
func Initialized(pod *corev1.Pod) bool {
	return Condition(pod, corev1.PodInitialized).Status == corev1.ConditionTrue
}

// Condition returns one of the pod's conditions, or the zero value.
func Condition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	return find(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind })
}

// HasRoomAndIsNotReady reports whether the pod has a node, and is starting, failing or stopping there.
func HasRoomAndIsNotReady(pod *corev1.Pod) bool {
	return Condition(pod, corev1.PodScheduled).Status == corev1.ConditionTrue && !Ready(pod)
}

// WaitsForVolume matches the scheduler's words for a claim that no node is to blame for.
var WaitsForVolume = regexp.MustCompile(`unbound immediate PersistentVolumeClaims|waiting for ephemeral volume controller|persistentvolumeclaim "[^"]*" not found`)

// UnschedulableSince returns when the scheduler first found no node with room for the pod, or the zero time.
func UnschedulableSince(pod *corev1.Pod) time.Time {
	c := Condition(pod, corev1.PodScheduled)
	if c.Status != corev1.ConditionFalse || c.Reason != corev1.PodReasonUnschedulable || WaitsForVolume.MatchString(c.Message) {
		return time.Time{}
	}
	return c.LastTransitionTime.Time
}

// TemplateHash identifies the rendered template that the pod runs.
func TemplateHash(pod *corev1.Pod) string { return pod.Annotations[v1alpha1.AnnotationTemplateHash] }

// IsCanary reports whether the pod is a canary's.
func IsCanary(pod *corev1.Pod) bool { return pod.Labels[v1alpha1.LabelRole] == v1alpha1.RoleCanary }

// Agent returns the agent's container, which is a sidecar except in the activator. Its name is empty if the pod has no agent.
func Agent(spec *corev1.PodSpec) corev1.Container {
	return find(slices.Concat(spec.InitContainers, spec.Containers), func(c corev1.Container) bool { return c.Name == v1alpha1.AgentName })
}

// AgentAddress returns the host and port of the pod's agent, or "" if it has none.
func AgentAddress(pod *corev1.Pod) string {
	ports := Agent(&pod.Spec).Ports
	if pod.Status.PodIP == "" || len(ports) == 0 {
		return ""
	}
	return net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(int(ports[0].ContainerPort)))
}

// OwnGracePeriod returns the pod's grace period in seconds, without the time that was added to it for draining.
func OwnGracePeriod(spec *corev1.PodSpec) int64 {
	return ptr.Deref(spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds) - int64(AgentConfig(spec).DrainTimeout()/time.Second)
}

// AgentConfig returns the settings of the pod's agent. They are empty if it has none, or if they cannot be read.
func AgentConfig(spec *corev1.PodSpec) (config agentapi.Config) {
	variable := find(Agent(spec).Env, func(v corev1.EnvVar) bool { return v.Name == agentapi.EnvConfig })
	if json.Unmarshal([]byte(variable.Value), &config) != nil {
		return agentapi.Config{}
	}
	return config
}

// AgentStatus returns the status of the agent's container, or the zero value.
func AgentStatus(pod *corev1.Pod) corev1.ContainerStatus {
	statuses := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
	return find(statuses, func(s corev1.ContainerStatus) bool { return s.Name == v1alpha1.AgentName })
}

// IsFetcher tells the fetcher from a user's container of the same name, which a pod without a source may have.
func IsFetcher(c corev1.Container) bool {
	return c.Name == v1alpha1.FetcherName && slices.Equal(c.Command, []string{agentapi.FetcherProgram})
}

// FetcherStatus returns the status of the fetcher's container, or the zero value.
func FetcherStatus(pod *corev1.Pod) corev1.ContainerStatus {
	if !slices.ContainsFunc(pod.Spec.InitContainers, IsFetcher) {
		return corev1.ContainerStatus{}
	}
	return find(pod.Status.InitContainerStatuses, func(s corev1.ContainerStatus) bool { return s.Name == v1alpha1.FetcherName })
}

func find[T any](items []T, match func(T) bool) (found T) {
	if i := slices.IndexFunc(items, match); i >= 0 {
		return items[i]
	}
	return found
}

// ServerIsReady reports whether the pod's regular containers are ready, whatever its agent says.
func ServerIsReady(pod *corev1.Pod) bool {
	statuses := pod.Status.ContainerStatuses
	return len(statuses) > 0 && !slices.ContainsFunc(statuses, func(s corev1.ContainerStatus) bool { return !s.Ready })
}
