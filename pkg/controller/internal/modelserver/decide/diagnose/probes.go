package diagnose

import (
	"cmp"
	"regexp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
)

// killedByProbe comes before crashing, as the exit code is then only how the server took the signal.
func (d *Diagnosis) killedByProbe(c container) *cause.Cause {
	kill := c.pod.latestEvent(func(event podstate.PodEvent) bool {
		return event.Reason == podstate.Killing && event.Container == c.Name && event.Probe != ""
	})
	last := d.unrecoveredTermination(c)
	switch {
	case kill.Reason == "":
		return nil
	case c.State.Running != nil && kill.Time.After(c.State.Running.StartedAt.Time):
	// The kubelet forgets how a run ended once it has removed its container.
	case c.State.Running != nil && c.RestartCount > 0 && (c.lastTermination() == nil || endIsUnknown(c.lastTermination())) && !d.elapsed(kill.Time, time.Minute):
	case last == nil, last.Reason == oomKilled:
		return nil
	case kill.Time.Before(last.StartedAt.Time) && !c.looksKilled(last, kill.Probe):
		return nil
	}
	advice := "if it is only slow to load, give it a startup probe"
	if kill.Probe == "startup" {
		advice = "if it is only slow to load, raise the probe's failureThreshold"
	}
	failure := c.latestEvent(podstate.Unhealthy, kill.Probe)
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
	grace := float64(ptr.Deref(cmp.Or(probe.TerminationGracePeriodSeconds, c.pod.Spec.TerminationGracePeriodSeconds), 0))
	return soonest <= lived && lived <= soonest+2*float64(probe.PeriodSeconds)+tries*float64(probe.TimeoutSeconds)+grace
}

var (
	loading    = regexp.MustCompile(`connection refused|statuscode: 503|NOT_SERVING|failed to connect service`)
	httpStatus = regexp.MustCompile(`statuscode: \d+`)
)

// loadingGrace is how long a new container is taken to be loading while its probe fails without an HTTP status, as by a timeout.
const loadingGrace = 15 * time.Second

func (d *Diagnosis) failingProbe(c container) *cause.Cause {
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
	if get := ptr.Deref(c.spec.ReadinessProbe, corev1.Probe{}).HTTPGet; !wasReady && probe == "readiness" && get != nil && get.Path == agentapi.PathLoaded {
		port := ptr.Deref(podstate.AgentConfig(&c.pod.Spec).Proxy, agentapi.Proxy{}).Target
		return new(cause.New(v1alpha1.ReasonInstancesProvisioning, "container %q runs, but its port %d refuses connections or answers /health with 503; "+
			"unless it is still loading, declare the port that it listens on, and have it listen on 0.0.0.0 and not only on loopback (127.0.0.1)", c.Name, port))
	}
	if !wasReady && isLoading {
		return new(cause.New(v1alpha1.ReasonInstancesProvisioning, "container %q runs and is not ready yet; it may be loading, "+
			"listen on another port than its probe's, or listen only on loopback (127.0.0.1) and not on 0.0.0.0", c.Name).With(d.quote(failure.Message)))
	}
	return new(cause.New(v1alpha1.ReasonProbeFailing, "container %q fails its %s probe; check the probe, and the container's log", c.Name, probe).
		With(d.quote(failure.Message)))
}
