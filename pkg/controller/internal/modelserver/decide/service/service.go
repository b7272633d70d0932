// Package service decides what a server's Service looks like during a rollout, so that it always leads to a pod that serves.
package service

import (
	"maps"
	"net"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
	"github.com/modelkeel/modelkeel/pkg/internal/server/revision"
	"github.com/modelkeel/modelkeel/pkg/internal/server/workload"
)

// Input is what a Service's form depends on.
type Input struct {
	Server    *v1alpha1.ModelServer
	Revisions revision.State
	// Workloads are those of the stable pods, as they run.
	Workloads workload.List
	// Pods run the server, as stable pods or as a canary. Activators are the activator's.
	Pods, Activators []corev1.Pod
	// HasCanary is true while a canary has pods that the Service must leave out, or is about to have them.
	HasCanary bool
	Now       time.Time
}

// Update is what to write for the latest revision's Service.
type Update struct {
	Desired *corev1.Service
	// Deferred is true if the live Service is to stay as it is for now.
	Deferred bool
	// StandsIn is true if Desired is from the live Service's own revision, because the latest revision's must wait.
	StandsIn bool
}

// Plan takes the latest revision's Service, and the live one of that name or nil.
func Plan(in Input, stored, live *corev1.Service) Update {
	wanted := stored
	if !in.HasCanary {
		wanted = withSelectorForPods(stored, in.Pods)
	}
	if live == nil {
		return Update{Desired: wanted}
	}
	wanted = withInterimTargets(in, live, wanted)
	deferred := shouldDefer(in, live, wanted)
	if deferred && manifest.BelongsTo(live, in.Server) {
		if earlier := withoutInterimTargets(live, in.Revisions.Find(manifest.AppliedRevision(live)).Service()); earlier != nil {
			return Update{Desired: earlier, StandsIn: true}
		}
	}
	return Update{Desired: keepPortNames(live, wanted, in.Server.Spec.Service.Ports), Deferred: deferred}
}

// shouldDefer keeps a Service on the pods that serve now, until the latest revision has a ready pod.
func shouldDefer(in Input, live, wanted *corev1.Service) bool {
	if !SelectsProxiedPods(wanted) && slices.ContainsFunc(in.Pods, func(pod corev1.Pod) bool { return podstate.IsCanary(&pod) && podstate.Live(&pod) }) {
		return true // The canary's pods are about to be deleted.
	}
	if manifest.Replicas(in.Server) == 0 || !reroutes(live, wanted) {
		return false
	}
	available := slices.ContainsFunc(in.Workloads, func(w *workload.Workload) bool { return w.Status.Available > 0 })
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

// wideSelector returns the Service's selector without the labels that narrow it: the proxy's, and that of one ReplicaSet.
func wideSelector(service *corev1.Service) map[string]string {
	selector := maps.Clone(service.Spec.Selector)
	delete(selector, v1alpha1.LabelServiceBackend)
	delete(selector, workload.LabelPodSet)
	return selector
}

// SelectsProxiedPods reports whether a Service selects only the stable pods that have a proxy, and the activator. It then leaves out a canary.
func SelectsProxiedPods(service *corev1.Service) bool {
	return service.Spec.Selector[v1alpha1.LabelServiceBackend] != ""
}

// withSelectorForPods keeps the wide selector for as long as there may be a pod without a proxy, which the narrow one would drop.
func withSelectorForPods(wanted *corev1.Service, pods []corev1.Pod) *corev1.Service {
	lacksProxy := func(pod corev1.Pod) bool { return podstate.Live(&pod) && manifest.Role(&pod) == "" }
	if !SelectsProxiedPods(wanted) || !slices.ContainsFunc(pods, lacksProxy) {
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

// ForwardingAddress returns the cluster IP and the proxied port of a canary's or the activator's Service, or "" if that does not exist yet.
// An address needs no DNS, which a network policy may forbid.
func ForwardingAddress(rendered, live manifest.Set) string {
	for _, wanted := range rendered.Services() {
		existing, exists := live.Find(wanted).(*corev1.Service)
		if port, proxied := podstate.ProxiedPort(wanted, &workload.In(rendered)[0].Template.Spec); exists && proxied {
			return net.JoinHostPort(existing.Spec.ClusterIP, strconv.Itoa(int(port.Port)))
		}
	}
	return ""
}
