package diagnose

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
)

// schedulerSuffix matches the end of the scheduler's message, which is long and does not help.
var schedulerSuffix = regexp.MustCompile(`(?s) (no new claims to deallocate|preemption:).*`)

// schedulingCauses covers a pod that has no node yet.
func (d *Diagnosis) schedulingCauses(pod Pod) []cause.Cause {
	scheduled := podstate.Condition(pod.Pod, corev1.PodScheduled)
	text := schedulerSuffix.ReplaceAllString(scheduled.Message, "")
	var c cause.Cause
	switch claimFailure := pod.claimCreationFailure(); {
	case len(pod.Spec.SchedulingGates) > 0:
		c = cause.New(v1alpha1.ReasonSchedulingGated,
			"the scheduling gate %q keeps the pod waiting until whatever set it, such as a queue, removes it", pod.Spec.SchedulingGates[0].Name)
	case claimFailure != "":
		c = d.claimNotCreated(pod, d.quote(claimFailure))
	case scheduled.Status != corev1.ConditionFalse, d.namesMissingSource(text):
		return nil
	case scheduled.Reason == corev1.PodReasonSchedulingGated:
		return nil // The last gate is gone, and the scheduler has not looked at the pod yet.
	case scheduled.Reason == corev1.PodReasonSchedulerError:
		c = cause.New(v1alpha1.ReasonUnschedulable, "the scheduler met an error with the pod, and tries again").With(text)
	case podstate.WaitsForVolume.MatchString(text):
		c = cause.New(v1alpha1.ReasonReferencedDataNotReady, "a claim of the pod has no volume yet; if that lasts, see `kubectl describe pvc`").With(text)
	case pod.Status.NominatedNodeName != "":
		c = cause.New(v1alpha1.ReasonInstancesProvisioning, "the scheduler has chosen a node for the pod, and waits for the pods that it has preempted there to stop").With(text)
	case d.anyDrains(pod.placement(), func(old Pod) bool { return makesRoom(old, pod, text) }):
		c = draining().With(text)
	case slices.ContainsFunc(d.Pods, func(old Pod) bool {
		return d.isStopping(old) && old.placement() == pod.placement() && makesRoom(old, pod, text)
	}):
		c = cause.New(v1alpha1.ReasonInstancesProvisioning, "the pod waits for an old pod to stop, which has the room that it needs").With(text)
	case pod.Revision == d.LatestRevision && d.waitsForSurge(pod.placement(), func(old Pod) bool { return makesRoom(old, pod, text) }):
		c = d.noRoomToSurge(text)
	case podstate.IsCanary(pod.Pod):
		c = cause.New(v1alpha1.ReasonUnschedulable, "no node can take the canary's pod, which runs beside all of the stable pods; "+
			"add a node that fits, or go without the canary by `kubectl modelkeel promote --full`").With(text)
	default:
		c = cause.New(v1alpha1.ReasonUnschedulable, "no node can take the pod; add one that fits, or change what the pod asks for").With(text)
	}
	return []cause.Cause{c}
}

// namesMissingSource reports whether the scheduler waits for a kind of claim that the check of the references has found at fault.
func (d *Diagnosis) namesMissingSource(text string) bool {
	return slices.ContainsFunc(d.Causes, func(c cause.Cause) bool {
		kind := strings.TrimSuffix(c.SourceKind, "Template")
		return strings.HasSuffix(kind, "Claim") && strings.Contains(strings.ToLower(text), strings.ToLower(kind))
	})
}

// isStopping is [podstate.Stopping], with a recheck for when that ends.
func (d *Diagnosis) isStopping(pod Pod) bool {
	return podstate.Stopping(pod.Pod, d.Now) && !d.elapsed(pod.DeletionTimestamp.Time, podstate.CleanupTime)
}

// claimCreationFailure returns why a ResourceClaim has not been made from its template, or "".
// The scheduler does not look at such a pod, so its status says nothing.
func (p Pod) claimCreationFailure() string {
	missing := slices.ContainsFunc(p.Spec.ResourceClaims, func(claim corev1.PodResourceClaim) bool {
		return claim.ResourceClaimTemplateName != nil &&
			!slices.ContainsFunc(p.Status.ResourceClaimStatuses, func(s corev1.PodResourceClaimStatus) bool { return s.Name == claim.Name })
	})
	if !missing {
		return ""
	}
	return p.latestEventOf(podstate.FailedClaimCreation).Message
}

func (d *Diagnosis) claimNotCreated(pod Pod, text string) cause.Cause {
	switch {
	case d.repeatsMissingSource(pod, text):
		return waitsForSource()
	case !strings.Contains(text, quotaExceeded):
		return cause.New(v1alpha1.ReasonDeviceUnavailable, "Kubernetes could not create the pod's ResourceClaim; check the claim's template").With(text)
	case pod.Revision == d.LatestRevision && d.waitsForSurge(pod.placement(), func(old Pod) bool { return hasDevicesOf(old, pod) }):
		return d.noRoomToSurge(text)
	}
	return cause.New(v1alpha1.ReasonQuotaNotGranted, "a quota refuses the pod's ResourceClaim; raise it, or ask for fewer devices").With(text)
}
