package modelserver

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/apply"
	"github.com/modelkeel/modelkeel/pkg/internal/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/podstate"
	"github.com/modelkeel/modelkeel/pkg/internal/rollout"
)

const (
	// annotationWoken reaches the ReplicaSet through its Deployment, and any change makes that try again.
	annotationWoken = "modelkeel.dev/woken-at"
	// wakePause bounds those writes if a pod passes the trial and is refused all the same.
	wakePause = 30 * time.Second
)

// tryAdmission finds out why pods are refused, by a dry run: a ReplicaSet keeps
// its first message after the cause has changed, and there may be none yet. It only reports.
func (p *pass) tryAdmission(ctx context.Context) error {
	p.refusals = map[string]string{}
	var wanted []*appsv1.Deployment
	if p.latest != nil {
		wanted = p.latest.Deployments()
	} else if len(p.world.Deployments()) == 0 && p.inputsKnown() {
		wanted = manifest.All[*appsv1.Deployment](p.render().Phases)
	}
	shares := rollout.WeightsOf(wanted).Share(p.replicas())
	for _, d := range wanted {
		placement := d.Labels[v1alpha1.LabelPlacement]
		live, _ := p.world.Find(d).(*appsv1.Deployment)
		if shares[placement] == 0 || live != nil && !podstate.Refused(live) {
			continue
		}
		p.retry()
		pod := &corev1.Pod{ObjectMeta: *d.Spec.Template.ObjectMeta.DeepCopy(), Spec: *d.Spec.Template.Spec.DeepCopy()}
		pod.Namespace, pod.GenerateName = p.server.Namespace, d.Name+"-"
		switch err := p.client.Create(ctx, pod, client.DryRunAll); {
		case errors.As(err, new(*apierrors.StatusError)) && !apierrors.IsTooManyRequests(err):
			p.refusals[placement] = err.Error()
		case err != nil:
			return fmt.Errorf("trying to create a pod: %w", err)
		case live != nil:
			if err := p.absorb(ctx, p.wake(ctx, live), "waking "+manifest.Describe(live)); err != nil {
				return err
			}
		}
	}
	return nil
}

// wake ends the back-off of a ReplicaSet, which reaches 1000 s.
func (p *pass) wake(ctx context.Context, d *appsv1.Deployment) error {
	justCleared := slices.ContainsFunc(p.server.Status.Blockers, func(b v1alpha1.Blocker) bool {
		return b.Pods == 0 && b.Reason != v1alpha1.ReasonInstancesProvisioning
	})
	last, _ := time.Parse(time.RFC3339Nano, d.Annotations[annotationWoken]) // Without one it is long ago.
	if since := p.clock.Since(last); since < time.Second || since < wakePause && !justCleared {
		return nil
	}
	woken := d.DeepCopy()
	metav1.SetMetaDataAnnotation(&woken.ObjectMeta, annotationWoken, p.clock.Now().UTC().Format(time.RFC3339Nano))
	return apply.StaleIfGone(p.client.Patch(ctx, woken, client.MergeFrom(d), client.FieldOwner("modelkeel-wake")))
}
