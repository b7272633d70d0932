package diagnose

import (
	"cmp"
	"slices"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/workload"
)

// placements gives each placement its own top blocker or, if it does not serve, the whole server's.
func (d *Diagnosis) placements(blockers []blocker) []v1alpha1.PlacementStatus {
	var placements []v1alpha1.PlacementStatus
	for _, w := range d.Workloads {
		// While its kind of workload or its groups' size changes, a placement has several workloads. The latest revision's speaks for all.
		all := slices.DeleteFunc(slices.Clone(d.Workloads), func(other *workload.Workload) bool { return other.Placement != w.Placement })
		wanted := slices.IndexFunc(all, func(other *workload.Workload) bool { return d.Latest.Named(other.Name) != nil })
		if w != all[max(wanted, 0)] {
			continue
		}
		counts := d.countReplicas(all...)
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
