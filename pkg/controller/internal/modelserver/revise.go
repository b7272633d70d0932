package modelserver

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/apply"
	"github.com/modelkeel/modelkeel/pkg/internal/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/names"
	"github.com/modelkeel/modelkeel/pkg/internal/observe"
	"github.com/modelkeel/modelkeel/pkg/internal/render"
)

// maxRevisionBytes leaves room under etcd's usual limit of 1.5 MiB.
const maxRevisionBytes = 1 << 20

// draft is a revision that is due.
type draft struct {
	phases []manifest.Phase
	// rollback is set if the phases are not what the inputs render to.
	rollback *v1alpha1.Rollback
	// defaultProbe names the container that was given a TCP readiness probe.
	defaultProbe string
}

// revise finds the revision to apply, and makes one if one is due.
// If none can be made, the one before stays the latest and goes on serving.
func (p *pass) revise(ctx context.Context) error {
	if err := p.absorb(ctx, p.reclaim(ctx), "taking back restored objects"); err != nil {
		return err
	}
	p.findLatest()
	if p.readErr = p.resolve(ctx); !p.inputsKnown() {
		return nil
	}
	next, causes, err := p.nextDraft(ctx)
	if next != nil {
		// A revision cannot be taken back, so the decision must hold on an uncached read.
		cached := p.world.History
		if err := p.rereadHistory(ctx); err != nil {
			return err
		}
		if !slices.Equal(cached, p.world.History) {
			p.findLatest()
			next, causes, err = p.nextDraft(ctx)
		}
	}
	p.causes = append(p.causes, causes...)
	if next != nil {
		err = p.createRevision(ctx, next)
	}
	if err := p.absorb(ctx, err, "creating a revision"); err != nil {
		return err
	}
	return p.absorb(ctx, p.restoreSnapshots(ctx), "restoring a snapshot")
}

// nextDraft returns the revision that is due, if any, and what stands in the way of one.
func (p *pass) nextDraft(ctx context.Context) (*draft, []cause.Cause, error) {
	next, causes, err := p.requestedRollback(ctx)
	switch held := p.server.Status.Rollback; {
	case next != nil, err != nil, p.upToDate():
		return next, causes, err
	case p.latest == nil && held != nil && held.InputHash == p.inputs.hash:
		next, err := p.redoRollback(ctx, held)
		return next, causes, err
	}
	next, invalid := p.renderDraft()
	return next, append(causes, invalid...), nil
}

// highestNumber is the highest that a revision is known to have had.
func (p *pass) highestNumber() int64 {
	highest := max(p.server.Status.LatestRevision, p.world.HighestMark())
	if latest := p.world.History.Latest(); latest != nil {
		highest = max(highest, latest.Spec.Revision)
	}
	return highest
}

func (p *pass) findLatest() {
	p.latest = p.world.History.Find(p.highestNumber())
	if p.latest != nil && (p.latest.Damage != nil || p.latest.Archived) {
		p.latest = nil
	}
}

// rereadHistory goes past the cache, and ends the pass if the server has changed meanwhile.
func (p *pass) rereadHistory(ctx context.Context) error {
	var current v1alpha1.ModelServer
	err := p.uncached.Get(ctx, client.ObjectKeyFromObject(p.server), &current)
	if apierrors.IsNotFound(err) || err == nil && current.ResourceVersion != p.server.ResourceVersion {
		return apply.ErrStale
	}
	if err != nil {
		return fmt.Errorf("reading the server: %w", err)
	}
	history, err := p.observer.Reread(ctx, p.server, p.world.History, p.highestNumber())
	if err == nil {
		p.world.History = history
	}
	return err
}

func (p *pass) createRevision(ctx context.Context, next *draft) error {
	number := p.highestNumber() + 1
	revision, size, err := p.newRevision(number, next)
	if err != nil {
		return err
	}
	tooLarge := cause.New(v1alpha1.ReasonSourceTooLarge,
		"a revision of %d KiB is too large to store; move long values out of the template, into a ConfigMap or a volume", size>>10)
	if size > maxRevisionBytes {
		p.causes = append(p.causes, tooLarge)
		return nil
	}
	if err := p.attachSnapshots(ctx, revision); err != nil {
		return err
	}
	switch err := p.client.Create(ctx, revision); {
	case apierrors.IsRequestEntityTooLargeError(err), err != nil && strings.Contains(err.Error(), "request is too large"):
		p.causes = append(p.causes, tooLarge)
		return nil
	case err != nil:
		return err
	}
	p.latest, p.newborn = observe.NewRevision(revision), number == 1
	p.world.History = append(p.world.History, p.latest)
	p.event(revision, corev1.EventTypeNormal, eventRevisionCreated, fmt.Sprintf("rolling out revision %d", number))
	if next.defaultProbe != "" {
		p.event(revision, corev1.EventTypeWarning, eventDefaultProbe, fmt.Sprintf(
			"container %q has no readiness probe and gets a TCP probe, which cannot see a model that is still loading; give it an HTTP probe",
			next.defaultProbe))
	}
	return nil
}

func (p *pass) newRevision(number int64, next *draft) (revision *v1alpha1.ModelServerRevision, size int, err error) {
	revision = &v1alpha1.ModelServerRevision{
		ObjectMeta: metav1.ObjectMeta{
			Name: names.Revision(p.server.Name, number), Namespace: p.server.Namespace,
			Labels: render.Selector(p.server), OwnerReferences: []metav1.OwnerReference{manifest.Owner(p.server)},
		},
		Spec: v1alpha1.ModelServerRevisionSpec{Revision: number, InputHash: p.inputs.hash},
	}
	for _, key := range []string{v1alpha1.AnnotationChangeCause, v1alpha1.AnnotationRollbackTo} {
		if value, ok := p.server.Annotations[key]; ok {
			metav1.SetMetaDataAnnotation(&revision.ObjectMeta, key, value)
		}
	}
	if next.rollback != nil {
		recordRollback(revision, next.rollback)
	}
	revision.Spec.Phases, size, err = manifest.Encode(next.phases)
	return revision, size, err
}

// reclaim takes back the revisions and snapshots that a restore has left without their owner.
func (p *pass) reclaim(ctx context.Context) error {
	for i, revision := range p.world.History {
		if metav1.IsControlledBy(revision, p.server) {
			continue
		}
		owned := revision.DeepCopy()
		if err := p.applier.Reown(ctx, p.server, owned); err != nil {
			return apply.StaleIfGone(err)
		}
		p.world.History[i] = revision.Updated(owned)
	}
	for _, snapshot := range p.world.Snapshots {
		if err := p.applier.Reown(ctx, p.server, snapshot); err != nil {
			return apply.StaleIfGone(err)
		}
	}
	return nil
}
