package diagnose

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/podstate"
)

var (
	imageTrouble  = []string{"ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "ImageInspectError", "RegistryUnavailable"}
	configTrouble = []string{"CreateContainerConfigError", "CreateContainerError", "RunContainerError", "StartError", "ContainerCannotRun"}
)

// oomKilled is the reason that the runtime gives for a container that was killed for memory.
const oomKilled = "OOMKilled"

// container is one container of a pod.
type container struct {
	corev1.ContainerStatus
	pod  Pod
	spec corev1.Container
	// runsOnce is true of a plain init container.
	runsOnce bool
}

func (d *diagnosis) containerCauses(pod Pod) []cause.Cause {
	var causes []cause.Cause
	statuses := pod.statuses()
	for i, spec := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		at := slices.IndexFunc(statuses, func(s corev1.ContainerStatus) bool { return s.Name == spec.Name })
		if at < 0 {
			continue
		}
		c := container{statuses[at], pod, spec, i < len(pod.Spec.InitContainers) && spec.RestartPolicy == nil}
		checks := []func(container) *cause.Cause{d.cannotStart, d.killedByProbe, d.crashing, d.failingProbe}
		if spec.Name == v1alpha1.AgentName {
			// The agent's verdict, or the lack of one, is the better account of its crashes and probes.
			checks = []func(container) *cause.Cause{d.cannotStart, d.agentOutOfMemory}
		}
		// Each is a symptom of the one before.
		for _, check := range checks {
			if found := check(c); found != nil {
				causes = append(causes, *found)
				break
			}
		}
	}
	return causes
}

func (d *diagnosis) cannotStart(c container) *cause.Cause {
	waiting := *cmp.Or(c.State.Waiting, &corev1.ContainerStateWaiting{})
	// One that cannot be started is in turn waiting, ended and backing off.
	if last := c.lastEnd(); last != nil && c.State.Running == nil && slices.Contains(configTrouble, last.Reason) {
		waiting = corev1.ContainerStateWaiting{Reason: last.Reason, Message: last.Message}
	}
	switch {
	case slices.Contains(imageTrouble, waiting.Reason):
		advice := "check its name and the pull secrets"
		if len(d.AbsentPullSecrets) > 0 {
			advice = fmt.Sprintf("the likely cause is that the pull Secret %q does not exist", d.AbsentPullSecrets[0])
		}
		// The status alternates between the error and the back-off; the Event holds still.
		pull := c.pod.note(func(n podstate.PodEvent) bool { return n.Reason == podstate.Failed && n.Container == c.Name })
		return new(cause.New(v1alpha1.ReasonImageUnavailable, "container %q cannot get its image %q; %s", c.Name, c.spec.Image, advice).
			With(d.quote(cmp.Or(pull.Message, waiting.Message))))
	case slices.Contains(configTrouble, waiting.Reason) && !d.isAboutSource(c.pod, waiting.Message):
		return new(cause.New(v1alpha1.ReasonConfigurationError, "container %q cannot be started as the template has it", c.Name).
			With(d.quote(waiting.Message)))
	}
	return nil
}

// lastEnd returns how the container last ended, or nil.
func (c container) lastEnd() *corev1.ContainerStateTerminated {
	return cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated)
}

// unrecovered returns the container's last end, if that still is its trouble. A crash
// loop runs now and then, and may even be ready; it is over once a run outlasts the one before.
func (d *diagnosis) unrecovered(c container) *corev1.ContainerStateTerminated {
	last := c.lastEnd()
	if last == nil || c.runsOnce && last.ExitCode == 0 {
		return nil
	}
	if running := c.State.Running; running != nil {
		lived := last.FinishedAt.Sub(last.StartedAt.Time)
		if c.Ready && lived >= time.Minute || d.lasted(running.StartedAt.Time, min(lived, 10*time.Minute)+10*time.Second) {
			return nil
		}
	}
	return last
}

// killedByProbe comes before crashing, as the exit code is then only how the server took the signal.
func (d *diagnosis) killedByProbe(c container) *cause.Cause {
	kill := c.pod.note(func(n podstate.PodEvent) bool { return n.Reason == podstate.Killing && n.Container == c.Name })
	last := d.unrecovered(c)
	switch {
	case kill.Reason == "":
		return nil
	case c.State.Running != nil && kill.Time.After(c.State.Running.StartedAt.Time):
	// The kubelet forgets how a run ended once it has removed its container.
	case c.State.Running != nil && c.RestartCount > 0 && c.lastEnd() == nil && !d.lasted(kill.Time, time.Minute):
	case last == nil, last.Reason == oomKilled:
		return nil
	case kill.Time.Before(last.StartedAt.Time) && !c.looksKilled(last, kill.Probe):
		return nil
	}
	advice := "if it is only slow to load, give it a startup probe"
	if kill.Probe == "startup" {
		advice = "if it is only slow to load, raise the probe's failureThreshold"
	}
	failure := c.pod.note(func(n podstate.PodEvent) bool {
		return n.Reason == podstate.Unhealthy && n.Container == c.Name && n.Probe == kill.Probe
	})
	found := cause.New(v1alpha1.ReasonProbeFailing, "the %s probe kills container %q; %s", kill.Probe, c.Name, advice).With(d.quote(failure.Message))
	found.Kills = true
	return &found
}

