package controller

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/observe"
	"github.com/modelkeel/modelkeel/pkg/internal/rollout"
)

// retire records how far each revision got, and then clears away what the latest has replaced.
func (p *pass) retire(ctx context.Context) error {
	for _, revision := range p.world.History {
		if err := p.absorb(ctx, p.updateConditions(ctx, revision), "writing the status of "+revision.Name); err != nil {
			return err
		}
	}
	if p.latest == nil {
		return nil
	}
	if p.latest.Succeeded() {
		if err := p.tearDown(ctx); err != nil {
			return err
		}
	}
	return p.absorb(ctx, p.collect(ctx), "retiring old revisions")
}

func (p *pass) updateConditions(ctx context.Context, revision *observe.Revision) error {
	isLatest := p.latest != nil && revision.Name == p.latest.Name
	succeeded := revision.Succeeded() || isLatest && p.rolledOut
	archived := revision.Spec.LifecycleState == v1alpha1.LifecycleArchived
	updated, changed := revision.DeepCopy(), false
	for _, c := range rollout.Conditions(isLatest, succeeded, !archived && p.serves(revision)) {
		c.ObservedGeneration, c.LastTransitionTime = revision.Generation, metav1.NewTime(p.clock.Now())
		changed = meta.SetStatusCondition(&updated.Status.Conditions, c) || changed
	}
	if !changed {
		return nil
	}
	if err := p.client.Status().Update(ctx, updated); err != nil {
		return staleIfGone(err)
	}
	*revision.ModelServerRevision = *updated
	return nil
}

// tearDown deletes what is the server's and not in the latest revision.
func (p *pass) tearDown(ctx context.Context) error {
	wanted := map[string]bool{}
	for _, object := range manifest.All[manifest.Object](p.latest.Phases) {
		wanted[manifest.ID(object)] = true
	}
	for _, object := range slices.Backward(p.world.Objects) {
		if wanted[manifest.ID(object)] || object.GetDeletionTimestamp() != nil {
			continue
		}
		if err := p.absorb(ctx, p.applier.Delete(ctx, p.server, object), "deleting "+manifest.Describe(object)); err != nil {
			return err
		}
	}
	return nil
}

// collect archives and deletes old revisions. The cache only tells whether there is anything to do.
func (p *pass) collect(ctx context.Context) error {
	if archive, remove := p.retirement(); len(archive)+len(remove) == 0 {
		return nil
	}
	if err := p.rereadHistory(ctx); err != nil {
		return err
	}
	archive, remove := p.retirement()
	for _, number := range archive {
		revision := p.world.History.Find(number).ModelServerRevision
		revision.Spec.LifecycleState = v1alpha1.LifecycleArchived
		if err := p.client.Update(ctx, revision); err != nil {
			return fmt.Errorf("archiving %s: %w", revision.Name, staleIfGone(err))
		}
	}
	for _, number := range remove {
		revision := p.world.History.Find(number).ModelServerRevision
		if err := p.applier.Delete(ctx, p.server, revision); err != nil {
			return fmt.Errorf("deleting %s: %w", revision.Name, err)
		}
	}
	return nil
}

func (p *pass) retirement() (archive, remove []int64) {
	var revisions []rollout.Revision
	for _, r := range p.world.History {
		revisions = append(revisions, rollout.Revision{
			Number:    r.Spec.Revision,
			Archived:  r.Spec.LifecycleState == v1alpha1.LifecycleArchived,
			Succeeded: r.Succeeded(),
			Running:   slices.ContainsFunc(p.world.Pods, func(pod corev1.Pod) bool { return r.Runs(&pod) }),
			Holding:   slices.ContainsFunc(p.world.Objects, func(o manifest.Object) bool { return manifest.Mark(o) == r.Spec.Revision }),
		})
	}
	return rollout.Retire(revisions, int(ptr.Deref(p.server.Spec.RevisionHistoryLimit, 0)))
}

func staleIfGone(err error) error {
	if err != nil && client.IgnoreNotFound(err) == nil {
		return errStale
	}
	return err
}
