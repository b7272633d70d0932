package modelserver

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/kube"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/apply"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/rollout"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/workload"
)

// applied is how far a plan could be carried out.
type applied struct {
	// objects and extras are the server's after the writes, and workloads are those among objects.
	objects, extras manifest.Set
	workloads       workload.List
	// rolledOut is true if every object of the latest revision is applied and ready.
	rolledOut bool
}

// confirmHandover returns [kube.ErrStale] if the plan relies on a workload that the cache has from before its last change.
func (p *pass) confirmHandover(ctx context.Context) error {
	if !p.planned.activator.HandsOver {
		return nil
	}
	for _, cached := range workload.In(slices.Concat(p.observed.Objects, p.observed.LiveExtras)) {
		live, err := p.applier.Read(ctx, cached.Object)
		if err != nil {
			return fmt.Errorf("reading %s: %w", manifest.Describe(cached.Object), err)
		}
		if live == nil || live.GetGeneration() != cached.Object.GetGeneration() {
			return kube.ErrStale
		}
	}
	return nil
}

// apply writes the plan's phases in order, as far as they are ready, and then scales the workloads that those writes did not reach.
func (p *pass) apply(ctx context.Context) applied {
	plan := p.planned
	result := applied{objects: p.observed.Objects, rolledOut: len(plan.Phases) > 0 && !plan.Held}
	for _, update := range plan.Extras {
		if written := p.applyUpdate(ctx, update); written != nil {
			result.extras = append(result.extras, written)
		}
	}
	p.check(p.deleteAll(ctx, plan.DeleteNow), "cleaning up")
	for _, phase := range plan.Phases {
		for _, update := range phase.Updates {
			written := p.applyUpdate(ctx, update)
			if written != nil {
				result.objects = result.objects.With(written)
			}
			result.rolledOut = result.rolledOut && written != nil && !update.StandsIn && plan.Ready(written)
		}
		if phase.BlocksNext && !result.rolledOut {
			break
		}
	}
	result.workloads = workload.In(result.objects)
	for _, w := range result.workloads {
		count := plan.Counts[w.Placement]
		if plan.MakeRoom.Named(w.Name) != nil {
			count = 0
		}
		p.check(kube.StaleIfGone(p.applier.Scale(ctx, w, count)), "scaling "+manifest.Describe(w.Object))
	}
	return result
}

// applyUpdate returns the object as it is afterwards, or nil if the update has failed or is deferred.
func (p *pass) applyUpdate(ctx context.Context, update rollout.Update) manifest.Object {
	written, err := p.write(ctx, update)
	if err != nil {
		atFault := update.Revision
		if manifest.Role(update.Desired) == v1alpha1.RoleActivator {
			atFault = noRevision
		}
		p.recordError(explainAddon(update.Desired, explainNodePort(update.Desired, p.observed.Objects, err)), atFault, "applying "+manifest.Describe(update.Desired))
	}
	return written
}

func (p *pass) write(ctx context.Context, update rollout.Update) (_ manifest.Object, err error) {
	server, live := p.server, update.Live
	if live == nil && manifest.IsAddon(update.Desired) {
		if live, err = p.findAddon(ctx, update.Desired); err != nil {
			return nil, err
		}
	} else if live == nil && manifest.IsExtra(update.Desired) {
		if live, err = p.applier.Read(ctx, update.Desired); err != nil {
			return nil, err
		}
	}
	if err := p.applier.CheckCollision(ctx, server, update.Desired, live); err != nil || update.Deferred {
		return nil, err
	}
	written, err := p.applier.Apply(ctx, server, update.Revision, update.Desired, live)
	if err != nil {
		return nil, err
	}
	if lost := apply.ServiceLosses(update.Desired, live); lost != "" && !manifest.BelongsTo(live, server) {
		p.events.Record(server, nil, corev1.EventTypeWarning, eventServiceNarrowed,
			fmt.Sprintf("took over %s, which has lost %s; to get that back, give it under spec.service", manifest.Describe(written), lost))
	}
	return written, nil
}

// explainNodePort covers a renamed Service, whose predecessor is deleted only once the revision has succeeded.
func explainNodePort(wanted manifest.Object, objects manifest.Set, err error) error {
	service, isService := wanted.(*corev1.Service)
	if !isService || !apierrors.IsInvalid(err) {
		return err
	}
	for _, old := range objects.Services() {
		for _, port := range old.Spec.Ports {
			sameNodePort := func(p corev1.ServicePort) bool { return p.NodePort != 0 && p.NodePort == port.NodePort }
			if old.Name != service.Name && slices.ContainsFunc(service.Spec.Ports, sameNodePort) {
				return fmt.Errorf("this server's earlier Service %q still has the node port %d; delete it, or choose another port: %w", old.Name, port.NodePort, err)
			}
		}
	}
	return err
}
