package modelserver

import (
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/apply"
	"github.com/modelkeel/modelkeel/pkg/internal/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/observe"
	"github.com/modelkeel/modelkeel/pkg/internal/podstate"
	"github.com/modelkeel/modelkeel/pkg/internal/rollout"
)

// rollOut applies the latest revision, each phase once the one before is ready.
func (p *pass) rollOut(ctx context.Context) error {
	counts, final := p.counts()
	p.bridging = !final
	if p.rolledOut = p.latest != nil && !p.rollbackUnrecorded(); !p.rolledOut {
		return p.scaleTheRest(ctx, counts)
	}
	for _, phase := range p.latest.Phases {
		for _, wanted := range phase.Objects {
			ready, err := p.applyObject(ctx, wanted, counts)
			if err := p.absorb(ctx, explainAddon(wanted, err), "applying "+manifest.Describe(wanted)); err != nil {
				return err
			}
			p.rolledOut = p.rolledOut && ready
		}
		// Once it has succeeded, a pod that is down must not keep drift in a later phase from being repaired.
		if !p.rolledOut && !p.latest.Succeeded {
			break
		}
	}
	return p.scaleTheRest(ctx, counts)
}

// untilFirstStatus gives Kubernetes a moment to see a new server's Deployment.
// What could be said before that would be outdated as it was written.
func (p *pass) untilFirstStatus() time.Duration {
	unseen := slices.ContainsFunc(p.world.Deployments(), func(d *appsv1.Deployment) bool { return d.Status.ObservedGeneration < d.Generation })
	if !unseen || p.latest == nil || len(p.server.Status.Conditions) > 0 || len(p.causes) > 0 {
		return 0
	}
	const moment = 2 * time.Second
	return min(moment, moment-p.clock.Since(p.latest.CreationTimestamp.Time))
}

// live returns the object that has wanted's kind and name, whoever's it is, or nil.
func (p *pass) live(ctx context.Context, wanted manifest.Object) (manifest.Object, error) {
	if known := p.world.Find(wanted); known != nil && manifest.IsAddon(known) == manifest.IsAddon(wanted) {
		return known, nil
	}
	if manifest.IsAddon(wanted) {
		if err := p.prepareAddon(ctx, wanted); err != nil {
			return nil, err
		}
	} else if p.newborn {
		return nil, nil // If the name is taken after all, the write is a conflict, and the next pass asks.
	}
	return p.applier.Read(ctx, wanted)
}

func (p *pass) applyObject(ctx context.Context, wanted manifest.Object, counts map[string]int32) (ready bool, err error) {
	live, err := p.live(ctx, wanted)
	if err != nil {
		return false, err
	}
	if err := p.applier.Claim(ctx, p.server, wanted, live); err != nil {
		return false, err
	}
	switch typed := wanted.(type) {
	case *appsv1.Deployment:
		if live, exists := live.(*appsv1.Deployment); exists && p.mustSpare(live, typed) {
			return false, nil
		}
		wanted = p.steered(typed, counts[typed.Labels[v1alpha1.LabelPlacement]])
	case *corev1.Service:
		if live, exists := live.(*corev1.Service); exists {
			if p.mustWaitForPod(live, typed) {
				return false, nil
			}
			wanted = rollout.KeepPortNames(live, typed, p.server.Spec.Service.Ports)
		}
	}
	var lost string
	if live != nil && !manifest.Belongs(live, p.server) {
		lost = apply.Losses(wanted, live)
	}
	if live, err = p.applier.Apply(ctx, p.server, p.latest.Spec.Revision, wanted, live); err != nil {
		return false, p.explainNodePort(wanted, err)
	}
	if lost != "" {
		p.event(nil, corev1.EventTypeWarning, eventServiceNarrowed,
			fmt.Sprintf("took over %s, which has lost %s; to get that back, give it under spec.service", manifest.Describe(live), lost))
	}
	p.world.Update(live)
	deployment, isDeployment := live.(*appsv1.Deployment)
	return live.GetDeletionTimestamp() == nil && (!isDeployment || rollout.RolledOut(deployment)), nil
}

// explainNodePort covers a renamed Service, whose predecessor goes only once the revision has succeeded.
func (p *pass) explainNodePort(wanted manifest.Object, err error) error {
	service, isService := wanted.(*corev1.Service)
	if !isService || !apierrors.IsInvalid(err) {
		return err
	}
	for _, old := range manifest.OfType[*corev1.Service](p.world.Objects) {
		for _, port := range old.Spec.Ports {
			sameNodePort := func(p corev1.ServicePort) bool { return p.NodePort != 0 && p.NodePort == port.NodePort }
			if old.Name != service.Name && slices.ContainsFunc(service.Spec.Ports, sameNodePort) {
				return fmt.Errorf("this server's earlier Service %q still has the node port %d; delete it, or choose another port", old.Name, port.NodePort)
			}
		}
	}
	return err
}

// steered adds what the server says now and no revision holds.
func (p *pass) steered(stored *appsv1.Deployment, replicas int32) *appsv1.Deployment {
	d := stored.DeepCopy()
	d.Spec.Replicas = &replicas
	d.Spec.ProgressDeadlineSeconds = new(max(ptr.Deref(p.server.Spec.ProgressDeadlineSeconds, 0), d.Spec.MinReadySeconds+1))
	return d
}

// mustSpare keeps running pods from being replaced by ones that lack their data.
func (p *pass) mustSpare(live, wanted *appsv1.Deployment) bool {
	const hash = v1alpha1.AnnotationTemplateHash
	return (p.needs.Hold || !p.inputsKnown()) && live.Status.Replicas > 0 && live.Spec.Template.Annotations[hash] != wanted.Spec.Template.Annotations[hash]
}

// mustWaitForPod keeps a Service on the pods that serve until the latest revision has one to offer.
func (p *pass) mustWaitForPod(live, wanted *corev1.Service) bool {
	if p.replicas() == 0 || !rollout.Reroutes(live, wanted) {
		return false
	}
	available := slices.ContainsFunc(p.world.Deployments(), func(d *appsv1.Deployment) bool { return d.Status.AvailableReplicas > 0 })
	if manifest.Belongs(live, p.server) && !available {
		return false // There is no traffic to lose.
	}
	return !available || !p.serves(p.latest)
}

// serves reports whether a pod with the revision's template is ready.
func (p *pass) serves(revision *observe.Revision) bool {
	return slices.ContainsFunc(p.world.Pods, func(pod corev1.Pod) bool { return podstate.Ready(&pod) && revision.Runs(&pod) })
}
