package rollout

import (
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/podstate"
)

// RolledOut reports whether a Deployment has just the pods that it wants, all new and available.
func RolledOut(d *appsv1.Deployment) bool {
	wanted, is := ptr.Deref(d.Spec.Replicas, 1), d.Status
	return d.DeletionTimestamp == nil && is.ObservedGeneration >= d.Generation &&
		is.Replicas == wanted && is.UpdatedReplicas == wanted && is.AvailableReplicas == wanted
}

// Reroutes reports whether changing a Service could lose the pods behind it:
// the new one selects other pods, or names a port that they may not have.
func Reroutes(live, wanted *corev1.Service) bool {
	return !maps.Equal(live.Spec.Selector, wanted.Spec.Selector) ||
		slices.ContainsFunc(wanted.Spec.Ports, func(port corev1.ServicePort) bool {
			return !slices.ContainsFunc(live.Spec.Ports, func(old corev1.ServicePort) bool { return old.TargetPort == port.TargetPort })
		})
}

// MustKeepCount reports whether a Deployment may not be scaled just now. Kubernetes stops
// working on one for good if its count changes while it has Recreate and two sets of pods.
func MustKeepCount(live, wanted *appsv1.Deployment) bool {
	// A ReplicaSet that is refused its pods has none to count.
	mixed := live.Status.UpdatedReplicas != live.Status.Replicas || podstate.Refused(live) && live.Spec.Strategy.Type != wanted.Spec.Strategy.Type
	return wanted.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType && (mixed || live.Status.ObservedGeneration < live.Generation)
}

// KeepPortNames returns wanted with the names that its ports already have, except where the user
// has chosen one. kube-proxy matches endpoints by that name, so a rename refuses connections for a moment.
func KeepPortNames(live, wanted *corev1.Service, chosen []v1alpha1.ServicePort) *corev1.Service {
	kept := wanted.DeepCopy()
	ports := kept.Spec.Ports
	for i, port := range ports {
		at := slices.IndexFunc(live.Spec.Ports, func(p corev1.ServicePort) bool { return p.Port == port.Port && p.Protocol == port.Protocol })
		if at < 0 || port.Name != "" && slices.ContainsFunc(chosen, func(p v1alpha1.ServicePort) bool { return p.Name == port.Name }) {
			continue
		}
		// Among several ports, each needs a name of its own.
		name := live.Spec.Ports[at].Name
		if (name != "" || len(ports) == 1) && !slices.ContainsFunc(ports, func(p corev1.ServicePort) bool { return p.Name == name }) {
			ports[i].Name = name
		}
	}
	return kept
}
