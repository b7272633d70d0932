package modelserver

import (
	"cmp"
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/canary"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/diagnose"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/render"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
	"github.com/modelkeel/modelkeel/pkg/internal/server/revision"
	"github.com/modelkeel/modelkeel/pkg/internal/server/workload"
)

// diagnose gathers the agents' verdicts, the pods' Events and the API server's refusals, and finds every cause. It writes nothing.
func (p *pass) diagnose(ctx context.Context) *diagnose.Diagnosis {
	server, revisions, switches := p.server, p.revisions, p.rendered.switches
	starting := p.startingWorkloads()
	refusals := p.dryRunPods(ctx, starting)
	latest := cmp.Or(revisions.Latest(), &revision.Revision{ModelServerRevision: &v1alpha1.ModelServerRevision{}})
	d := diagnose.Diagnose(diagnose.Input{
		LatestSince: latest.CreationTimestamp.Time, LatestHasServed: latest.Served,
		Server: server, Now: p.clock.Now(), WatchedSince: p.downtime().ended,
		Causes: p.causes, Refusals: refusals, Starting: starting, AbsentPullSecrets: p.findings.AbsentPullSecrets, Redact: p.refs.redact,
		LatestRevision: revisions.Highest, CurrentRevision: max(server.Status.CurrentRevision, revisions.LastSuccess()),
		RolledOut: p.applied.rolledOut && !p.planned.Transitional && p.upToDate(),
		URL:       serviceURL(server, revisions.Latest(), p.applied.objects), Rollback: revisions.Rollback(),
		Signers: p.signers, GuessedPort: render.GuessedPort(server), AgentImage: p.AgentImage,
		KeepsOldPorts: p.refs.resolved && !switches.Proxy && switches != render.DefaultSwitches(server),
		Latest:        revisions.Latest().Workloads(), Workloads: p.applied.workloads,
		Pods: p.describePods(p.observed.Pods, p.reports.byPod), Activators: p.describePods(p.observed.Activators, p.reports.byPod),
		CanaryRuns: p.planned.canary.Runs, CanaryWorkloads: workload.In(p.applied.extras.WithRole(v1alpha1.RoleCanary)),
		Excused: p.planned.Excused, CanaryExcused: p.planned.canary.Fallbacks.Covered,
		AwaitsActivator: p.planned.activator.Awaited, Wakeable: manifest.Replicas(server) == 0 && p.isWakeable(ctx, server),
	})
	p.requeueIn(d.Recheck)
	return d
}

func (p *pass) describePods(pods []corev1.Pod, reports map[types.UID]agentapi.Report) (described []diagnose.Pod) {
	for i := range pods {
		pod := &pods[i]
		described = append(described, diagnose.Pod{
			Pod: pod, Revision: p.revisions.RevisionOf(pod), SameTemplate: p.revisions.SharingTemplateOf(pod), Agent: reports[pod.UID], Events: p.podEvents.Of(pod),
		})
	}
	return described
}

// advanceCanary takes the canary's next step, and returns the failures that may call for a rollback.
// There are none while the diagnosis may change in a moment.
func (p *pass) advanceCanary() (failures []cause.Cause) {
	trusted := !p.reports.awaited && !p.transient
	if trusted {
		failures = p.diagnosis.Failures
	}
	next := canary.Advance(p.canaryInput(), failures)
	p.later.Canary, p.later.CanaryIsUndecided, p.causes = next.Status, next.Undecided, append(p.causes, next.Causes...)
	p.requeueIn(next.Recheck)
	if trusted && next.Failed() {
		return next.Causes
	}
	if p.planned.canary.Runs {
		return nil // It has just been promoted, or has just begun.
	}
	return failures
}

// startingWorkloads returns the workloads whose pods the server waits for.
func (p *pass) startingWorkloads() (starting workload.List) {
	latest := p.revisions.Latest().Workloads()
	if len(latest) == 0 && len(p.applied.workloads) == 0 && p.refs.resolved {
		latest = p.rendered.output().Workloads // No revision could be made yet. A refusal of its pods is worth knowing all the same.
	}
	counts := latest.Distribute(manifest.Replicas(p.server))
	for _, w := range latest {
		if (counts[w.Placement] > 0 || w.FallbackFor != "" && p.planned.Counts[w.Placement] > 0) && !p.planned.Held {
			starting = append(starting, w)
		}
	}
	for _, w := range workload.In(p.applied.extras) {
		if w.Replicas > 0 && (w.Role == v1alpha1.RoleCanary || p.planned.activator.Awaited) {
			starting = append(starting, w)
		}
	}
	return starting
}

// dryRunPods asks the API server whether it would admit the pods of each workload that does not exist yet, or may have had a pod refused.
// A ReplicaSet's own message is not enough, since it stays the same after the cause has changed.
// The result has the refusals by placement, and the activator has none. An outage is no refusal, since it says nothing about the pod.
func (p *pass) dryRunPods(ctx context.Context, starting workload.List) map[string]diagnose.Refusal {
	refusals, running := map[string]diagnose.Refusal{}, slices.Concat(p.applied.workloads, workload.In(p.applied.extras))
	for _, w := range starting {
		live := running.Named(w.Name)
		template := w.Template
		if live != nil && !live.Status.Refused {
			if template = live.LackedTemplate(p.observed.Pods); template == nil {
				continue
			}
		}
		p.requeueIn(retryPeriod)
		pod := w.SamplePod(template)
		pod.Namespace = p.server.Namespace
		err := p.client.Create(ctx, pod, client.DryRunAll)
		if errors.As(err, new(*apierrors.StatusError)) && !isOutage(err) {
			refusals[w.Placement] = diagnose.Refusal{Message: err.Error(), OfWorker: podstate.IsWorker(pod)}
		} else if p.check(err, "creating a pod as a dry run") && live != nil && live.Status.Refused {
			p.admissible = append(p.admissible, live)
		}
	}
	return refusals
}

// serviceURL returns the URL of the latest revision's Service once that is applied. Until then the status keeps its URL.
func serviceURL(server *v1alpha1.ModelServer, latest *revision.Revision, objects manifest.Set) string {
	switch service := latest.Service(); {
	case latest == nil:
	case service == nil || len(latest.Workloads()) == 0:
		return ""
	case objects.Find(service) != nil && manifest.AppliedRevision(objects.Find(service)) == latest.Spec.Revision:
		return render.URL(service, &latest.Workloads()[0].Template.Spec)
	}
	return server.Status.URL
}
