package modelserver

import (
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/kube"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/diagnose"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/render"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/rollout"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/observe"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/names"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
	"github.com/modelkeel/modelkeel/pkg/internal/server/revision"
)

const (
	// annotationWoken is copied from a Deployment to its ReplicaSet, and any change makes a ReplicaSet try again.
	annotationWoken = "modelkeel.dev/woken-at"
	// annotationReplaced is on a Deployment's template, where a change replaces the pods as its strategy says.
	annotationReplaced = "modelkeel.dev/replaced-at"
	// wakePeriod limits those writes if a pod passes the dry run and is refused all the same.
	wakePeriod = 30 * time.Second
)

// remedies is what remediate has done that bears on the status.
type remedies struct {
	rolledBack bool
	// recordedFaults are the reasons that have just had an Event.
	recordedFaults sets.Set[string]
}

// remediate is the only step that acts on a diagnosis. It replaces pods, wakes ReplicaSets and starts automatic rollbacks.
func (r *reconciler) remediate(ctx context.Context, observed observe.State, refs references, revisions revision.State, d diagnosis) (remedies, outcome) {
	replaced, out := r.replacePods(ctx, observed, d.input.Pods)
	done := remedies{recordedFaults: r.recordFaultsOfReplacedPods(observed.Server, d.Status.Blockers, replaced)}
	out = merge(out, r.retirePods(ctx, observed.Server, d))
	for _, deployment := range d.admissible {
		out.recordError(r.resetReplicaSetBackoff(ctx, observed.Server, deployment), noRevision, "waking "+manifest.Describe(deployment))
	}
	if !revision.CallForRollback(observed.Server, d.Failures) {
		return done, out
	}
	var rollbackOutcome outcome
	done.rolledBack, rollbackOutcome = r.rollBack(ctx, observed, refs, revisions, d.Failures)
	return done, merge(out, rollbackOutcome)
}

// replacePods deletes the pods that [rollout.NeedsReplacing] names, as fast as the back-off allows, and returns their names.
func (r *reconciler) replacePods(ctx context.Context, observed observe.State, pods []diagnose.Pod) (replaced []string, out outcome) {
	server, name, now := observed.Server, client.ObjectKeyFromObject(observed.Server), r.clock.Now()
	for _, pod := range pods {
		replacement := rollout.NeedsReplacing(pod.Pod, pod.Agent.Verdict)
		if replacement.Why == "" {
			continue
		}
		backoff := r.replacements.Get(name)
		if due := backoff.NotBefore(pod.Pod); now.Before(due) && !replacement.Urgent {
			out.causes = append(out.causes, replacement.Delayed(due))
			out.requeueIn(due.Sub(now))
			continue
		}
		if replacement.Recheck {
			if err := r.askForRecheck(ctx, server, now); err != nil {
				// The pod is replaced all the same: the fetcher finds most bad files by their stamps.
				out.recordError(err, noRevision, "asking the next pod to hash its cached files")
			}
		}
		if deleted, err := r.deletePod(ctx, server, pod.Pod, replacement.GraceSeconds(pod.Pod), replacement.Why); !deleted {
			out.recordError(err, noRevision, "replacing pod "+pod.Name)
			continue
		}
		r.replacements.Set(name, backoff.After(pod.Pod, observed.Pods, now))
		if !replacement.Hung {
			lastReplacement.WithLabelValues(server.Namespace, server.Name).SetToCurrentTime()
		}
		replaced = append(replaced, pod.Name)
	}
	return replaced, out
}

// deletePod deletes a pod, and records why. It is no error if the pod has gone already.
func (r *reconciler) deletePod(ctx context.Context, server *v1alpha1.ModelServer, pod *corev1.Pod, graceSeconds int64, why string) (deleted bool, _ error) {
	if err := r.client.Delete(ctx, pod, client.Preconditions{UID: &pod.UID}, client.GracePeriodSeconds(graceSeconds)); err != nil {
		return false, client.IgnoreNotFound(err)
	}
	r.events.Record(server, pod, corev1.EventTypeNormal, eventPodReplaced, fmt.Sprintf("deleted pod %s: %s", pod.Name, why))
	return true, nil
}

