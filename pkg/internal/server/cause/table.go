package cause

import (
	"slices"
	"time"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// StallDelay is how long a serious cause may last before the server is stalled: a repair may be seconds behind.
const StallDelay = time.Minute

// The priorities that affect the conditions, beside the order of the blockers.
const (
	// Fatal causes stall a server at once, unless they are retryable.
	Fatal = 90
	// Serious causes, and all above, stall a server once they have lasted for StallDelay.
	Serious = 50
	// Waiting causes, and all below, can be part of a healthy start.
	Waiting = 25
)

// Row lists the reasons of one priority, in the order that breaks ties.
type Row struct {
	Priority int
	Reasons  []string
}

// Table ranks every reason of a blocker, highest first.
var Table = []Row{
	{Fatal, []string{v1alpha1.ReasonInvalidSpec, v1alpha1.ReasonObjectCollision, v1alpha1.ReasonApplyFailed}},
	{80, []string{
		v1alpha1.ReasonSignatureInvalid, v1alpha1.ReasonModelTampered, v1alpha1.ReasonModelNotFound,
		v1alpha1.ReasonModelUnreadable, v1alpha1.ReasonModelVerificationFailed,
	}},
	{70, []string{v1alpha1.ReasonNetworkNotFound, v1alpha1.ReasonNetworkFailedToCreate, v1alpha1.ReasonClusterUnreachable}},
	{Serious, []string{
		v1alpha1.ReasonSourceNotFound, v1alpha1.ReasonSourceKeyNotFound, v1alpha1.ReasonSourceUnauthorized, v1alpha1.ReasonSourceTooLarge,
		v1alpha1.ReasonPortBlocked, v1alpha1.ReasonModelFetchFailed, v1alpha1.ReasonPodRejected, v1alpha1.ReasonVolumeUnavailable,
		v1alpha1.ReasonDeviceUnavailable, v1alpha1.ReasonImageUnavailable,
		v1alpha1.ReasonConfigurationError, v1alpha1.ReasonEvicted, v1alpha1.ReasonOutOfMemory, v1alpha1.ReasonInstanceCrashing,
		v1alpha1.ReasonServerHung, v1alpha1.ReasonCanaryFailed, v1alpha1.ReasonNotPropagated,
	}},
	{40, []string{
		v1alpha1.ReasonNodeNotReady, v1alpha1.ReasonQuotaNotGranted, v1alpha1.ReasonNoRoomToSurge, v1alpha1.ReasonUnschedulable, v1alpha1.ReasonSchedulingGated,
		v1alpha1.ReasonNoClusterFits,
	}},
	{30, []string{v1alpha1.ReasonProbeFailing}},
	{Waiting, []string{v1alpha1.ReasonReferencedDataNotReady}},
	{20, []string{v1alpha1.ReasonNetworkProvisioning}},
	{15, []string{v1alpha1.ReasonCanaryRunning, v1alpha1.ReasonCanaryPaused}},
	{10, []string{v1alpha1.ReasonModelFetching, v1alpha1.ReasonModelVerifying, v1alpha1.ReasonDraining, v1alpha1.ReasonInstancesProvisioning, v1alpha1.ReasonPropagating}},
	// This comes last, so that it never hides the failure that called for the rollback.
	{5, []string{v1alpha1.ReasonRollbackUnavailable}},
}

// Priority returns a reason's priority, or 0 if it is not in the table.
func Priority(reason string) int { return ranks[reason].priority }

// IsFault reports whether a condition's reason calls for someone's attention, as opposed to being part of a healthy start.
func IsFault(reason string) bool {
	return Priority(reason) > Waiting || reason == v1alpha1.ReasonRolledBack
}

// LacksRoom reports whether a reason is that of a pod which waits for a node or for quota.
func LacksRoom(reason string) bool {
	return slices.Contains([]string{v1alpha1.ReasonUnschedulable, v1alpha1.ReasonSchedulingGated, v1alpha1.ReasonQuotaNotGranted, v1alpha1.ReasonNoRoomToSurge}, reason)
}

// Priority returns the cause's priority, which is that of its reason unless Kills is set.
func (c Cause) Priority() int { return c.rank().priority }

func (c Cause) rank() rank {
	if c.Kills {
		return rank{Serious, len(ranks)}
	}
	return ranks[c.Reason]
}

type rank struct{ priority, position int }

var ranks = func() map[string]rank {
	ranks := map[string]rank{}
	for _, row := range Table {
		for position, reason := range row.Reasons {
			ranks[reason] = rank{row.Priority, position}
		}
	}
	return ranks
}()
