package diagnose

import (
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"
	helpers "k8s.io/component-helpers/resource"
	"k8s.io/utils/ptr"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/podstate"
	"github.com/modelkeel/modelkeel/pkg/internal/refdata"
)

var (
	insufficient = regexp.MustCompile(`Insufficient ([\w./-]*\w)`)
	// schedulerSuffix matches the end of the scheduler's message, which is long and does not help.
	schedulerSuffix = regexp.MustCompile(`(?s) (no new claims to deallocate|preemption:).*`)
	// forbidden matches the start of a refusal, which has the random name of a pod that was never created.
	forbidden = regexp.MustCompile(`^(?i:pods?) "[^"]*" is (forbidden|invalid): `)
	quota     = regexp.MustCompile(`^(exceeded|failed|insufficient|status unknown for) quota`)
	quotaUse  = regexp.MustCompile(`requested: (\S+), used: (\S+), limited: (\S+)`)
)

func noRoomToSurge(detail string) cause.Cause {
	return cause.New(v1alpha1.ReasonNoRoomToSurge, "the new pod fits only once an old one goes; "+
		"set strategy.rollingUpdate to {maxSurge: 0, maxUnavailable: 1}, or the strategy to Recreate").With(detail)
}

func (d *diagnosis) schedulingCauses(pod Pod) []cause.Cause {
	scheduled := podstate.Condition(pod.Pod, corev1.PodScheduled)
	text := schedulerSuffix.ReplaceAllString(scheduled.Message, "")
	switch {
	case len(pod.Spec.SchedulingGates) > 0:
		return []cause.Cause{cause.New(v1alpha1.ReasonSchedulingGated,
			"the scheduling gate %q keeps the pod waiting until whatever set it, such as a queue, removes it", pod.Spec.SchedulingGates[0].Name)}
	case scheduled.Status != corev1.ConditionFalse:
		return nil
	case strings.Contains(strings.ToLower(text), "persistentvolumeclaim") && slices.ContainsFunc(d.Causes, func(c cause.Cause) bool {
		return c.SourceKind == string(refdata.Claim)
	}):
		return nil // The check of the references names the claim.
	case pod.Revision == d.LatestRevision && d.waitsForSurge(pod.placement(), func(old Pod) bool { return makesRoom(old, pod, text) }):
		return []cause.Cause{noRoomToSurge(text)}
	}
	return []cause.Cause{cause.New(v1alpha1.ReasonUnschedulable, "no node can take the pod; add one that fits, or change what the pod asks for").With(text)}
}

// makesRoom reports whether the old pod uses everything that the scheduler says the new one lacks.
func makesRoom(old, pod Pod, why string) bool {
	lacking := insufficient.FindAllStringSubmatch(why, -1)
	has, needs := helpers.PodRequests(old.Pod, helpers.PodResourcesOptions{}), helpers.PodRequests(pod.Pod, helpers.PodResourcesOptions{})
	for _, match := range lacking {
		if need := needs[corev1.ResourceName(match[1])]; need.Cmp(has[corev1.ResourceName(match[1])]) > 0 {
			return false
		}
	}
	return len(lacking) > 0 || strings.Contains(why, "free ports") || strings.Contains(why, "anti-affinity")
}

// oldPods returns a placement's pods of earlier revisions.
func (d *diagnosis) oldPods(placement string) []Pod {
	return slices.DeleteFunc(slices.Clone(d.live), func(pod Pod) bool { return pod.placement() != placement || pod.Revision == d.LatestRevision })
}

// waitsForSurge reports whether an old pod would make room, but the strategy lets none go first.
func (d *diagnosis) waitsForSurge(placement string, makesRoom func(old Pod) bool) bool {
	i := slices.IndexFunc(d.Deployments, func(d *appsv1.Deployment) bool { return manifest.Placement(d) == placement })
	if i < 0 || d.Deployments[i].Spec.Strategy.RollingUpdate == nil {
		return false
	}
	spec := d.Deployments[i].Spec
	maxUnavailable, err := intstr.GetScaledValueFromIntOrPercent(spec.Strategy.RollingUpdate.MaxUnavailable, int(ptr.Deref(spec.Replicas, 1)), false)
	return err == nil && maxUnavailable == 0 && slices.ContainsFunc(d.oldPods(placement), func(old Pod) bool { return podstate.Ready(old.Pod) && makesRoom(old) })
}

// refusals classifies why pods were not admitted. Only the API server's message distinguishes a quota from other refusals.
func (d *diagnosis) refusals() []cause.Cause {
	var causes []cause.Cause
	for placement, text := range d.Refusals {
		var c cause.Cause
		malformed := strings.HasSuffix(forbidden.FindString(text), "invalid: ")
		switch text = forbidden.ReplaceAllString(text, ""); {
		case malformed && slices.ContainsFunc(d.Causes, func(c cause.Cause) bool { return c.Reason == v1alpha1.ReasonApplyFailed }):
			continue // Its Deployment was refused for the same reason.
		case quota.MatchString(text) && strings.Contains(text, "must specify"):
			c = cause.New(v1alpha1.ReasonQuotaNotGranted, "a quota counts what the pod does not declare; set it for each container").With(text)
		case strings.HasPrefix(text, "error looking up service account"):
			continue // The check of the references names it.
		case !quota.MatchString(text):
			c = cause.New(v1alpha1.ReasonPodRejected, "the API server refuses the pod; change the template, or the policy").With(text)
		case d.waitsForSurge(placement, func(old Pod) bool { return freesQuota(old, text) }):
			c = noRoomToSurge(text)
		default:
			c = cause.New(v1alpha1.ReasonQuotaNotGranted, "a quota refuses the pod; raise it, or ask for less").With(text)
		}
		c.Placement, c.Revision = placement, d.LatestRevision
		causes = append(causes, c)
	}
	return causes
}

// freesQuota reports whether the pod that a quota refused would fit without the old one.
func freesQuota(old Pod, refusal string) bool {
	match := quotaUse.FindStringSubmatch(refusal)
	if match == nil {
		return false
	}
	frees := map[string]resource.Quantity{"pods": resource.MustParse("1"), "count/pods": resource.MustParse("1")}
	for name, amount := range helpers.PodRequests(old.Pod, helpers.PodResourcesOptions{}) {
		frees[string(name)], frees["requests."+string(name)] = amount, amount
	}
	for name, amount := range helpers.PodLimits(old.Pod, helpers.PodResourcesOptions{}) {
		frees["limits."+string(name)] = amount
	}
	used, limited := amounts(match[2]), amounts(match[3])
	for name, total := range amounts(match[1]) {
		total.Add(used[name])
		if total.Sub(frees[name]); total.Cmp(limited[name]) > 0 {
			return false
		}
	}
	return true
}

// A webhook can word its refusal like a quota's, so this accepts only quantities that are sure to parse.
var amount = regexp.MustCompile(`([\w./-]+)=([0-9]{1,19}(?:\.[0-9]{1,9})?(?:[KMGTPE]i|[numkMGTPE])?)(?:,|$)`)

func amounts(text string) map[string]resource.Quantity {
	found := map[string]resource.Quantity{}
	for _, match := range amount.FindAllStringSubmatch(text, -1) {
		found[match[1]] = resource.MustParse(match[2])
	}
	return found
}

// refusedForQuota reports whether a quota has caused the blocker.
func (b blocker) refusedForQuota() bool {
	return b.Reason == v1alpha1.ReasonQuotaNotGranted || b.Reason == v1alpha1.ReasonNoRoomToSurge && b.Pods == 0
}