// retirePods has a Deployment replace its pods if an agent asks for that. Unlike a deletion, this lets a pod serve until its successor does.
func (r *reconciler) retirePods(ctx context.Context, server *v1alpha1.ModelServer, d diagnosis) (out outcome) {
	for _, deployment := range slices.Concat(d.input.Deployments, d.input.CanaryDeployments) {
		template := &deployment.Spec.Template
		i := slices.IndexFunc(d.input.Pods, func(pod diagnose.Pod) bool {
			// A pod of an earlier template is being replaced already.
			return pod.Agent.Verdict != nil && pod.Agent.Verdict.Retire != "" && !pod.Agent.Verdict.NeedsReplacement && manifest.Role(pod) == manifest.Role(template) &&
				podstate.TemplateHash(pod.Pod) == manifest.TemplateHash(deployment) && pod.Annotations[annotationReplaced] == template.Annotations[annotationReplaced]
		})
		if i < 0 {
			continue
		}
		updated, pod := deployment.DeepCopy(), d.input.Pods[i]
		annotateWithTime(&updated.Spec.Template.ObjectMeta, annotationReplaced, r.clock.Now())
		err := r.client.Patch(ctx, updated, client.MergeFromWithOptions(deployment, client.MergeFromWithOptimisticLock{}), client.FieldOwner("modelkeel-replace"))
		if out.recordError(kube.StaleIfGone(err), noRevision, "replacing the pods of "+manifest.Describe(deployment)); err == nil {
			r.events.Record(server, pod.Pod, corev1.EventTypeNormal, eventPodReplaced, cause.Cut(fmt.Sprintf("replacing pod %s: %s", pod.Name, pod.Agent.Verdict.Retire)))
		}
	}
	return out
}

// askForRecheck writes the time into the ConfigMap that the server's fetchers mount. The agent cannot tell them itself, as its mounts are read-only.
func (r *reconciler) askForRecheck(ctx context.Context, server *v1alpha1.ModelServer, now time.Time) error {
	wanted := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: server.Namespace, Name: names.Recheck(server.Name), Labels: render.Selector(server), OwnerReferences: []metav1.OwnerReference{manifest.Owner(server)},
		},
		Data: map[string]string{render.RecheckKey: now.UTC().Format(time.RFC3339Nano)},
	}
	if err := r.client.Update(ctx, wanted); !apierrors.IsNotFound(err) {
		return err
	}
	return kube.StaleIfExists(r.client.Create(ctx, wanted))
}

// resetReplicaSetBackoff ends the back-off of a Deployment's ReplicaSet, which can reach 1000 s.
func (r *reconciler) resetReplicaSetBackoff(ctx context.Context, server *v1alpha1.ModelServer, d *appsv1.Deployment) error {
	refusalJustEnded := slices.ContainsFunc(server.Status.Blockers, func(b v1alpha1.Blocker) bool {
		return b.Pods == 0 && b.Reason != v1alpha1.ReasonInstancesProvisioning
	})
	if since := r.clock.Since(annotatedTime(d, annotationWoken)); since < time.Second || since < wakePeriod && !refusalJustEnded {
		return nil
	}
	woken := d.DeepCopy()
	annotateWithTime(&woken.ObjectMeta, annotationWoken, r.clock.Now())
	return kube.StaleIfGone(r.client.Patch(ctx, woken, client.MergeFrom(d), client.FieldOwner("modelkeel-wake")))
}

// rollBack creates the rollback that the failures call for, if any.
// It acts only on this reconcile's own diagnosis, since the stored status may date from before an outage.
func (r *reconciler) rollBack(ctx context.Context, observed observe.State, refs references, revisions revision.State, failures []cause.Cause) (rolledBack bool, out outcome) {
	in, err := r.revisionInput(ctx, observed, refs, revisions, true)
	if err != nil {
		out.recordReadError(err)
		return false, out
	}
	draft, refusals := revision.OnFailure(in, failures)
	if out.recordCauses(refusals...); draft.Source == revision.NotDue {
		return false, out
	}
	if err := r.confirmCache(ctx, observed.Server, revisions); err != nil {
		out.recordError(err, noRevision, "rolling back")
		return false, out
	}
	created, out := r.createRevision(ctx, observed, refs, in, draft)
	return created != nil, out
}
