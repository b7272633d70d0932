package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
)

const (
	// slowStep is how long a step of a healthy start may take before the status names it.
	slowStep = 5 * time.Second
	// silence is how long a pod may show no progress before the status admits that it knows no cause.
	silence = time.Minute
)

const noWarning = "It has no recent warning Event"

// waitingCause explains a pod that is not ready although nothing is known to have failed.
func (d *Diagnosis) waitingCause(pod Pod) cause.Cause {
	sandbox := podstate.Condition(pod.Pod, corev1.PodReadyToStartContainers)
	warning := d.latestWarning(pod)
	if pull := pod.pullInProgress(""); pull.Reason != "" && d.elapsed(pull.Time, slowStep) {
		return pulling(pull) // A pull that belongs to no container is that of an image volume.
	}
	if gate, closed := pod.closedReadinessGate(); closed {
		return cause.New(v1alpha1.ReasonInstancesProvisioning, "the containers are ready, but the readiness gate %q is not true; "+
			"if that lasts, check the controller that sets it, such as a load balancer's", gate.Type).With(d.quote(gate.Message))
	}
	if sandbox.Status == corev1.ConditionFalse && pod.sandboxSeen().Before(sandbox.LastTransitionTime.Time) && d.elapsed(sandbox.LastTransitionTime.Time, slowStep) {
		steps := "setting up the pod's network and volumes, or pulling its first image"
		if slices.ContainsFunc(pod.containers(), func(c container) bool { return podstate.HasPostStartHook(c.spec) }) {
			steps += ", or running a postStart hook" // The Event that would tell may have expired.
		}
		return cause.New(v1alpha1.ReasonNetworkProvisioning, "the node is %s", steps).With(warning)
	}
	if !d.elapsed(pod.lastProgress(), silence) {
		return cause.New(v1alpha1.ReasonInstancesProvisioning, "the pod is starting").With(warning)
	}
	warning = cmp.Or(warning, noWarning)
	switch scheduler := cmp.Or(pod.Spec.SchedulerName, corev1.DefaultSchedulerName); {
	case pod.Spec.NodeName == "" && scheduler != corev1.DefaultSchedulerName:
		return cause.New(v1alpha1.ReasonUnschedulable,
			"the scheduler %q has not reported on the pod; check that it runs, and the template's schedulerName", scheduler).With(warning)
	case pod.Spec.NodeName != "" && len(pod.statuses()) == 0:
		return cause.New(v1alpha1.ReasonInstancesProvisioning,
			"the kubelet of node %q has not reported on the pod; check that node", pod.Spec.NodeName).With(warning)
	}
	return cause.New(v1alpha1.ReasonInstancesProvisioning,
		"the pod is not ready, and its status does not say why; see `kubectl describe pod`").With(warning)
}

// latestWarning quotes the pod's latest warning Event, or returns "" if it has none.
func (d *Diagnosis) latestWarning(pod Pod) string {
	warning := pod.latestEvent(func(e podstate.PodEvent) bool {
		scheduledSince := pod.Spec.NodeName != "" && strings.HasPrefix(e.String(), "FailedScheduling")
		return e.IsWarning() && !scheduledSince
	})
	if warning.Reason == "" {
		return ""
	}
	return "Its latest warning is " + d.quote(warning.String())
}

// lastProgress returns the last time that the pod is known to have taken a step.
func (p Pod) lastProgress() time.Time {
	times := []time.Time{p.lastTransition(), p.sandboxSeen()}
	for _, c := range p.containers() {
		if c.State.Running != nil {
			times = append(times, c.State.Running.StartedAt.Time)
		} else if last := c.lastTermination(); last != nil {
			times = append(times, last.FinishedAt.Time)
		}
	}
	return slices.MaxFunc(times, time.Time.Compare)
}

// lastTransition returns when the pod was created or one of its conditions last changed.
func (p Pod) lastTransition() time.Time {
	last := p.CreationTimestamp.Time
	for _, c := range p.Status.Conditions {
		if c.LastTransitionTime.After(last) {
			last = c.LastTransitionTime.Time
		}
	}
	return last
}

// closedReadinessGate returns the condition of a gate, if only gates keep the pod from being ready.
func (p Pod) closedReadinessGate() (_ corev1.PodCondition, closed bool) {
	if podstate.Condition(p.Pod, corev1.ContainersReady).Status != corev1.ConditionTrue {
		return corev1.PodCondition{}, false
	}
	for _, gate := range p.Spec.ReadinessGates {
		if c := podstate.Condition(p.Pod, gate.ConditionType); c.Status != corev1.ConditionTrue {
			c.Type = gate.ConditionType
			return c, true
		}
	}
	return corev1.PodCondition{}, false
}

// slowToStart names what a container has been waiting for or doing for some time, though nothing has failed.
func (d *Diagnosis) slowToStart(c container) *cause.Cause {
	pull, hookStart, waiting := c.pod.pullInProgress(c.Name), c.hookStart(), c.waiting()
	switch {
	case !hookStart.IsZero() && d.elapsed(hookStart, slowStep):
		return new(cause.New(v1alpha1.ReasonInstancesProvisioning,
			"the postStart hook of container %q is still running; the pod cannot be ready until the hook ends", c.Name).With(runningSince(hookStart)))
	case c.runsOnce && c.State.Running != nil && d.elapsed(c.State.Running.StartedAt.Time, slowStep):
		return new(cause.New(v1alpha1.ReasonInstancesProvisioning, "init container %q is still running; the server starts once it has finished", c.Name).
			With(runningSince(c.State.Running.StartedAt.Time) + "; " + c.logCommand() + " prints its log"))
	case c.State.Waiting != nil && pull.Reason != "" && d.elapsed(pull.Time, slowStep):
		return new(pulling(pull))
	case d.repeatsMissingSource(c.pod, waiting.Message):
		return new(waitsForSource())
	case !slices.Contains([]string{"", "ContainerCreating", "PodInitializing", crashLoopBackOff}, waiting.Reason):
		return new(cause.New(v1alpha1.ReasonInstancesProvisioning, "container %q is waiting with the reason %q, which Modelkeel does not know", c.Name, waiting.Reason).
			With(strings.TrimPrefix(d.quote(waiting.Message)+". "+cmp.Or(d.latestWarning(c.pod), noWarning), ". ")))
	}
	return nil
}

// runningSince gives a time and not a duration, so that the status stays the same while the step runs.
func runningSince(start time.Time) string {
	return fmt.Sprintf("It has been running since %s", start.UTC().Format(time.RFC3339))
}
