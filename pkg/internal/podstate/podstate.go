// Package podstate answers the questions about a pod, or its Deployment, that several packages ask.
package podstate

import (
	"encoding/json"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

// Dead reports whether the pod has ended for good. Such a pod may stay in the API for days.
func Dead(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
}

// Live reports whether the pod is meant to serve: it is neither dead nor being deleted.
func Live(pod *corev1.Pod) bool { return !Dead(pod) && pod.DeletionTimestamp == nil }

// Ready reports whether the pod is live and in the Service.
func Ready(pod *corev1.Pod) bool {
	return Live(pod) && Condition(pod, corev1.PodReady).Status == corev1.ConditionTrue
}

// Condition returns one of the pod's conditions, or the zero value.
func Condition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	return find(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind })
}

// DeploymentCondition returns one of the Deployment's conditions, or the zero value.
func DeploymentCondition(d *appsv1.Deployment, kind appsv1.DeploymentConditionType) appsv1.DeploymentCondition {
	return find(d.Status.Conditions, func(c appsv1.DeploymentCondition) bool { return c.Type == kind })
}

// Refused reports whether the Deployment's last attempt to create a pod was refused.
func Refused(d *appsv1.Deployment) bool {
	failure := DeploymentCondition(d, appsv1.DeploymentReplicaFailure)
	return failure.Status == corev1.ConditionTrue && failure.Reason == "FailedCreate"
}

// TemplateHash identifies the rendered template that the pod runs.
func TemplateHash(pod *corev1.Pod) string { return pod.Annotations[v1alpha1.AnnotationTemplateHash] }

// Agent returns the agent's container. Its name is empty if the pod has no agent.
func Agent(spec *corev1.PodSpec) corev1.Container {
	return find(spec.InitContainers, func(c corev1.Container) bool { return c.Name == v1alpha1.AgentName })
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
	return find(pod.Status.InitContainerStatuses, func(s corev1.ContainerStatus) bool { return s.Name == v1alpha1.AgentName })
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