// looksKilled reports whether a run ended as a probe would have ended it: by a signal, or
// after just the time that the probe allows. Events are rationed, so most kills are never told of.
func (c container) looksKilled(last *corev1.ContainerStateTerminated, kind string) bool {
	probe := map[string]*corev1.Probe{"liveness": c.spec.LivenessProbe, "startup": c.spec.StartupProbe}[kind]
	if probe == nil || slices.Contains([]int32{0, 137, 143}, last.ExitCode) {
		return probe != nil
	}
	lived, tries := last.FinishedAt.Sub(last.StartedAt.Time).Seconds(), float64(probe.FailureThreshold)
	soonest := float64(probe.InitialDelaySeconds) + (tries-1)*float64(probe.PeriodSeconds)
	grace := float64(ptr.Deref(c.pod.Spec.TerminationGracePeriodSeconds, 0))
	return soonest <= lived && lived <= soonest+2*float64(probe.PeriodSeconds)+tries*float64(probe.TimeoutSeconds)+grace
}

// restartTime is how soon the kubelet restarts a container that has ended for the first time, at the latest.
const restartTime = 10 * time.Second

func (d *diagnosis) crashing(c container) *cause.Cause {
	last := d.unrecovered(c)
	switch {
	case last == nil:
		return nil
	case last.Reason == oomKilled:
		if limit, ok := c.spec.Resources.Limits[corev1.ResourceMemory]; ok {
			return new(cause.New(v1alpha1.ReasonOutOfMemory, "container %q ran out of memory at its limit of %s; raise that", c.Name, &limit))
		}
		return new(cause.New(v1alpha1.ReasonOutOfMemory, "container %q was killed as its node ran out of memory; raise its memory request", c.Name))
	case c.State.Terminated != nil && c.RestartCount == 0 && d.lasted(last.FinishedAt.Time, restartTime):
		return new(cause.New(v1alpha1.ReasonInstanceCrashing,
			"container %q ended with exit code %d, and the kubelet does not restart it; delete the pod", c.Name, last.ExitCode).With(d.tail(last.Message)))
	}
	whole := fmt.Sprintf("`kubectl logs -n %s %s -c %s --previous` prints its whole log", c.pod.Namespace, c.pod.Name, c.Name)
	if tail := d.tail(last.Message); tail != "" {
		whole += ", which ends: " + tail
	}
	return new(cause.New(v1alpha1.ReasonInstanceCrashing, "container %q keeps ending with exit code %d", c.Name, last.ExitCode).With(whole))
}

var errorLine = regexp.MustCompile(`(?i)error|fatal|panic|exception`)

// tail returns a log's last lines. A server often names its error and then
// chatters while it shuts down, so the first line that sounds like one is kept too.
func (d *diagnosis) tail(log string) string {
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

var (
	loading    = regexp.MustCompile(`connection refused|statuscode: 503|NOT_SERVING|failed to connect service`)
	httpStatus = regexp.MustCompile(`statuscode: \d+`)
)

// firstAnswer is how long a new container has before a failure that may mean loading counts: a command's, or a timeout.
const firstAnswer = 15 * time.Second

func (d *diagnosis) failingProbe(c container) *cause.Cause {
	if c.Ready || c.runsOnce || c.State.Running == nil {
		return nil
	}
	started := c.State.Running.StartedAt.Time
	probe := "readiness"
	if c.Started != nil && !*c.Started {
		probe = "startup"
	}
	// The pod's containers were last all ready after this one started.
	unready := podstate.Condition(c.pod.Pod, corev1.ContainersReady).LastTransitionTime.Time
	wasReady := unready.After(started)
	failure := c.pod.note(func(n podstate.PodEvent) bool {
		return n.Reason == podstate.Unhealthy && n.Container == c.Name && n.Probe == probe && !n.Time.Before(started)
	})
	isLoading := failure.Reason == "" || loading.MatchString(failure.Message) ||
		!httpStatus.MatchString(failure.Message) && !d.lasted(started, firstAnswer)
	if !wasReady && isLoading {
		return new(cause.New(v1alpha1.ReasonInstancesProvisioning, "container %q runs and is not ready yet; it may be loading, or listen on another port than its probe's", c.Name).
			With(d.quote(failure.Message)))
	}
	return new(cause.New(v1alpha1.ReasonProbeFailing, "container %q fails its %s probe; check the probe, and the container's log", c.Name, probe).
		With(d.quote(failure.Message)))
}
