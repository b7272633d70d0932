package service

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
	"github.com/modelkeel/modelkeel/pkg/internal/server/revision"
	"github.com/modelkeel/modelkeel/pkg/internal/server/workload"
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
	latest := in.Revisions.Latest()
	if len(latest.Workloads()) == 0 || !slices.ContainsFunc(in.Pods, lacksATarget) && !slices.ContainsFunc(in.Activators, lacksATarget) {
		return wanted
	}
	selector := labels.SelectorFromSet(wanted.Spec.Selector)
	pods := slices.DeleteFunc(slices.Concat(in.Pods, in.Activators), func(pod corev1.Pod) bool {
		return !podstate.MayRun(&pod, in.Now) || !selector.Matches(labels.Set(pod.Labels))
	})
	service := wanted.DeepCopy()
	for i, port := range service.Spec.Ports {
		number, before := podstate.TargetNumber(port, &latest.Workloads()[0].Template.Spec), manifest.FindPort(live, port)
		if before != nil && isOnlyRenamed(*before, port, number, pods) {
			service.Spec.Ports[i].TargetPort = intstr.FromInt32(number)
		}
	}
	if hash := replicaSetToSelect(latest, live, service, pods); hash != "" {
		service.Spec.Selector[workload.LabelPodSet] = hash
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
// Once the Service has its new ports, it returns "" if selecting only those pods would leave out a pod that still serves.
func replicaSetToSelect(latest *revision.Revision, live, wanted *corev1.Service, pods []corev1.Pod) string {
	// Clients of a headless Service dial the pods themselves. A proxy's port keeps its number, and the activator must stay selected.
	if wanted.Spec.ClusterIP == corev1.ClusterIPNone || SelectsProxiedPods(wanted) {
		return ""
	}
	var hasUnreached bool
	var serving, updated []string
	for _, pod := range pods {
		hash := pod.Labels[workload.LabelPodSet]
		switch {
		case !slices.ContainsFunc(wanted.Spec.Ports, func(port corev1.ServicePort) bool { return podstate.TargetNumber(port, &pod.Spec) != 0 }):
			hasUnreached = true
		case podstate.Ready(&pod):
			serving = append(serving, hash)
			if latest.HasTemplateOf(&pod) {
				updated = append(updated, hash)
			}
		}
	}
	if !hasUnreached || len(updated) == 0 || slices.Min(serving) != slices.Max(serving) && !hasNewTarget(live, wanted) {
		return ""
	}
	return slices.Min(updated)
}

// withoutInterimTargets returns the live Service as its own revision stores it, or nil if it has no interim targets or stored is nil.
// A Service must not wait for a later revision with them: a number would also lead to that revision's pods, which may not listen there or may have a gate.
func withoutInterimTargets(live, stored *corev1.Service) *corev1.Service {
	_, narrowed := live.Spec.Selector[workload.LabelPodSet]
	byNumber := slices.ContainsFunc(live.Spec.Ports, func(port corev1.ServicePort) bool { return port.TargetPort.Type == intstr.Int })
	if !narrowed && !byNumber || stored == nil {
		return nil
	}
	service := keepPortNames(live, stored, nil)
	service.Spec.Selector = maps.Clone(live.Spec.Selector)
	delete(service.Spec.Selector, workload.LabelPodSet)
	return service
}

// UndoInterimTargets changes the Services among objects that were read back from the cluster, so that no revision stores interim targets.
func UndoInterimTargets(objects manifest.Set) {
	var declared []corev1.ContainerPort
	for _, w := range workload.In(objects) {
		for _, c := range w.Template.Spec.Containers {
			declared = append(declared, c.Ports...)
		}
	}
	for _, service := range objects.Services() {
		delete(service.Spec.Selector, workload.LabelPodSet)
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
