package diagnose

import (
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	helpers "k8s.io/component-helpers/resource"
	"k8s.io/utils/ptr"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
)

var (
	insufficient = regexp.MustCompile(`Insufficient ([\w./-]*\w)`)
	// exclusive matches the scheduler's words for what only one pod can have, or a node only so often.
	exclusive = regexp.MustCompile(`free ports|anti-affinity|ReadWriteOncePod|no available disk|max volume count|Too many pods`)
	noDevices = regexp.MustCompile(`cannot allocate all claims|resourceclaim in use`)
)

func (d *Diagnosis) noRoomToSurge(detail string) cause.Cause {
	remedy := "set strategy.rollingUpdate to {maxSurge: 0, maxUnavailable: 1}"
	if d.Server.Spec.Group == nil {
		remedy += ", or the strategy to Recreate"
	}
	return cause.New(v1alpha1.ReasonNoRoomToSurge, "the new pod fits only once an old one goes; %s", remedy).With(detail)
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
	return len(lacking) > 0 || exclusive.MatchString(why) || noDevices.MatchString(why) && hasDevicesOf(old, pod)
}

// hasDevicesOf reports whether the old pod has each resource claim of the new one, or one from the same template.
func hasDevicesOf(old, pod Pod) bool {
	if len(pod.Spec.ResourceClaims) == 0 {
		return old.Status.ExtendedResourceClaimStatus != nil // The scheduler has made a claim for a limit such as nvidia.com/gpu.
	}
	unmatched := slices.Clone(old.Spec.ResourceClaims)
	for _, claim := range pod.Spec.ResourceClaims {
		i := slices.IndexFunc(unmatched, func(c corev1.PodResourceClaim) bool {
			return ptr.Equal(c.ResourceClaimName, claim.ResourceClaimName) && ptr.Equal(c.ResourceClaimTemplateName, claim.ResourceClaimTemplateName)
		})
		if i < 0 {
			return false
		}
		unmatched = slices.Delete(unmatched, i, i+1)
	}
	return true
}

// oldPods returns a placement's pods of earlier revisions.
func (d *Diagnosis) oldPods(placement string) []Pod {
	return slices.DeleteFunc(slices.Clone(d.live), func(pod Pod) bool { return pod.placement() != placement || pod.Revision == d.LatestRevision })
}

// waitsForSurge reports whether an old pod would make room, but the strategy lets none go first.
func (d *Diagnosis) waitsForSurge(placement string, makesRoom func(old Pod) bool) bool {
	w := d.Workloads.InPlacement(placement)
	return w != nil && w.Strategy.MaxUnavailable != nil && w.Strategy.Unavailable(w.Replicas) == 0 && !d.CanaryRuns &&
		slices.ContainsFunc(d.oldPods(placement), func(old Pod) bool { return podstate.Ready(old.Pod) && makesRoom(old) })
}
