package roster

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
)

func isRepeatable(p *corev1.Probe) bool {
	return p != nil && p.HTTPGet != nil && p.HTTPGet.Scheme != corev1.URISchemeHTTPS && p.HTTPGet.Host == ""
}

// probesOf returns the readiness probes that the pod's agent can repeat.
func probesOf(pod *corev1.Pod) (probes []agentapi.Probe) {
	for _, c := range pod.Spec.Containers {
		p := c.ReadinessProbe
		if !isRepeatable(p) {
			continue
		}
		probe := agentapi.Probe{
			Port: podstate.TargetNumber(corev1.ServicePort{TargetPort: p.HTTPGet.Port, Protocol: corev1.ProtocolTCP}, &pod.Spec), Path: p.HTTPGet.Path,
			Period: time.Duration(p.PeriodSeconds) * time.Second, Timeout: time.Duration(p.TimeoutSeconds) * time.Second,
			FailureThreshold: p.FailureThreshold, Headers: map[string][]string{},
		}
		for _, header := range p.HTTPGet.HTTPHeaders {
			probe.Headers[header.Name] = append(probe.Headers[header.Name], header.Value)
		}
		probes = append(probes, probe)
	}
	return probes
}

// awaitsProbes reports whether a pod would be ready as soon as the probes that its agent repeats had passed once.
// The agent then need not wait for a new roster, which takes a second to reach it.
func awaitsProbes(pod *corev1.Pod) bool {
	if !podstate.Live(pod) || len(pod.Spec.ReadinessGates) > 0 {
		return false
	}
	unready := slices.DeleteFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses), func(s corev1.ContainerStatus) bool {
		return s.Ready || s.Name == podstate.Agent(&pod.Spec).Name
	})
	return len(unready) > 0 && !slices.ContainsFunc(unready, func(s corev1.ContainerStatus) bool {
		// After a restart, the agent would count the failures of a probe up to its threshold, and the kubelet does not.
		return s.RestartCount > 0 || s.State.Terminated != nil ||
			!slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == s.Name && isReadyOnFirstPass(c) })
	})
}

func isReadyOnFirstPass(c corev1.Container) bool {
	ready, startup := c.ReadinessProbe, c.StartupProbe
	return isRepeatable(ready) && ready.InitialDelaySeconds == 0 && ready.SuccessThreshold <= 1 && (c.Lifecycle == nil || c.Lifecycle.PostStart == nil) &&
		(startup == nil || isRepeatable(startup) && startup.InitialDelaySeconds == 0 && startup.HTTPGet.Path == ready.HTTPGet.Path && startup.HTTPGet.Port == ready.HTTPGet.Port)
}
