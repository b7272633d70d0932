package rollout

import (
	"cmp"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
)

// withInterimTargets returns the Service as it must be while some pods lack the name of a target port.
//
// If only the name were changed, Kubernetes would take the port from the old pods' EndpointSlice and give it to the
// new pods' in two writes, in either order. A kube-proxy that syncs between them refuses connections for up to a second.
// So the Service either reaches both sets of pods by the port's number, or selects only the new ones.
func withInterimTargets(in Input, live, wanted *corev1.Service) *corev1.Service {
	lacksATarget := func(pod corev1.Pod) bool {
		return slices.ContainsFunc(wanted.Spec.Ports, func(port corev1.ServicePort) bool { return podstate.TargetNumber(port, &pod.Spec) == 0 })
	}
	deployments := in.Revisions.Latest().Deployments()
	if len(deployments) == 0 || !slices.ContainsFunc(in.Pods, lacksATarget) && !slices.ContainsFunc(in.Activators, lacksATarget) {
		return wanted
	}
	selector := labels.SelectorFromSet(wanted.Spec.Selector)
	pods := slices.DeleteFunc(slices.Concat(in.Pods, in.Activators), func(pod corev1.Pod) bool {
		return !mayRun(in, &pod) || !selector.Matches(labels.Set(pod.Labels))
	})
	service := wanted.DeepCopy()
	for i, port := range service.Spec.Ports {
		number, before := podstate.TargetNumber(port, &deployments[0].Spec.Template.Spec), manifest.FindPort(live, port)
		if before != nil && isOnlyRenamed(*before, port, number, pods) {
			service.Spec.Ports[i].TargetPort = intstr.FromInt32(number)
		}
	}
	if hash := replicaSetToSelect(in, live, service, pods); hash != "" {
		service.Spec.Selector[appsv1.DefaultDeploymentUniqueLabelKey] = hash
	}
	return service
}

// isOnlyRenamed reports whether a pod lacks the new name of a port's target, although all pods are reached at the same number.
func isOnlyRenamed(before, after corev1.ServicePort, number int32, pods []corev1.Pod) bool {
	lacksName := func(pod corev1.Pod) bool { return podstate.TargetNumber(after, &pod.Spec) == 0 }
	differs := func(pod corev1.Pod) bool {
		return cmp.Or(podstate.TargetNumber(after, &pod.Spec), podstate.TargetNumber(before, &pod.Spec)) != number
	}
	return slices.ContainsFunc(pods, lacksName) && !slices.ContainsFunc(pods, differs)
}

// replicaSetToSelect returns the pod-template-hash of ready new pods, while there are old pods that no port of the Service reaches.
// A selector cannot name two ReplicaSets. So once the ports have changed, it returns "" if that would leave out a pod that can serve.
func replicaSetToSelect(in Input, live, wanted *corev1.Service, pods []corev1.Pod) string {
	// Clients of a headless Service dial the pods themselves. A proxy's port keeps its number, and the activator must stay selected.
	if wanted.Spec.ClusterIP == corev1.ClusterIPNone || leavesOutCanary(wanted) {
		return ""
	}
	var hasUnreached bool
	var serving, latest []string
	for _, pod := range pods {
		hash := pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
		switch {
		case !slices.ContainsFunc(wanted.Spec.Ports, func(port corev1.ServicePort) bool { return podstate.TargetNumber(port, &pod.Spec) != 0 }):
			hasUnreached = true
		case podstate.Ready(&pod):
			serving = append(serving, hash)
			if in.Revisions.Latest().HasTemplateOf(&pod) {
				latest = append(latest, hash)
			}
		}
	}
	if !hasUnreached || len(latest) == 0 || slices.Min(serving) != slices.Max(serving) && !hasNewTarget(live, wanted) {
		return ""
	}
	return slices.Min(latest)
}

// standInService returns the live Service as its own revision has it, or nil if it has no interim targets or that revision is gone.
// A Service must not wait for a later revision with them: a number would also lead to that revision's pods, which may not listen there or may have a gate.
func standInService(in Input, live *corev1.Service) *corev1.Service {
	_, narrowed := live.Spec.Selector[appsv1.DefaultDeploymentUniqueLabelKey]
	byNumber := slices.ContainsFunc(live.Spec.Ports, func(port corev1.ServicePort) bool { return port.TargetPort.Type == intstr.Int })
	stored := in.Revisions.Find(manifest.AppliedRevision(live)).Service()
	if !narrowed && !byNumber || stored == nil || !manifest.BelongsTo(live, in.Server) {
		return nil
	}
	service := keepPortNames(live, stored, nil)
	service.Spec.Selector = maps.Clone(live.Spec.Selector)
	delete(service.Spec.Selector, appsv1.DefaultDeploymentUniqueLabelKey)
	return service
}

// UndoInterimTargets changes the Services among objects that were read back from the cluster, so that no revision stores interim targets.
func UndoInterimTargets(objects manifest.Set) {
	var declared []corev1.ContainerPort
	for _, d := range objects.Deployments() {
		for _, c := range d.Spec.Template.Spec.Containers {
			declared = append(declared, c.Ports...)
		}
	}
	for _, service := range objects.Services() {
		delete(service.Spec.Selector, appsv1.DefaultDeploymentUniqueLabelKey)
		for i, port := range service.Spec.Ports {
			isTarget := func(p corev1.ContainerPort) bool {
				return p.Name != "" && p.ContainerPort == port.TargetPort.IntVal && podstate.Protocol(p) == port.Protocol
			}
			if at := slices.IndexFunc(declared, isTarget); at >= 0 {
				service.Spec.Ports[i].TargetPort = intstr.FromString(declared[at].Name)
			}
		}
	}
}
