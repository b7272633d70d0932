package modelserver

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/kube"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/diagnose"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/remedy"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/render"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/names"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
	"github.com/modelkeel/modelkeel/pkg/internal/server/revision"
	"github.com/modelkeel/modelkeel/pkg/internal/server/workload"
)

const (
	// annotationRetried is copied from a Deployment to its ReplicaSet, and any change makes a ReplicaSet try again.
	annotationRetried = "modelkeel.dev/woken-at"
	// podRetryPeriod limits those writes if a pod passes the dry run and is refused all the same.
	podRetryPeriod = 30 * time.Second
	// taintDelay is how long after a lost node's pods are marked the node may still lack the taint that keeps new pods off it.
	taintDelay = 3 * time.Second
)

// remediate is the only step that acts on a diagnosis. It replaces pods, has refused pods tried again, and starts the rollback that the failures call for.
func (p *pass) remediate(ctx context.Context, failures []cause.Cause) (rolledBack bool) {
	p.replacedFaults = p.recordFaultsOfReplacedPods(p.server, p.diagnosis.Found(), p.replacePods(ctx))
	p.replaceLostActivators(ctx)
	for _, w := range slices.Concat(p.diagnosis.Workloads, p.diagnosis.CanaryWorkloads) {
		p.retirePods(ctx, w)
	}
	for _, w := range p.admissible {
		p.check(p.retryPods(ctx, w), "ending the back-off of "+manifest.Describe(w.Object))
	}
	if !revision.CallForRollback(p.server, failures) {
		return false
	}
	in, ok := p.revisionInput(ctx, true)
	if !ok {
		return false
	}
	draft, refusals := revision.OnFailure(in, failures)
	p.recordCauses(refusals...)
	return draft.Source != revision.NotDue && p.check(p.confirmCache(ctx), "rolling back") && p.createRevision(ctx, in, draft)
}

// replacePods deletes the pods that [remedy.NeedsReplacing] names, as fast as the back-off allows, and returns their names.
func (p *pass) replacePods(ctx context.Context) (replaced []string) {
	name, now := client.ObjectKeyFromObject(p.server), p.clock.Now()
	for _, pod := range p.diagnosis.Pods {
		replacement := p.replacementOf(pod)
		if replacement.Why == "" || now.Before(replacement.NotBefore) {
			p.requeueIn(replacement.NotBefore.Sub(now))
			continue
		}
		backoff := p.replacements.Get(name)
		if due := backoff.NotBefore(pod.Pod); now.Before(due) && !replacement.Urgent && !replacement.Draining {
			p.causes = append(p.causes, replacement.Delayed(due))
			p.requeueIn(due.Sub(now))
			continue
		}
		if replacement.Recheck {
			// If this fails, the pod is replaced all the same: the fetcher finds most bad files by their stamps.
			p.check(p.askForRecheck(ctx, now), "asking the next pod to hash its cached files")
		}
		if !p.deletePod(ctx, pod.Pod, replacement.GraceSeconds(pod.Pod), replacement.Why) {
			continue
		}
		if !replacement.Draining {
			p.replacements.Set(name, backoff.After(pod.Pod, p.observed.Pods, now))
		}
		if replacement.ForModel {
			lastReplacement.WithLabelValues(name.Namespace, name.Name).SetToCurrentTime()
		}
		for _, member := range p.diagnosis.GroupOf(pod) {
			replaced = append(replaced, member.Name)
		}
	}
	return replaced
}

// replacementOf replaces a group whole: a fault of any of its pods is one of its leader.
func (p *pass) replacementOf(pod diagnose.Pod) remedy.Replacement {
	if podstate.IsWorker(pod.Pod) || !podstate.Live(pod.Pod) {
		return remedy.Replacement{}
	}
	var members []*corev1.Pod
	for _, member := range p.diagnosis.GroupOf(pod) {
		members = append(members, member.Pod)
		if replacement := remedy.NeedsReplacing(member.Pod, member.Agent.Verdict); replacement.Why != "" {
			replacement.PassesOn = pod.Agent.Verdict != nil && pod.Agent.Verdict.PassesOn
			return replacement
		}
	}
	return remedy.GroupNeedsReplacing(p.server, pod.Pod, members, pod.Agent.Verdict)
}

