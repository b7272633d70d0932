package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
)

// container is one container of a pod.
type container struct {
	corev1.ContainerStatus
	pod  Pod
	spec corev1.Container
	// runsOnce is true for an init container that is not a sidecar.
	runsOnce bool
}

// containers returns the containers that the kubelet has reported on, in the order in which they start.
func (p Pod) containers() (containers []container) {
	statuses := p.statuses()
	for i, spec := range slices.Concat(p.Spec.InitContainers, p.Spec.Containers) {
		if at := slices.IndexFunc(statuses, func(s corev1.ContainerStatus) bool { return s.Name == spec.Name }); at >= 0 {
			sidecar := ptr.Deref(spec.RestartPolicy, "") == corev1.ContainerRestartPolicyAlways
			containers = append(containers, container{statuses[at], p, spec, i < len(p.Spec.InitContainers) && !sidecar})
		}
	}
	return containers
}

func (d *Diagnosis) containerCauses(pod Pod) []cause.Cause {
	if disruption := podstate.Condition(pod.Pod, corev1.DisruptionTarget); disruption.Status == corev1.ConditionTrue && !podstate.Ready(pod.Pod) {
		// Its containers are being killed, which is no fault of theirs.
		return []cause.Cause{cause.New(v1alpha1.ReasonInstancesProvisioning,
			"Kubernetes is about to remove the pod (%s), and will replace it", disruption.Reason).With(d.quote(disruption.Message))}
	}
	var causes []cause.Cause
	for _, c := range pod.containers() {
		checks := []func(container) *cause.Cause{d.imageUnavailable, d.cannotStart, d.failingHook, d.killedByProbe, d.crashing, d.failingProbe, d.slowToStart}
		if c.Name == v1alpha1.AgentName {
			// The agent's verdict, or the lack of one, is the better account of its crashes and probes.
			checks = []func(container) *cause.Cause{d.imageUnavailable, d.cannotStart, d.agentOutOfMemory, d.slowToStart}
			if pod.hasOnlyProxy() {
				checks = append(checks, d.crashing)
			}
		}
		if podstate.IsFetcher(c.spec) {
			checks = []func(container) *cause.Cause{d.imageUnavailable, d.cannotStart, d.fetcherOutOfMemory, d.crashing}
			if c.State.Running == nil {
				checks = append(checks, d.slowToStart) // While it runs, it says itself what it does.
			}
		}
		// Only the first finding counts, since those of later checks would be its symptoms.
		for _, check := range checks {
			if found := check(c); found != nil {
				causes = append(causes, *found)
				break
			}
		}
	}
	return causes
}

// startErrorReasons are the reasons of a container that the runtime could not create or start.
var startErrorReasons = []string{"CreateContainerConfigError", "CreateContainerError", "RunContainerError", "StartError", "ContainerCannotRun"}

func (d *Diagnosis) cannotStart(c container) *cause.Cause {
	waiting := c.waiting()
	// A container that cannot be started cycles through waiting, terminated and backing off.
	if last := c.lastTermination(); last != nil && c.State.Running == nil && slices.Contains(startErrorReasons, last.Reason) {
		waiting = corev1.ContainerStateWaiting{Reason: last.Reason, Message: last.Message}
	}
	switch {
	case waiting.Reason == "PreCreateHookError" || waiting.Reason == "PreStartHookError": // These hooks are the kubelet's own.
		return new(cause.New(v1alpha1.ReasonConfigurationError,
			"the kubelet could not assign CPUs or memory to container %q; check the node's CPU and memory managers", c.Name).With(d.quote(waiting.Message)))
	case slices.Contains(startErrorReasons, waiting.Reason) && !d.repeatsMissingSource(c.pod, waiting.Message):
		return new(cause.New(v1alpha1.ReasonConfigurationError, "container %q cannot be started with the settings in the template", c.Name).
			With(d.quote(waiting.Message)))
	}
	return nil
}

// waiting returns why the container waits, or the zero value.
func (c container) waiting() corev1.ContainerStateWaiting {
	return ptr.Deref(c.State.Waiting, corev1.ContainerStateWaiting{})
}

// lastTermination returns how the container last ended, or nil.
func (c container) lastTermination() *corev1.ContainerStateTerminated {
	return cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated)
}

// latestEvent returns the container's latest Event with a reason and about a probe, which may be "". Else it returns the zero value.
func (c container) latestEvent(reason, probe string) podstate.PodEvent {
	return c.pod.latestEvent(func(e podstate.PodEvent) bool { return e.Container == c.Name && e.Reason == reason && e.Probe == probe })
}

func (c container) logCommand(flags ...string) string {
	return fmt.Sprintf("`kubectl logs -n %s %s -c %s`", c.pod.Namespace, c.pod.Name, strings.Join(append([]string{c.Name}, flags...), " "))
}
