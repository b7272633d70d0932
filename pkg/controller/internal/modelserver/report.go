package modelserver

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/pkg/internal/apply"
	"github.com/modelkeel/modelkeel/pkg/internal/diagnose"
	"github.com/modelkeel/modelkeel/pkg/internal/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/render"
)

// report hears the agents, and writes the status if it has changed. It returns when to look again.
func (p *pass) report(ctx context.Context) (time.Duration, error) {
	reports, settled := p.agents.Reports(client.ObjectKeyFromObject(p.server), p.world.Pods)
	var pods []diagnose.Pod
	for i := range p.world.Pods {
		pod := &p.world.Pods[i]
		pods = append(pods, diagnose.Pod{Pod: pod, Revision: p.world.History.RevisionOf(pod), Agent: reports[pod.UID], Notes: p.notes.Of(pod)})
	}
	if err := cmp.Or(p.replaceSpoiled(ctx, pods), p.readErr); err != nil {
		return 0, err
	}
	if !settled && !p.rollbackUnrecorded() {
		// Without the answer that is on its way, the status would show a wrong reason for a moment.
		return 0, nil
	}

	if p.upToDate() {
		for i := range p.causes {
			p.causes[i].Revision = p.latest.Spec.Revision
		}
	}
	result := diagnose.Diagnose(diagnose.Input{
		Server: p.server, Now: p.clock.Now(),
		Causes: p.causes, Refusals: p.refusals, AbsentPullSecrets: p.needs.AbsentPullSecrets, Redact: p.sources.Redact,
		LatestRevision: p.highestNumber(), CurrentRevision: max(p.server.Status.CurrentRevision, p.world.History.LastSuccess()),
		RolledOut: p.rolledOut && p.upToDate() && !p.bridging, URL: p.url(), Rollback: p.rollback(),
		Deployments: p.world.Deployments(), Pods: pods,
	})
	if err := p.rollBackOnFailure(ctx, result.Failure); err != nil {
		return 0, err
	}
	status, again := result.Status, result.Recheck
	before := p.server.Status
	if equality.Semantic.DeepEqual(before, status) {
		return again, nil
	}
	p.server.Status = status
	if err := p.client.Status().Update(ctx, p.server); err != nil {
		return 0, fmt.Errorf("writing the status: %w", apply.StaleIfGone(err))
	}
	p.announce(before, status)
	return again, nil
}

// replaceSpoiled deletes each pod that never serves again, but only once its
// model verifies: until then a new pod would not start, and this one says why.
func (p *pass) replaceSpoiled(ctx context.Context, pods []diagnose.Pod) error {
	for _, pod := range pods {
		if v := pod.Agent.Verdict; v == nil || !v.Spoiled || !v.Verified() {
			continue
		}
		err := p.client.Delete(ctx, pod.Pod, client.Preconditions{UID: &pod.UID})
		if err == nil {
			lastReplacement.WithLabelValues(p.server.Namespace, p.server.Name).SetToCurrentTime()
			p.event(pod.Pod, corev1.EventTypeNormal, eventPodReplaced,
				fmt.Sprintf("deleted pod %s: its models verify again, but its server may still hold bad bytes", pod.Name))
		}
		if err := p.absorb(ctx, client.IgnoreNotFound(err), "replacing pod "+pod.Name); err != nil {
			return err
		}
	}
	return nil
}

// url is that of the latest revision's Service once that is applied; until then the one before holds.
func (p *pass) url() string {
	if p.latest == nil {
		return p.server.Status.URL
	}
	services, deployments := manifest.All[*corev1.Service](p.latest.Phases), p.latest.Deployments()
	if len(services) == 0 || len(deployments) == 0 {
		return ""
	}
	if live := p.world.Find(services[0]); live != nil && manifest.Mark(live) == p.latest.Spec.Revision {
		return render.URL(services[0], &deployments[0].Spec.Template.Spec)
	}
	return p.server.Status.URL
}
