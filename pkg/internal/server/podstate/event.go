package podstate

import (
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// The reasons of the Events that tell what a pod's status does not. These have the type Normal.
const (
	Pulling = "Pulling"
	Pulled  = "Pulled"
	Started = "Started"
	Killing = "Killing"
)

// These have the type Warning.
const (
	Unhealthy           = "Unhealthy"
	Failed              = "Failed"
	FailedPostStartHook = "FailedPostStartHook"
	FailedMount         = "FailedMount"
	FailedMap           = "FailedMapVolume"
	FailedAttach        = "FailedAttachVolume"
	FailedSandbox       = "FailedCreatePodSandBox"
	FailedSandboxStatus = "FailedPodSandBoxStatus"
	FailedCgroup        = "FailedCreatePodContainer"
	NetworkNotReady     = "NetworkNotReady"
	FailedClaimCreation = "FailedResourceClaimCreation"
	FailedDevices       = "FailedPrepareDynamicResources"

	// OtherWarning stands for every other reason, so that a pod has only one such Event.
	// The real reason is at the start of the message.
	OtherWarning = "Other"
)

const maxEventMessage = 4096

// PodEvent is the part of an Event about a pod that a diagnosis needs.
type PodEvent struct {
	Reason, Message string
	// Container is empty if the Event is about the whole pod.
	Container string
	// Probe is "liveness", "readiness" or "startup", if the Event is about a probe.
	Probe string
	// Image is set if the Event is about pulling one.
	Image string
	// Time is when the Event last occurred.
	Time time.Time
}

// Key is the same for two Events if the later one supersedes the earlier.
func (e PodEvent) Key() string { return e.Reason + "/" + e.Container + "/" + e.Probe + "/" + e.Image }

// IsWarning reports whether the Event has the type Warning.
func (e PodEvent) IsWarning() bool {
	return !slices.Contains([]string{"", Pulling, Pulled, Started, Killing}, e.Reason)
}

// String returns the reason and the message.
func (e PodEvent) String() string {
	if e.Reason == OtherWarning {
		return e.Message
	}
	return e.Reason + ": " + e.Message
}

// Matters reports whether the Event can change the diagnosis of its pod.
func (e PodEvent) Matters(pod *corev1.Pod) bool {
	switch e.Reason {
	case Started:
		return slices.ContainsFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), func(c corev1.Container) bool {
			return c.Name == e.Container && HasPostStartHook(c)
		})
	case OtherWarning:
		return !Ready(pod)
	}
	return true
}

// HasPostStartHook reports whether the kubelet runs a hook before it reports the container as running.
func HasPostStartHook(c corev1.Container) bool {
	return c.Lifecycle != nil && c.Lifecycle.PostStart != nil
}

var (
	containerInPath = regexp.MustCompile(`\{(.{1,63})\}$`)
	probeInMessage  = regexp.MustCompile(`^(?:(?:Init container|Container) \S+ failed )?(?i:(liveness|readiness|startup)) probe`)
	imageInMessage  = regexp.MustCompile(`^(?:Pulling|Successfully pulled|Failed to pull) image "([^"]{1,512})"`)
	// plannedRestart matches when the kubelet restarts a container to give it new resources or a new image.
	plannedRestart = regexp.MustCompile(`^(?:Init container|Container) \S+ (?:resize requires restart|definition changed)`)
)

// ParseEvent converts an Event, and reports whether a diagnosis has any use for it.
func ParseEvent(event *corev1.Event) (PodEvent, bool) {
	message := strings.TrimPrefix(event.Message, "(combined from similar events): ")
	e := PodEvent{Reason: event.Reason, Message: strings.Clone(message[:min(len(message), maxEventMessage)]), Time: lastOccurrence(event)}
	e.Container = firstGroup(containerInPath, event.InvolvedObject.FieldPath)
	e.Probe = strings.ToLower(firstGroup(probeInMessage, e.Message))
	e.Image = firstGroup(imageInMessage, e.Message)

	switch e.Reason {
	case Pulling, Pulled:
		return e, e.Image != "" // It is empty if the node already had the image.
	case Started:
		return e, true
	case Unhealthy, Killing:
		return e, e.Container != v1alpha1.AgentName && (e.Probe != "" || plannedRestart.MatchString(e.Message))
	case Failed:
		if e.Image != "" {
			return e, true
		}
	case FailedMount:
		if strings.Contains(e.Message, "failed to sync") {
			return e, false // The kubelet's cache is behind for a moment.
		}
		// This message only sums up other Events, or says that a mount is slow.
		if !strings.HasPrefix(e.Message, "Unable to attach or mount") {
			return e, true
		}
	case FailedPostStartHook, FailedMap, FailedAttach, FailedSandbox, FailedSandboxStatus, FailedCgroup, NetworkNotReady, FailedClaimCreation, FailedDevices:
		return e, true
	}
	const maxReason = 128
	e.Reason = e.Reason[:min(len(e.Reason), maxReason)]
	return PodEvent{Reason: OtherWarning, Message: e.Reason + ": " + e.Message, Time: e.Time}, event.Type == corev1.EventTypeWarning
}

func lastOccurrence(event *corev1.Event) time.Time {
	last := event.CreationTimestamp.Time
	if !event.LastTimestamp.IsZero() {
		last = event.LastTimestamp.Time
	}
	if event.Series != nil && event.Series.LastObservedTime.After(last) {
		return event.Series.LastObservedTime.Time
	}
	return last
}

func firstGroup(pattern *regexp.Regexp, text string) string {
	if match := pattern.FindStringSubmatch(text); match != nil {
		return match[1]
	}
	return ""
}