// replaceLostActivators deletes the activator's pods on lost nodes. A new pod that gets such a node is never ready, so it is not deleted in turn.
func (p *pass) replaceLostActivators(ctx context.Context) {
	for _, pod := range p.diagnosis.LostActivators() {
		if wait := taintDelay - p.clock.Since(podstate.Condition(pod.Pod, corev1.PodReady).LastTransitionTime.Time); wait > 0 {
			p.requeueIn(wait)
			continue
		}
		p.deletePod(ctx, pod.Pod, podstate.OwnGracePeriod(&pod.Spec), fmt.Sprintf("the activator's node %q is not ready or has stopped reporting", pod.Spec.NodeName))
	}
}

// deletePod deletes a pod, and records why. It is no error if the pod has gone already.
func (p *pass) deletePod(ctx context.Context, pod *corev1.Pod, graceSeconds int64, why string) (deleted bool) {
	if err := p.client.Delete(ctx, pod, client.Preconditions{UID: &pod.UID}, client.GracePeriodSeconds(graceSeconds)); err != nil {
		p.check(client.IgnoreNotFound(err), "replacing pod "+pod.Name)
		return false
	}
	p.events.Record(p.server, pod, corev1.EventTypeNormal, eventPodReplaced, fmt.Sprintf("deleted pod %s: %s", pod.Name, why))
	return true
}

// retirePods has a workload replace its pods if [remedy.NeedsRollout] says so.
func (p *pass) retirePods(ctx context.Context, w *workload.Workload) {
	i := slices.IndexFunc(p.diagnosis.Pods, func(pod diagnose.Pod) bool { return remedy.NeedsRollout(w, pod.Pod, pod.Agent.Verdict) })
	if i < 0 {
		return
	}
	updated, pod := w.Copy(), p.diagnosis.Pods[i]
	annotateWithTime(updated.Template, remedy.AnnotationReplaced, p.clock.Now())
	err := p.client.Patch(ctx, updated.Object, client.MergeFromWithOptions(w.Object, client.MergeFromWithOptimisticLock{}), client.FieldOwner("modelkeel-replace"))
	if p.check(kube.StaleIfGone(err), "replacing the pods of "+manifest.Describe(w.Object)) {
		p.events.Record(p.server, pod.Pod, corev1.EventTypeNormal, eventPodReplaced, fmt.Sprintf("replacing pod %s: %s", pod.Name, pod.Agent.Verdict.Retire))
	}
}

// askForRecheck writes the time into the ConfigMap that the server's fetchers mount. The agent cannot tell them itself, as its mounts are read-only.
func (p *pass) askForRecheck(ctx context.Context, now time.Time) error {
	wanted := ownConfigMap(p.server, names.Recheck(p.server.Name), map[string]string{render.RecheckKey: now.UTC().Format(time.RFC3339Nano)})
	if err := p.client.Update(ctx, wanted); !apierrors.IsNotFound(err) {
		return err
	}
	return kube.StaleIfExists(p.client.Create(ctx, wanted))
}

// retryPods ends the back-off of a Deployment's ReplicaSet, which can reach 1000 s.
func (p *pass) retryPods(ctx context.Context, w *workload.Workload) error {
	refusalJustEnded := slices.ContainsFunc(p.server.Status.Blockers, func(b v1alpha1.Blocker) bool {
		return b.Pods == 0 && b.Reason != v1alpha1.ReasonInstancesProvisioning
	})
	if since := p.clock.Since(annotatedTime(w.Object, annotationRetried)); since < time.Second || since < podRetryPeriod && !refusalJustEnded {
		return nil
	}
	annotated := w.Copy().Object
	annotateWithTime(annotated, annotationRetried, p.clock.Now())
	return kube.StaleIfGone(p.client.Patch(ctx, annotated, client.MergeFrom(w.Object), client.FieldOwner("modelkeel-wake")))
}
