package modelserver

import (
	"context"
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/utils/ptr"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/apply"
	"github.com/modelkeel/modelkeel/pkg/internal/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/rollout"
)

func (p *pass) replicas() int32 { return ptr.Deref(p.server.Spec.Replicas, 1) }

// counts returns each placement's count for this pass, and whether those are the latest revision's own yet.
func (p *pass) counts() (counts map[string]int32, final bool) {
	counts, final = p.bridgedShares()
	for _, wanted := range p.latest.Deployments() {
		live, exists := p.world.Find(wanted).(*appsv1.Deployment)
		if placement := wanted.Labels[v1alpha1.LabelPlacement]; exists && rollout.MustKeepCount(live, wanted) {
			kept := ptr.Deref(live.Spec.Replicas, 1)
			final, counts[placement] = final && counts[placement] == kept, kept
		}
	}
	return counts, final
}

// bridgedShares shares the replicas out. Until the latest revision has succeeded, a placement may keep its old share.
func (p *pass) bridgedShares() (counts map[string]int32, final bool) {
	live := p.world.Deployments()
	if p.latest == nil {
		return rollout.WeightsOf(live).Share(p.replicas()), false
	}
	wanted := p.latest.Deployments()
	next := rollout.WeightsOf(wanted).Share(p.replicas())
	if p.latest.Succeeded || len(wanted) == 0 || rollout.ShrinksFirst(wanted[0].Spec.Strategy) && !p.needs.Hold {
		return next, true
	}
	if current := p.world.History.Find(p.world.History.LastSuccess()); current != nil && !current.Archived {
		live = current.Deployments()
	}
	counts = rollout.Bridge(rollout.WeightsOf(live).Share(p.replicas()), next)
	return counts, maps.Equal(counts, next)
}

// scaleTheRest keeps scaling at work for Deployments that the latest revision was not applied to.
func (p *pass) scaleTheRest(ctx context.Context, counts map[string]int32) error {
	for _, d := range p.world.Deployments() {
		err := p.applier.Scale(ctx, d, counts[d.Labels[v1alpha1.LabelPlacement]])
		if err := p.absorb(ctx, apply.StaleIfGone(err), "scaling "+manifest.Describe(d)); err != nil {
			return err
		}
	}
	return nil
}
