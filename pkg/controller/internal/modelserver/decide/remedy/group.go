package remedy

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

// crashPatience is how long a crashed group stays, so that each of its nodes can report what ended first.
const crashPatience = 3 * time.Second

// CrashOf returns the stored crash of the group that a pod leads, or nil.
func CrashOf(server *v1alpha1.ModelServer, pod *corev1.Pod) *v1alpha1.Crash {
	if i := slices.IndexFunc(server.Status.Crashes, func(c v1alpha1.Crash) bool { return c.LeaderUID == pod.UID }); i >= 0 {
		return &server.Status.Crashes[i]
	}
	return nil
}

// GroupNeedsReplacing decides by the verdict of a leader, which may be nil. Deleting a leader has LeaderWorkerSet recreate its whole group.
// A crash counts only once the status has it, since its log goes with the pods.
func GroupNeedsReplacing(server *v1alpha1.ModelServer, leader *corev1.Pod, verdict *agentapi.Verdict) Replacement {
	if crash := CrashOf(server, leader); crash != nil {
		return Replacement{Why: "a container of its group has ended", NotBefore: crash.Time.Add(crashPatience), PassesOn: verdict != nil && verdict.PassesOn}
	}
	if verdict == nil || !verdict.Group.Broken {
		return Replacement{}
	}
	return Replacement{Why: "its group will not serve again: " + verdict.Group.Message, Draining: verdict.Group.Draining, PassesOn: verdict.PassesOn}
}
