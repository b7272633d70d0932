package diagnose

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
)

// hasOnlyProxy reports whether the pod has an agent that verifies nothing.
func (p Pod) hasOnlyProxy() bool {
	if manifest.Role(p) == "" {
		return false
	}
	config := podstate.AgentConfig(&p.Spec)
	return (config.Proxy != nil || config.Group != nil) && len(config.Models) == 0
}

// proxyCauses returns why the proxy keeps its pod from serving.
func (d *Diagnosis) proxyCauses(pod Pod) []cause.Cause {
	switch v := pod.Agent.Verdict; {
	case v != nil && v.Hung:
		return []cause.Cause{cause.New(v1alpha1.ReasonServerHung, "the server has left requests waiting without progress for proxy.hangTimeout, so the pod is replaced; "+
			"if it was only busy with a long reply that is not streamed, raise that timeout")}
	case v != nil && v.AwaitsChecks && podstate.ServerIsReady(pod.Pod):
		return []cause.Cause{cause.New(v1alpha1.ReasonInstancesProvisioning, "the canary's pod gets requests once it has passed its checks")}
	}
	return nil
}

func draining() cause.Cause {
	return cause.New(v1alpha1.ReasonDraining, "the new pod waits for an old one to finish its requests, which takes proxy.drainTimeout at most")
}

// suspending keeps a suspended server from being ready until its last pod has stopped, since maintenance may begin then.
func (d *Diagnosis) suspending() []cause.Cause {
	if !d.Server.Spec.Suspend || len(d.live) == 0 && !slices.ContainsFunc(d.Pods, d.isStopping) {
		return nil
	}
	return []cause.Cause{cause.New(v1alpha1.ReasonDraining, "the server is being suspended, and its pods finish their requests")}
}

func drains(pod *corev1.PodSpec) bool {
	return podstate.AgentConfig(pod).DrainTimeout() > 0
}

// anyDrains reports whether one of a placement's pods is draining and matches.
func (d *Diagnosis) anyDrains(placement string, match func(Pod) bool) bool {
	return slices.ContainsFunc(d.Pods, func(pod Pod) bool {
		return pod.placement() == placement && d.isStopping(pod) && drains(&pod.Spec) && match(pod)
	})
}

// awaitsDrain reports whether the rollout waits for a pod to drain, or may have until a moment ago.
// Kubernetes takes that long to use the room, or to see a pod that was refused until now.
func (d *Diagnosis) awaitsDrain(blockers []blocker) bool {
	const reactionTime = 15 * time.Second
	mayHaveDrained := slices.ContainsFunc(d.live, func(pod Pod) bool { return manifest.Role(pod) != "" })
	return slices.ContainsFunc(blockers, func(b blocker) bool {
		unplaced := b.Reason == v1alpha1.ReasonUnschedulable && mayHaveDrained || b.Reason == v1alpha1.ReasonInstancesProvisioning
		return b.Reason == v1alpha1.ReasonDraining || unplaced && !d.elapsed(b.Since.Time, reactionTime)
	})
}

// minFailedRequests keeps a few errors on a quiet server from being a warning.
const minFailedRequests = 20

// recentRequests leaves out a canary, which its analysis judges.
func (d *Diagnosis) recentRequests() (recent agentapi.Recent) {
	for _, pod := range d.live {
		if v := pod.Agent.Verdict; v != nil && !podstate.IsCanary(pod.Pod) {
			recent = recent.Plus(v.Recent)
		}
	}
	return recent
}

// proxyWarnings takes the pod of the latest revision.
func (d *Diagnosis) proxyWarnings(latest *corev1.PodSpec) (warnings []v1alpha1.Warning) {
	if d.recentRequests().MostlyFailed(minFailedRequests) {
		warnings = append(warnings, v1alpha1.Warning{
			Reason: v1alpha1.WarningRequestsFailing,
			Message: "over half of the recent requests have failed with a 5xx status, a broken reply or an error in a stream; " +
				"see the server's log, and roll back if that began with a release",
		})
	}
	if slices.ContainsFunc(d.live, func(p Pod) bool { return p.serves() && p.Agent.Verdict != nil && p.Agent.Verdict.Isolated }) {
		warnings = append(warnings, v1alpha1.Warning{
			Reason: v1alpha1.WarningPeersUnreachable,
			Message: "a pod cannot reach the server's other pods, so it serves all requests that arrive at it; " +
				"let network policies and meshes allow the proxy's port between the server's pods, or set spec.proxy.balancing to Off",
		})
	}
	if d.KeepsOldPorts {
		warnings = append(warnings, v1alpha1.Warning{
			Reason: v1alpha1.WarningNotProxied,
			Message: "the server already ran without the proxy and stays so, since the proxy moves its port; a rollout may cut requests. " +
				"Check that network policies and meshes allow the port by its name, and then set spec.proxy.enabled to true, or to false to end this warning",
		})
	}
	if podstate.AgentConfig(latest).Proxy != nil && !drains(latest) {
		warnings = append(warnings, v1alpha1.Warning{
			Reason:  v1alpha1.WarningDrainDisabled,
			Message: "the server has a preStop hook of its own, so a stopping pod does not wait for its requests; remove the hook to have it drained",
		})
	}
	if d.Latest.HasActivator() && d.desiredReplicas() == 0 && !d.Wakeable && !d.Server.Spec.Suspend {
		warnings = append(warnings, v1alpha1.Warning{
			Reason:  v1alpha1.WarningNothingWakesIt,
			Message: "requests wait at the activator, but no Autoscaler would start a pod for them; add one with minReplicas 0 and a policy that reads the load",
		})
	}
	return warnings
}
