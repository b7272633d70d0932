package modelserver

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
)

// The reasons of Events, beside those of the conditions.
const (
	eventRevisionCreated = "RevisionCreated"
	eventServiceNarrowed = "ServiceNarrowed"
	eventPodReplaced     = "PodReplaced"
	eventDigestChanged   = "DigestChanged"
	eventModelServing    = "ModelServing"
	eventModelRetired    = "ModelRetired"
	eventCanaryStep      = "CanaryStep"
	eventCanaryPromoted  = "CanaryPromoted"
	eventFallbackEnded   = "FallbackEnded"
)

// recordStatusEvents records an Event for each thing that is new in a status. A new message for the same reason does not count,
// and nor does a reason that is already recorded.
func (r *reconciler) recordStatusEvents(server *v1alpha1.ModelServer, after v1alpha1.ModelServerStatus, alreadyRecorded sets.Set[string]) {
	before := server.Status
	changed := func(kind string) *metav1.Condition {
		old, now := meta.FindStatusCondition(before.Conditions, kind), meta.FindStatusCondition(after.Conditions, kind)
		if now == nil || old != nil && old.Reason == now.Reason {
			return nil
		}
		return now
	}
	// A blocker, or a failed check, can be new while the server stays ready.
	recorded := alreadyRecorded.Clone()
	for _, kind := range []string{v1alpha1.ConditionReady, v1alpha1.ConditionModelVerified, v1alpha1.ConditionReferencedDataReady} {
		c := changed(kind)
		if c == nil || recorded.Has(c.Reason) || kind != v1alpha1.ConditionReady && c.Status != metav1.ConditionFalse {
			continue
		}
		severity := corev1.EventTypeNormal
		if cause.IsFault(c.Reason) {
			severity = corev1.EventTypeWarning
		}
		r.events.Record(server, nil, severity, c.Reason, c.Message)
		recorded.Insert(c.Reason)
	}
	// A kill for memory soon leaves the status, so it gets an Event even while another blocker comes first.
	outOfMemory := func(b v1alpha1.Blocker) bool { return b.Reason == v1alpha1.ReasonOutOfMemory }
	if i := slices.IndexFunc(after.Blockers, outOfMemory); i >= 0 && !recorded.Has(v1alpha1.ReasonOutOfMemory) && !slices.ContainsFunc(before.Blockers, outOfMemory) {
		r.events.Record(server, nil, corev1.EventTypeWarning, v1alpha1.ReasonOutOfMemory, after.Blockers[i].Message)
	}
	for i, warning := range after.Warnings {
		if !slices.Contains(before.Warnings, warning) {
			r.events.Record(server, statusItem(server, "warnings", i), corev1.EventTypeWarning, warning.Reason, warning.Message)
		}
	}
}

// recordFallbackEvents records that a fallback no longer stands in. Its start has the Event of its warning.
func (r *reconciler) recordFallbackEvents(server *v1alpha1.ModelServer, after []v1alpha1.PlacementStatus) {
	for i, old := range server.Status.Placements {
		goesOn := func(p v1alpha1.PlacementStatus) bool { return p.Name == old.Name && p.StandsInSince != nil }
		if old.StandsInSince != nil && !slices.ContainsFunc(after, goesOn) {
			r.events.Record(server, statusItem(server, "placements", i), corev1.EventTypeNormal, eventFallbackEnded,
				fmt.Sprintf("placement %q no longer stands in for %q", old.Name, old.FallbackFor))
		}
	}
}

// recordFaultsOfReplacedPods records an Event for each fault of the pods that the conditions have not shown yet, and returns the reasons.
// Such a fault goes with its pod, so it would never be reported if this reconcile did not get to write the status.
func (r *reconciler) recordFaultsOfReplacedPods(server *v1alpha1.ModelServer, causes []cause.Cause, pods []string) sets.Set[string] {
	recorded := sets.New[string]()
	for _, found := range causes {
		shown := slices.ContainsFunc(server.Status.Conditions, func(c metav1.Condition) bool { return c.Reason == found.Reason })
		if cause.IsFault(found.Reason) && slices.Contains(pods, found.Pod) && !shown && !recorded.Has(found.Reason) {
			r.events.Record(server, nil, corev1.EventTypeWarning, found.Reason, found.Message+found.Detail)
			recorded.Insert(found.Reason)
		}
	}
	return recorded
}

// recordCanaryEvents records the beginning of each step, and the end of the last. A failure has the Event of its rollback.
func (r *reconciler) recordCanaryEvents(server *v1alpha1.ModelServer, after *v1alpha1.CanaryStatus) {
	before := ptr.Deref(server.Status.Canary, v1alpha1.CanaryStatus{})
	switch {
	case after == nil:
	case after.Phase == v1alpha1.CanaryPhasePromoted && before.Phase != after.Phase:
		r.events.Record(server, statusItem(server, "canary", int(after.Revision)), corev1.EventTypeNormal, eventCanaryPromoted,
			fmt.Sprintf("promoted revision %d: %s", after.Revision, after.Message))
	case after.Phase == v1alpha1.CanaryPhaseRunning && after.StepStartedAt != nil && (before.StepStartedAt == nil || before.Weight != after.Weight):
		r.events.Record(server, statusItem(server, fmt.Sprintf("canary[%d].step", after.Revision), int(after.Step)), corev1.EventTypeNormal, eventCanaryStep,
			fmt.Sprintf("step %d gives revision %d %d%% of the requests", after.Step, after.Revision, after.Weight))
	}
}

// statusItem is the related object for an Event about one item of a list in the status.
// Without it, Kubernetes would merge the Events of one reason, and keep only the first message.
func statusItem(server *v1alpha1.ModelServer, list string, index int) *corev1.ObjectReference {
	return &corev1.ObjectReference{
		APIVersion: v1alpha1.GroupVersion.String(), Kind: v1alpha1.KindModelServer, Namespace: server.Namespace, Name: server.Name, UID: server.UID,
		FieldPath: fmt.Sprintf("status.%s[%d]", list, index),
	}
}
