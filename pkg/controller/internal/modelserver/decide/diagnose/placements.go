package diagnose

import (
	"cmp"
	"slices"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
)

// placements gives each placement its own top blocker or, if it does not serve, the whole server's.
func (d *Diagnosis) placements(blockers []blocker) []v1alpha1.PlacementStatus {
	var placements []v1alpha1.PlacementStatus
	for _, w := range d.Workloads {
		counts := d.countReplicas(w)
		p := v1alpha1.PlacementStatus{Name: w.Placement, Replicas: w.Replicas, ReadyReplicas: counts.ready, Available: counts.available > 0}
		p.FallbackFor, p.StandsInSince = w.FallbackFor, d.standsInSince(w)
		top := slices.IndexFunc(blockers, func(b blocker) bool {
			return b.Placement == p.Name || b.Placement == "" && !p.Available && p.Replicas > 0
		})
		switch {
		case top >= 0:
			p.Reason, p.Message = blockers[top].Reason, blockers[top].Message
		case p.Available:
			p.Reason = v1alpha1.ReasonStableInstanceFound
		case p.Replicas == 0:
			p.Reason, _ = manifest.WhyIdle(d.Server)
		default:
			p.Reason = v1alpha1.ReasonInstancesProvisioning
		}
		placements = append(placements, p)
	}
	slices.SortFunc(placements, func(a, b v1alpha1.PlacementStatus) int { return cmp.Compare(a.Name, b.Name) })
	return placements
}
