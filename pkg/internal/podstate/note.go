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

// Note is what matters of an Event about a pod.
type Note struct {
	Reason, Message string
	// Container is empty if the note is about the whole pod.
	Container string
	// Probe is "liveness", "readiness" or "startup", if it is about one.
	Probe string
	// Time is when it last happened.
	Time time.Time
}

// Sort is the same for two notes of which only the later matters.
func (n Note) Sort() string { return n.Reason + "/" + n.Container + "/" + n.Probe }

var (
	containerInPath = regexp.MustCompile(`\{(.{1,63})\}$`)
	probeInMessage  = regexp.MustCompile(`^(?:Container \S+ failed )?(?i:(liveness|readiness|startup)) probe`)
)

// NoteOf reports whether an Event matters.
func NoteOf(event *corev1.Event) (Note, bool) {
	times := []time.Time{event.CreationTimestamp.Time}
	if !event.LastTimestamp.IsZero() {
		times[0] = event.LastTimestamp.Time
	}
	if event.Series != nil {
		times = append(times, event.Series.LastObservedTime.Time)
	}
	n := Note{Reason: event.Reason, Message: event.Message[:min(len(event.Message), 4096)], Time: slices.MaxFunc(times, time.Time.Compare)}
	if match := containerInPath.FindStringSubmatch(event.InvolvedObject.FieldPath); match != nil {
		n.Container = match[1]
	}
	if match := probeInMessage.FindStringSubmatch(n.Message); match != nil {
		n.Probe = strings.ToLower(match[1])
	}
	switch n.Reason {
	case Unhealthy, Killing:
		return n, n.Probe != "" && n.Container != v1alpha1.AgentName
	case Failed:
		return n, strings.HasPrefix(n.Message, "Failed to pull image")
	case FailedMount:
		// The first is the kubelet catching up, and the second only sums up others.
		return n, !strings.Contains(n.Message, "failed to sync") && !strings.HasPrefix(n.Message, "Unable to attach or mount")
	}
	return n, n.Reason == FailedAttach || n.Reason == FailedSandbox
}
