package podstate

import (
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// The reasons of the kubelet's Events that tell what a pod's status does not.
const (
	Unhealthy     = "Unhealthy"
	Killing       = "Killing"
	Failed        = "Failed"
	FailedMount   = "FailedMount"
	FailedAttach  = "FailedAttachVolume"
	FailedSandbox = "FailedCreatePodSandBox"
)

// PodEvent is the part of an Event about a pod that a diagnosis needs.
type PodEvent struct {
	Reason, Message string
	// Container is empty if the Event is about the whole pod.
	Container string
	// Probe is "liveness", "readiness" or "startup", if the Event is about a probe.
	Probe string
	// Time is when the Event last occurred.
	Time time.Time
}

// Key is the same for two Events if the later one supersedes the earlier.
func (e PodEvent) Key() string { return e.Reason + "/" + e.Container + "/" + e.Probe }

var (
	containerInPath = regexp.MustCompile(`\{(.{1,63})\}$`)
	probeInMessage  = regexp.MustCompile(`^(?:Container \S+ failed )?(?i:(liveness|readiness|startup)) probe`)
)

// ParseEvent converts an Event, and reports whether a diagnosis has any use for it.
func ParseEvent(event *corev1.Event) (PodEvent, bool) {
	times := []time.Time{event.CreationTimestamp.Time}
	if !event.LastTimestamp.IsZero() {
		times[0] = event.LastTimestamp.Time
	}
	if event.Series != nil {
		times = append(times, event.Series.LastObservedTime.Time)
	}
	e := PodEvent{Reason: event.Reason, Message: event.Message[:min(len(event.Message), 4096)], Time: slices.MaxFunc(times, time.Time.Compare)}
	if match := containerInPath.FindStringSubmatch(event.InvolvedObject.FieldPath); match != nil {
		e.Container = match[1]
	}
	if match := probeInMessage.FindStringSubmatch(e.Message); match != nil {
		e.Probe = strings.ToLower(match[1])
	}
	switch e.Reason {
	case Unhealthy, Killing:
		return e, e.Probe != "" && e.Container != v1alpha1.AgentName
	case Failed:
		return e, strings.HasPrefix(e.Message, "Failed to pull image")
	case FailedMount:
		// The first message only means that the kubelet's cache is behind. The second only sums up other Events.
		return e, !strings.Contains(e.Message, "failed to sync") && !strings.HasPrefix(e.Message, "Unable to attach or mount")
	}
	return e, e.Reason == FailedAttach || e.Reason == FailedSandbox
}
