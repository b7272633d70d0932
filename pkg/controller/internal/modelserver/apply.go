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
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/observe"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
)

// applyResult is how far a plan could be carried out.
type applyResult struct {
	plan rollout.Actions
	// objects are the server's objects after the writes.
	objects, auxiliary manifest.Set
	// rolledOut is true if every object of the latest revision is applied and ready.
	rolledOut bool
}

// confirmHandover returns [kube.ErrStale] if the plan relies on a Deployment that the cache has from before its last change.
func (r *reconciler) confirmHandover(ctx context.Context, observed observe.State, plan rollout.Actions) error {
	if !plan.HandsOver {
		return nil
	}
	for _, cached := range slices.Concat(observed.Objects, observed.Auxiliary).Deployments() {
		live, err := r.applier.Read(ctx, cached)
		if err != nil {
			return fmt.Errorf("reading %s: %w", manifest.Describe(cached), err)
		}
		if live == nil || live.GetGeneration() != cached.Generation {
			return kube.ErrStale
		}
	}
	return nil
}

// apply writes the plan's phases in order, as far as they are ready, and then scales the Deployments that those writes did not reach.
func (r *reconciler) apply(ctx context.Context, observed observe.State, plan rollout.Actions) (_ applyResult, out outcome) {
	result := applyResult{plan: plan, objects: observed.Objects, rolledOut: len(plan.Phases) > 0 && !plan.Held}
	result.auxiliary, out = r.applyAuxiliary(ctx, observed, plan)
	out.requeueIn(plan.Recheck)
	for _, phase := range plan.Phases {
		for _, update := range phase.Updates {
			written, err := r.applyUpdate(ctx, observed.Server, update)
			if err != nil {
				err = explainAddon(update.Desired, explainNodePort(update.Desired, observed.Objects, err))
				out.recordError(err, update.Revision, "applying "+manifest.Describe(update.Desired))
			}
			if written != nil {
				result.objects = result.objects.With(written)
			}
			result.rolledOut = result.rolledOut && written != nil && !update.StandsIn && rollout.Ready(written)
		}
		if phase.BlocksNext && !result.rolledOut {
			break
		}
	}
	for _, d := range result.objects.Deployments() {
		if i := slices.IndexFunc(plan.Workloads, func(w rollout.Workload) bool { return w.Deployment == d.Name }); i >= 0 {
			err := r.applier.Scale(ctx, d, plan.Workloads[i].Replicas)
			out.recordError(kube.StaleIfGone(err), noRevision, "scaling "+manifest.Describe(d))
		}
	}
	return result, out
}

// applyAuxiliary writes and deletes the objects of a canary and of the activator, and returns those that are wanted.
func (r *reconciler) applyAuxiliary(ctx context.Context, observed observe.State, plan rollout.Actions) (written manifest.Set, out outcome) {
	for _, update := range plan.Auxiliary {
		object, err := r.applyUpdate(ctx, observed.Server, update)
		atFault := update.Revision
		if manifest.Role(update.Desired) == v1alpha1.RoleActivator {
			atFault = noRevision
		}
		if out.recordError(err, atFault, "applying "+manifest.Describe(update.Desired)); object != nil {
			written = append(written, object)
		}
	}
	out.recordError(r.deleteAll(ctx, observed.Server, plan.Unneeded), noRevision, "cleaning up")
	return written, out
}

// applyUpdate returns the object as it is afterwards, or nil if the update has failed or is deferred.
func (r *reconciler) applyUpdate(ctx context.Context, server *v1alpha1.ModelServer, update rollout.Update) (_ manifest.Object, err error) {
	live := update.Live
	if live == nil && manifest.IsAddon(update.Desired) {
		if live, err = r.findAddon(ctx, update.Desired); err != nil {
			return nil, err
		}
	} else if live == nil && manifest.IsAuxiliary(update.Desired) {
		if live, err = r.applier.Read(ctx, update.Desired); err != nil {
			return nil, err
		}
	}
	if err := r.applier.CheckCollision(ctx, server, update.Desired, live); err != nil || update.Deferred {
		return nil, err
	}
	written, err := r.applier.Apply(ctx, server, update.Revision, update.Desired, live)
	if err != nil {
		return nil, err
	}
	if lost := apply.ServiceLosses(update.Desired, live); lost != "" && !manifest.BelongsTo(live, server) {
		r.events.Record(server, nil, corev1.EventTypeWarning, eventServiceNarrowed,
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
	for _, old := range manifest.OfType[*corev1.Service](objects) {
		for _, port := range old.Spec.Ports {
			sameNodePort := func(p corev1.ServicePort) bool { return p.NodePort != 0 && p.NodePort == port.NodePort }
			if old.Name != service.Name && slices.ContainsFunc(service.Spec.Ports, sameNodePort) {
				return fmt.Errorf("this server's earlier Service %q still has the node port %d; delete it, or choose another port: %w", old.Name, port.NodePort, err)
			}
		}
	}
	return err
}
