package rollout

import (
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
)

// shouldDeferService keeps a Service on the pods that serve now, until the latest revision has a ready pod.
func shouldDeferService(in Input, live, wanted *corev1.Service) bool {
	if !leavesOutCanary(wanted) && slices.ContainsFunc(in.Pods, func(pod corev1.Pod) bool { return podstate.IsCanary(&pod) && podstate.Live(&pod) }) {
		return true // The canary's pods are about to be deleted.
	}
	if manifest.Replicas(in.Server) == 0 || !reroutes(live, wanted) {
		return false
	}
	available := slices.ContainsFunc(in.Objects.Deployments(), func(d *appsv1.Deployment) bool { return d.Status.AvailableReplicas > 0 })
	if manifest.BelongsTo(live, in.Server) && !available {
		return false // There is no traffic to lose.
	}
	return !available || !in.Revisions.Latest().HasReadyPod(in.Pods)
}

// reroutes reports whether changing a Service could lose the pods behind it:
// the new one selects other pods, drops a port that clients use, or names a port that the pods may not have.
func reroutes(live, wanted *corev1.Service) bool {
	dropsPort := slices.ContainsFunc(live.Spec.Ports, func(port corev1.ServicePort) bool { return manifest.FindPort(wanted, port) == nil })
	return !maps.Equal(wideSelector(live), wideSelector(wanted)) || dropsPort || hasNewTarget(live, wanted)
}

// hasNewTarget reports whether wanted has a target port that live does not.
func hasNewTarget(live, wanted *corev1.Service) bool {
	return slices.ContainsFunc(wanted.Spec.Ports, func(port corev1.ServicePort) bool {
		return !slices.ContainsFunc(live.Spec.Ports, func(old corev1.ServicePort) bool { return old.TargetPort == port.TargetPort })
	})
}

// leavesOutCanary reports whether a Service has the selector of a server with a proxy.
func leavesOutCanary(service *corev1.Service) bool {
	return service.Spec.Selector[v1alpha1.LabelServiceBackend] != ""
}

// wideSelector returns the Service's selector without the labels that narrow it: the proxy's, and that of one ReplicaSet.
func wideSelector(service *corev1.Service) map[string]string {
	selector := maps.Clone(service.Spec.Selector)
	delete(selector, v1alpha1.LabelServiceBackend)
	delete(selector, appsv1.DefaultDeploymentUniqueLabelKey)
	return selector
}

// withSelectorForPods keeps the wide selector for as long as there may be a pod without a proxy, which the narrow one would drop.
func withSelectorForPods(in Input, wanted *corev1.Service) *corev1.Service {
	dropsPod := func(pod corev1.Pod) bool { return podstate.Live(&pod) && manifest.Role(&pod) == "" }
	if !leavesOutCanary(wanted) || !slices.ContainsFunc(in.Pods, dropsPod) || storedCanary(in) != nil && heldForCanary(in) {
		return wanted
	}
	wide := wanted.DeepCopy()
	wide.Spec.Selector = wideSelector(wanted)
	return wide
}

// keepPortNames returns wanted with the names that its ports already have, except where the user
// has chosen one. kube-proxy matches endpoints by that name, so a rename refuses connections for a moment.
func keepPortNames(live, wanted *corev1.Service, chosen []v1alpha1.ServicePort) *corev1.Service {
	kept := wanted.DeepCopy()
	ports := kept.Spec.Ports
	for i, port := range ports {
		before := manifest.FindPort(live, port)
		if before == nil || port.Name != "" && slices.ContainsFunc(chosen, func(p v1alpha1.ServicePort) bool { return p.Name == port.Name }) {
			continue
		}
		// Among several ports, each needs a name of its own.
		name := before.Name
		if (name != "" || len(ports) == 1) && !slices.ContainsFunc(ports, func(p corev1.ServicePort) bool { return p.Name == name }) {
			ports[i].Name = name
		}
	}
	return kept
}
