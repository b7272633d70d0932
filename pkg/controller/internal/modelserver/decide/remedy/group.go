package remedy

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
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
func GroupNeedsReplacing(server *v1alpha1.ModelServer, leader *corev1.Pod, members []*corev1.Pod, verdict *agentapi.Verdict) Replacement {
	switch crash := CrashOf(server, leader); {
	case verdict != nil && verdict.Group.Revoked: // The worker's own verdict may not have arrived yet.
		config := podstate.AgentConfig(&leader.Spec)
		return Replacement{
			Why: verdict.Group.Message, ForModel: true, Urgent: !config.CutsConnections(), PassesOn: verdict.PassesOn,
			Recheck: slices.ContainsFunc(config.Models, func(m agentapi.Model) bool { return m.InUseLock != "" }),
		}
	case crash != nil:
		return Replacement{Why: "a container of its group has ended", NotBefore: crash.Time.Add(crashPatience), PassesOn: verdict != nil && verdict.PassesOn}
	case verdict != nil && verdict.Group.Broken:
		return Replacement{Why: "its group will not serve again: " + verdict.Group.Message, Draining: verdict.Group.Draining, PassesOn: verdict.PassesOn}
	case (verdict == nil || verdict.Group.Silent) && slices.ContainsFunc(members, func(pod *corev1.Pod) bool { return cameTooLate(pod, leader) }):
		return Replacement{Why: "its group will not serve again: a worker has been replaced"}
	}
	return Replacement{}
}

// cameTooLate reports whether a worker waits for a leader whose server had started before it existed.
func cameTooLate(worker, leader *corev1.Pod) bool {
	started := podstate.Condition(leader, corev1.PodInitialized)
	return started.Status == corev1.ConditionTrue && started.LastTransitionTime.Before(&worker.CreationTimestamp) &&
		!podstate.Initialized(worker)
}
