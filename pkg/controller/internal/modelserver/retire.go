package modelserver

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/apply"
	"github.com/modelkeel/modelkeel/pkg/internal/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/rollout"
)

// retire records how far each revision got, and then clears away what the latest has replaced.
func (p *pass) retire(ctx context.Context) error {
	for i, revision := range p.world.History {
		if revision.Closed {
			continue
		}
		if err := p.absorb(ctx, p.updateConditions(ctx, i), "writing the status of "+revision.Name); err != nil {
			return err
		}
	}
	if p.latest != nil && p.latest.Succeeded {
		if err := p.tearDown(ctx); err != nil {
			return err
		}
	}
	if err := p.absorb(ctx, p.collect(ctx), "retiring old revisions"); err != nil {
		return err
	}
	return p.absorb(ctx, p.collectSnapshots(ctx), "deleting old snapshots")
}

func (p *pass) updateConditions(ctx context.Context, index int) error {
	revision := p.world.History[index]
	isLatest := p.latest != nil && revision.Name == p.latest.Name
	succeeded := revision.Succeeded || isLatest && p.rolledOut
	conditions, changed := slices.Clone(revision.Status.Conditions), false
	serving := !revision.Archived && p.serves(revision)
	ran := revision.Ran || serving || isLatest && p.rolledOut && p.replicas() > 0
	for _, c := range rollout.Conditions(isLatest, succeeded, serving, ran) {
		c.ObservedGeneration, c.LastTransitionTime = revision.Generation, metav1.NewTime(p.clock.Now())
		changed = meta.SetStatusCondition(&conditions, c) || changed
	}
	if !changed {
		return nil
	}
	updated := revision.DeepCopy()
	updated.Status.Conditions = conditions
	if err := p.client.Status().Update(ctx, updated); err != nil {
		return apply.StaleIfGone(err)
	}
	if p.world.History[index] = revision.Updated(updated); isLatest {
		p.latest = p.world.History[index]
	}
	return nil
}

// tearDown deletes what is the server's and not in the latest revision, in reverse order of phases.
func (p *pass) tearDown(ctx context.Context) error {
	wanted := manifest.IDs(p.latest.Phases)
	leftOver := slices.DeleteFunc(slices.Clone(p.world.Objects), func(o manifest.Object) bool {
		return slices.Contains(wanted, manifest.ID(o)) || o.GetDeletionTimestamp() != nil
	})
	for _, object := range slices.Backward(manifest.All[manifest.Object](manifest.InPhases(leftOver))) {
		if err := p.applier.Delete(ctx, p.server, object); err != nil {
			return p.absorb(ctx, err, "deleting "+manifest.Describe(object))
		}
	}
	return nil
}

// collect archives and deletes old revisions. The cache only tells whether there is anything to do.
func (p *pass) collect(ctx context.Context) error {
	if archive, remove := p.retirement(); p.latest == nil || len(archive)+len(remove) == 0 {
		return nil
	}
	if err := p.rereadHistory(ctx); err != nil {
		return err
	}
	archive, remove := p.retirement()
	for _, number := range archive {
		revision := p.world.History.Find(number).DeepCopy()
		revision.Spec.LifecycleState = v1alpha1.LifecycleArchived
		if err := p.client.Update(ctx, revision); err != nil {
			return fmt.Errorf("archiving %s: %w", revision.Name, apply.StaleIfGone(err))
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
	var marks []int64
	for _, object := range p.world.Objects {
		marks = append(marks, manifest.Mark(object))
	}
	revisions := make([]rollout.Revision, len(p.world.History))
	for i, r := range p.world.History {
		revisions[i] = rollout.Revision{
			Number: r.Spec.Revision, Archived: r.Archived, Succeeded: r.Succeeded,
			Running: !r.Archived && slices.ContainsFunc(p.world.Pods, func(pod corev1.Pod) bool { return r.Runs(&pod) }),
			Holding: slices.Contains(marks, r.Spec.Revision),
		}
	}
	return rollout.Retire(revisions, int(ptr.Deref(p.server.Spec.RevisionHistoryLimit, 0)))
}
