package canary

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
	"github.com/modelkeel/modelkeel/pkg/internal/server/workload"
)

// stableSleepsOrWakes reports whether a stable side without a ready pod can be expected to get one, with a proxy.
func (c *canary) stableSleepsOrWakes() bool {
	stable, succeeded := workload.In(c.Objects), c.Revisions.LastSuccess()
	unproven := func(w *workload.Workload) bool {
		return w.Revision > succeeded || manifest.Role(w.Template) != v1alpha1.RoleStable
	}
	return len(stable) > 0 && !slices.ContainsFunc(stable, unproven) && !c.stableHasFailed()
}

// stableHasFailed goes by the stored blockers. A pod that waits for a node is part of many wakes, until the progress deadline.
func (c *canary) stableHasFailed() bool {
	return manifest.Replicas(c.Server) > 0 && slices.ContainsFunc(c.Server.Status.Blockers, func(b v1alpha1.Blocker) bool {
		return b.Placement != "" && b.Revision <= c.Revisions.LastSuccess() && cause.IsFault(b.Reason) &&
			(!cause.LacksRoom(b.Reason) || c.Now.Sub(b.Since.Time) >= manifest.ProgressDeadline(c.Server))
	})
}

// mayStandIn reports whether ready pods of the canary are to take the Service's requests. It has none while the server wakes.
// After a promotion they do so until a new stable pod is ready, unless that pod needs their room.
func (c *canary) mayStandIn() bool {
	switch {
	case c.stored == nil || c.stableServes || manifest.Replicas(c.Server) == 0:
		return false
	case c.stored.Phase == v1alpha1.CanaryPhasePromoted:
		return !slices.ContainsFunc(c.Server.Status.Blockers, func(b v1alpha1.Blocker) bool {
			return c.reachedStable && b.Revision == c.stored.Revision && cause.LacksRoom(b.Reason)
		})
	}
	// A revision may rename the port that the Service leads to.
	return c.stored.Weight > 0 && slices.ContainsFunc(c.Objects.Services(), func(s *corev1.Service) bool {
		_, reaches := podstate.ProxiedPort(s, &c.Revisions.Latest().Workloads()[0].Template.Spec)
		return reaches
	})
}
