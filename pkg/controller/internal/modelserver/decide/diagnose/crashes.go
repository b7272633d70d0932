package diagnose

import (
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
)

// Reasons in a container's state.
const (
	oomKilled        = "OOMKilled"
	crashLoopBackOff = "CrashLoopBackOff"
	// restartingAll is given to every container of a pod once one has matched a restart rule with the action RestartAllContainers.
	restartingAll = "RestartingAllContainers"
)

// restartTime is how soon the kubelet restarts a container that has ended for the first time, at the latest.
const restartTime = 10 * time.Second

// endIsUnknown reports whether the node has lost track of a container, as after its own restart. The exit code is then made up.
func endIsUnknown(end *corev1.ContainerStateTerminated) bool {
	return end != nil && (end.Reason == "ContainerStatusUnknown" || end.Reason == "Unknown")
}

// unrecoveredTermination returns the container's last termination, or nil if the container has recovered from it.
// A container in a crash loop runs now and then, and may even be ready. It has recovered once a run outlasts the one before.
func (d *Diagnosis) unrecoveredTermination(c container) *corev1.ContainerStateTerminated {
	last := c.lastTermination()
	if last == nil || c.runsOnce && last.ExitCode == 0 || c.endedBlamelessly(last) {
		return nil
	}
	lived, started := last.FinishedAt.Sub(last.StartedAt.Time), c.hookStart()
	if c.State.Running != nil {
		started = c.State.Running.StartedAt.Time
	}
	if !started.IsZero() && (c.Ready && lived >= time.Minute || d.elapsed(started, min(lived, 10*time.Minute)+restartTime)) {
		return nil
	}
	return last
}

// endedBlamelessly reports whether a run was ended by the node's restart, or to resize the container or change its image.
func (c container) endedBlamelessly(last *corev1.ContainerStateTerminated) bool {
	planned := c.latestEvent(podstate.Killing, "")
	return endIsUnknown(last) && c.State.Terminated == nil && c.waiting().Reason != crashLoopBackOff ||
		planned.Reason != "" && !planned.Time.Before(last.StartedAt.Time) && !planned.Time.After(last.FinishedAt.Time)
}

func (d *Diagnosis) crashing(c container) *cause.Cause {
	last := d.unrecoveredTermination(c)
	switch {
	case c.waiting().Reason == crashLoopBackOff && (c.lastTermination() == nil || endIsUnknown(last)):
		return new(cause.New(v1alpha1.ReasonInstanceCrashing, "container %q keeps ending, and its node no longer knows how it last ended", c.Name).
			With(d.latestWarning(c.pod)))
	case last == nil:
		return nil
	case last.Reason == oomKilled:
		return new(c.outOfMemory())
	case last.Reason == restartingAll:
		return new(cause.New(v1alpha1.ReasonInstanceCrashing, "a container has ended, and its restartPolicyRules restart all of the pod's containers").
			With(d.quote(podstate.Condition(c.pod.Pod, corev1.AllContainersRestarting).Message)))
	case c.State.Terminated != nil && c.hookStart().IsZero() && (c.RestartCount == 0 || c.mayStayEnded()) && d.elapsed(last.FinishedAt.Time, restartTime):
		return new(cause.New(v1alpha1.ReasonInstanceCrashing,
			"container %q ended with exit code %d, and the kubelet does not restart it; delete the pod", c.Name, last.ExitCode).With(d.logTail(last.Message)))
	case endIsUnknown(last):
		return nil // The kubelet is about to restart it.
	}
	return new(cause.New(v1alpha1.ReasonInstanceCrashing, "container %q keeps ending with exit code %d", c.Name, last.ExitCode).With(d.describeLog(c, last)))
}

// mayStayEnded reports whether the container has ended, and its own restartPolicy does not ask for a restart.
func (c container) mayStayEnded() bool {
	end, policy := c.State.Terminated, c.spec.RestartPolicy
	return end != nil && policy != nil &&
		(*policy == corev1.ContainerRestartPolicyNever || *policy == corev1.ContainerRestartPolicyOnFailure && end.ExitCode == 0)
}

// outOfMemory names each limit that the container can have met. The status does not tell which one it was.
func (c container) outOfMemory() cause.Cause {
	own, limited := memoryLimit(&c.spec.Resources)
	if actual, known := memoryLimit(c.Resources); known {
		own, limited = actual, true // It differs from the spec while a resize is pending.
	}
	switch ofPod, podLimited := memoryLimit(c.pod.Spec.Resources); {
	case limited && podLimited:
		return cause.New(v1alpha1.ReasonOutOfMemory,
			"container %q ran out of memory at its limit of %s, or at the pod's limit of %s; raise the one that it reached", c.Name, own, ofPod)
	case limited:
		return cause.New(v1alpha1.ReasonOutOfMemory, "container %q ran out of memory at its limit of %s; raise that", c.Name, own)
	case podLimited:
		return podOutOfMemory(c.Name, ofPod)
	}
	return cause.New(v1alpha1.ReasonOutOfMemory, "container %q was killed as its node ran out of memory; raise its memory request", c.Name)
}

func podOutOfMemory(container, limit string) cause.Cause {
	return cause.New(v1alpha1.ReasonOutOfMemory,
		"container %q ran out of memory at the pod's limit of %s, which its containers share; raise the limit in spec.template.spec.resources", container, limit)
}

func memoryLimit(resources *corev1.ResourceRequirements) (limit string, limited bool) {
	if resources == nil {
		return "", false
	}
	quantity := resources.Limits[corev1.ResourceMemory]
	return quantity.String(), !quantity.IsZero()
}

// describeLog gives the command for the log of a run that has ended, and that log's end.
func (d *Diagnosis) describeLog(c container, last *corev1.ContainerStateTerminated) string {
	text := c.logCommand("--previous") + " prints its whole log"
	if tail := d.logTail(last.Message); tail != "" {
		text += ", which ends: " + tail
	}
	return text
}

var errorLine = regexp.MustCompile(`(?i)error|fatal|panic|exception`)

// logTail returns a log's last lines. A server often names its error and then logs more while
// it shuts down, so the first line that looks like an error is kept too.
func (d *Diagnosis) logTail(log string) string {
	const lastLines, lineLength = 3, 160
	if d.Redact != nil {
		log = d.Redact(log) // A value may span lines.
	}
	lines := slices.DeleteFunc(strings.Split(log, "\n"), func(line string) bool { return strings.TrimSpace(line) == "" })
	from := max(0, len(lines)-lastLines)
	kept := slices.Clone(lines[from:])
	if i := slices.IndexFunc(lines[:from], errorLine.MatchString); i >= 0 {
		kept = slices.Insert(kept, 0, lines[i], "…")
	}
	for i, line := range kept {
		kept[i] = d.quote(strings.ToValidUTF8(line[:min(len(line), lineLength)], ""))
	}
	return strings.Join(kept, " ⏎ ")
}
