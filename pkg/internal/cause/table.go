package cause

import "github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"

// The priorities that mean more than an order.
const (
	// Fatal causes stall a server at once.
	Fatal = 90
	// Serious causes, and all above, stall a server once they have lasted.
	Serious = 50
	// Routine causes are part of every healthy start.
	Routine = 10
)

// Row holds the reasons of one priority, in the order that breaks ties.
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
	{Serious, []string{v1alpha1.ReasonSourceNotFound, v1alpha1.ReasonSourceTooLarge}},
	{Routine, []string{v1alpha1.ReasonModelVerifying, v1alpha1.ReasonInstancesProvisioning}},
}

// Priority returns a reason's priority, or 0 if it is not in the table.
func Priority(reason string) int { return ranks[reason].priority }

type rank struct{ priority, place int }

var ranks = func() map[string]rank {
	ranks := map[string]rank{}
	for _, row := range Table {
		for place, reason := range row.Reasons {
			ranks[reason] = rank{row.Priority, place}
		}
	}
	return ranks
}()
