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
	imageErrorReasons = []string{"ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "ImageInspectError", "RegistryUnavailable"}
	startErrorReasons = []string{"CreateContainerConfigError", "CreateContainerError", "RunContainerError", "StartError", "ContainerCannotRun"}
)

// oomKilled is the reason that the runtime gives for a container that was killed for memory.
const oomKilled = "OOMKilled"

// container is one container of a pod.
type container struct {
	corev1.ContainerStatus
	pod  Pod
	spec corev1.Container
	// runsOnce is true for a plain init container.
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

func (d *diagnosis) cannotStart(c container) *cause.Cause {
	waiting := *cmp.Or(c.State.Waiting, &corev1.ContainerStateWaiting{})
	// A container that cannot be started cycles through waiting, terminated and backing off.
	if last := c.lastTermination(); last != nil && c.State.Running == nil && slices.Contains(startErrorReasons, last.Reason) {
		waiting = corev1.ContainerStateWaiting{Reason: last.Reason, Message: last.Message}
	}
	switch {
	case slices.Contains(imageErrorReasons, waiting.Reason):
		advice := "check its name and the pull secrets"
		if len(d.AbsentPullSecrets) > 0 {
			advice = fmt.Sprintf("the likely cause is that the pull Secret %q does not exist", d.AbsentPullSecrets[0])
		}
		// The status alternates between the error and the back-off; the Event stays the same.
		pull := c.pod.latestEvent(func(event podstate.PodEvent) bool {
			return event.Reason == podstate.Failed && event.Container == c.Name
		})
		return new(cause.New(v1alpha1.ReasonImageUnavailable, "container %q cannot get its image %q; %s", c.Name, c.spec.Image, advice).
			With(d.quote(cmp.Or(pull.Message, waiting.Message))))
	case slices.Contains(startErrorReasons, waiting.Reason) && !d.repeatsMissingSource(c.pod, waiting.Message):
		return new(cause.New(v1alpha1.ReasonConfigurationError, "container %q cannot be started with the settings in the template", c.Name).
			With(d.quote(waiting.Message)))
	}
	return nil
}

// lastTermination returns how the container last ended, or nil.
func (c container) lastTermination() *corev1.ContainerStateTerminated {
	return cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated)
}

// unrecoveredTermination returns the container's last termination, or nil if the container has recovered from it.
// A container in a crash loop runs now and then, and may even be ready. It has recovered once a run outlasts the one before.
func (d *diagnosis) unrecoveredTermination(c container) *corev1.ContainerStateTerminated {
	last := c.lastTermination()
	if last == nil || c.runsOnce && last.ExitCode == 0 {
		return nil
	}
	if running := c.State.Running; running != nil {
		lived := last.FinishedAt.Sub(last.StartedAt.Time)
		if c.Ready && lived >= time.Minute || d.elapsed(running.StartedAt.Time, min(lived, 10*time.Minute)+10*time.Second) {
			return nil
		}
	}
	return last
}

// killedByProbe comes before crashing, as the exit code is then only how the server took the signal.
func (d *diagnosis) killedByProbe(c container) *cause.Cause {
	kill := c.pod.latestEvent(func(event podstate.PodEvent) bool {
		return event.Reason == podstate.Killing && event.Container == c.Name
	})
	last := d.unrecoveredTermination(c)
	switch {
	case kill.Reason == "":
		return nil
	case c.State.Running != nil && kill.Time.After(c.State.Running.StartedAt.Time):
	// The kubelet forgets how a run ended once it has removed its container.
	case c.State.Running != nil && c.RestartCount > 0 && c.lastTermination() == nil && !d.elapsed(kill.Time, time.Minute):
	case last == nil, last.Reason == oomKilled:
		return nil
	case kill.Time.Before(last.StartedAt.Time) && !c.looksKilled(last, kill.Probe):
		return nil
	}
	advice := "if it is only slow to load, give it a startup probe"
	if kill.Probe == "startup" {
		advice = "if it is only slow to load, raise the probe's failureThreshold"
	}
	failure := c.pod.latestEvent(func(event podstate.PodEvent) bool {
		return event.Reason == podstate.Unhealthy && event.Container == c.Name && event.Probe == kill.Probe
	})
	found := cause.New(v1alpha1.ReasonProbeFailing, "the %s probe kills container %q; %s", kill.Probe, c.Name, advice).With(d.quote(failure.Message))
	found.Kills = true
	return &found
}

// looksKilled reports whether a run ended as a probe would have ended it: by a signal, or
// after just the time that the probe allows. Events are rationed, so most kills have none.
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
	last := d.unrecoveredTermination(c)
	switch {
	case last == nil:
		return nil
	case last.Reason == oomKilled:
		if limit, ok := c.spec.Resources.Limits[corev1.ResourceMemory]; ok {
			return new(cause.New(v1alpha1.ReasonOutOfMemory, "container %q ran out of memory at its limit of %s; raise that", c.Name, &limit))
		}
		return new(cause.New(v1alpha1.ReasonOutOfMemory, "container %q was killed as its node ran out of memory; raise its memory request", c.Name))
	case c.State.Terminated != nil && c.RestartCount == 0 && d.elapsed(last.FinishedAt.Time, restartTime):
		return new(cause.New(v1alpha1.ReasonInstanceCrashing,
			"container %q ended with exit code %d, and the kubelet does not restart it; delete the pod", c.Name, last.ExitCode).With(d.logTail(last.Message)))
	}
	detail := fmt.Sprintf("`kubectl logs -n %s %s -c %s --previous` prints its whole log", c.pod.Namespace, c.pod.Name, c.Name)
	if tail := d.logTail(last.Message); tail != "" {
		detail += ", which ends: " + tail
	}
	return new(cause.New(v1alpha1.ReasonInstanceCrashing, "container %q keeps ending with exit code %d", c.Name, last.ExitCode).With(detail))
}

var errorLine = regexp.MustCompile(`(?i)error|fatal|panic|exception`)

// logTail returns a log's last lines. A server often names its error and then logs more while
// it shuts down, so the first line that looks like an error is kept too.
func (d *diagnosis) logTail(log string) string {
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

// loadingGrace is how long a new container is taken to be loading while its probe fails without an HTTP status, as by a timeout.
const loadingGrace = 15 * time.Second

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
	failure := c.pod.latestEvent(func(event podstate.PodEvent) bool {
		return event.Reason == podstate.Unhealthy && event.Container == c.Name && event.Probe == probe && !event.Time.Before(started)
	})
	isLoading := failure.Reason == "" || loading.MatchString(failure.Message) ||
		!httpStatus.MatchString(failure.Message) && !d.elapsed(started, loadingGrace)
	if !wasReady && isLoading {
		return new(cause.New(v1alpha1.ReasonInstancesProvisioning, "container %q runs and is not ready yet; it may be loading, or listen on another port than its probe's", c.Name).
			With(d.quote(failure.Message)))
	}
	return new(cause.New(v1alpha1.ReasonProbeFailing, "container %q fails its %s probe; check the probe, and the container's log", c.Name, probe).
		With(d.quote(failure.Message)))
}
