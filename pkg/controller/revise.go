package controller

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/observe"
	"github.com/modelkeel/modelkeel/pkg/internal/render"
	"github.com/modelkeel/modelkeel/pkg/internal/rollout"
)

// revise finds the revision to apply, and makes one if the inputs have changed.
// If none can be made, the one before stays the latest and goes on serving.
func (p *pass) revise(ctx context.Context) error {
	if err := p.absorb(ctx, p.adoptRevisions(ctx), "adopting restored revisions"); err != nil {
		return err
	}
	hash := rollout.InputHash(p.server)
	if p.findLatest(); p.latest != nil && p.latest.Spec.InputHash == hash {
		return nil
	}
	rendered := render.Render(render.Input{Server: p.server, AgentImage: p.agentImage, Running: p.running()})
	if len(rendered.Invalid) > 0 {
		p.causes = append(p.causes, rendered.Invalid...)
		return nil
	}
	if err := p.rereadHistory(ctx); err != nil {
		return err
	}
	if p.findLatest(); p.latest != nil && p.latest.Spec.InputHash == hash {
		return nil
	}
	err := p.createRevision(ctx, hash, rendered.Phases)
	if err == nil && rendered.DefaultProbe != "" {
		p.event(p.latest.ModelServerRevision, corev1.EventTypeWarning, eventDefaultProbe, fmt.Sprintf(
			"container %q has no readiness probe and gets a TCP probe, which cannot see a model that is still loading; give it an HTTP probe",
			rendered.DefaultProbe))
	}
	return p.absorb(ctx, err, "creating a revision")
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
	if p.latest != nil && (p.latest.Damage != nil || p.latest.Spec.LifecycleState == v1alpha1.LifecycleArchived) {
		p.latest = nil
	}
}

// running returns the Deployments whose pods a new revision should leave alone if it can.
func (p *pass) running() []*appsv1.Deployment {
	if p.latest != nil {
		return manifest.All[*appsv1.Deployment](p.latest.Phases)
	}
	return p.world.Deployments()
}

// rereadHistory goes past the cache, as a revision that is made, archived or
// deleted on old news cannot be taken back.
func (p *pass) rereadHistory(ctx context.Context) error {
	var current v1alpha1.ModelServer
	err := p.uncached.Get(ctx, client.ObjectKeyFromObject(p.server), &current)
	if apierrors.IsNotFound(err) || err == nil && current.ResourceVersion != p.server.ResourceVersion {
		return errStale
	}
	if err != nil {
		return fmt.Errorf("reading the server: %w", err)
	}
	p.world.History, err = observe.ReadHistory(ctx, p.uncached, p.server)
	return err
}

func (p *pass) createRevision(ctx context.Context, hash string, phases []manifest.Phase) error {
	stored, err := manifest.Encode(phases)
	if err != nil {
		return err
	}
	number := p.highestNumber() + 1
	revision := &v1alpha1.ModelServerRevision{
		ObjectMeta: metav1.ObjectMeta{
			Name: observe.RevisionName(p.server.Name, number), Namespace: p.server.Namespace,
			Labels: render.Selector(p.server), OwnerReferences: []metav1.OwnerReference{manifest.Owner(p.server)},
		},
		Spec: v1alpha1.ModelServerRevisionSpec{Revision: number, InputHash: hash, Phases: stored},
	}
	if err := p.client.Create(ctx, revision); err != nil {
		return err
	}
	p.latest = observe.NewRevision(revision)
	p.world.History = append(p.world.History, p.latest)
	p.event(revision, corev1.EventTypeNormal, eventRevisionCreated, fmt.Sprintf("rolling out revision %d", number))
	return nil
}

// adoptRevisions takes back revisions that a restore left without their owner.
func (p *pass) adoptRevisions(ctx context.Context) error {
	for _, revision := range p.world.History {
		if metav1.IsControlledBy(revision, p.server) {
			continue
		}
		revision.OwnerReferences = append(slices.DeleteFunc(revision.OwnerReferences, func(owner metav1.OwnerReference) bool {
			return manifest.IsServer(&owner)
		}), manifest.Owner(p.server))
		if err := p.client.Update(ctx, revision.ModelServerRevision); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}
