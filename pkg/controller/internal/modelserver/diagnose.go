package modelserver

import (
	"context"
	"errors"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/diagnose"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/render"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/rollout"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/observe"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
	"github.com/modelkeel/modelkeel/pkg/internal/server/refdata"
	"github.com/modelkeel/modelkeel/pkg/internal/server/revision"
)

// diagnosis is the server's status, with what it was derived from.
type diagnosis struct {
	diagnose.Result
	input diagnose.Input
	// awaitingAgents is true if a pod has just changed and its agent's answer is on its way.
	// Until the answer is there, the status could show a wrong reason.
	awaitingAgents bool
	// admissible are Deployments whose pods were refused earlier, but would be admitted now.
	admissible []*appsv1.Deployment
}

// diagnose gathers the agents' verdicts, the pods' Events and the API server's refusals, and derives the status. It writes nothing.
// It takes the outcome of the steps before it, and returns that merged with its own.
func (r *reconciler) diagnose(ctx context.Context, observed observe.State, signers []string, refs references, findings refdata.Findings,
	revisions revision.State, agents agentReports, applied applyResult, earlier outcome,
) (diagnosis, outcome) {
	server := observed.Server
	wanted := revisions.Latest().Deployments()
	if len(wanted) == 0 && len(applied.objects.Deployments()) == 0 && refs.resolved {
		// No revision could be made yet. A refusal of its pods is worth knowing all the same.
		wanted = manifest.All[*appsv1.Deployment](r.renderSpec(observed, refs).Phases)
	}
	wanted = startingDeployments(server, wanted, applied)
	refusals, admissible, dryRunOutcome := r.dryRunPods(ctx, server, wanted, slices.Concat(applied.objects, applied.auxiliary))
	out := merge(earlier, dryRunOutcome)

	in := diagnose.Input{
		Server: server, Now: r.clock.Now(), WatchedSince: r.outage().ended,
		Causes: out.causes, Refusals: refusals, WantedDeployments: wanted, AbsentPullSecrets: findings.AbsentPullSecrets, Redact: refs.redact,
		LatestRevision: revisions.Highest, CurrentRevision: max(server.Status.CurrentRevision, revisions.LastSuccess()),
		RolledOut: applied.rolledOut && !applied.plan.Transitional && revisions.UpToDate(refs.inputHash),
		URL:       serviceURL(server, revisions.Latest(), applied.objects), Rollback: revisions.Rollback(),
		Signers: signers, GuessedPort: render.GuessedPort(server), AgentImage: r.AgentImage,
		KeepsOldPorts: refs.resolved && refs.switches != render.DefaultSwitches(server),
		Latest:        revisions.Latest().Deployments(), Deployments: applied.objects.Deployments(),
		Canary: applied.plan.Canary, CanaryDeployments: applied.auxiliary.WithRole(v1alpha1.RoleCanary).Deployments(),
		AwaitsActivator: applied.plan.AwaitsActivator, Wakeable: manifest.Replicas(server) == 0 && r.isWakeable(ctx, server),
	}
	describe := func(pods []corev1.Pod) (described []diagnose.Pod) {
		for i := range pods {
			pod := &pods[i]
			described = append(described, diagnose.Pod{
				Pod: pod, Revision: revisions.RevisionOf(pod), SameTemplate: revisions.SharingTemplateOf(pod), Agent: agents.byPod[pod.UID], Events: r.podEvents.Of(pod),
			})
		}
		return described
	}
	in.Pods, in.Activators = describe(observed.Pods), describe(observed.Activators)

	// A rollback is applied only once the status records it, so that status does not wait for an agent.
	d := diagnosis{Result: diagnose.Diagnose(in), input: in, admissible: admissible, awaitingAgents: !agents.settled && !revisions.RollbackUnrecorded()}
	if !agents.settled || out.transient {
		d.Failures = nil // No revision is rolled back on a diagnosis that may change in a moment.
	}
	out.requeueIn(d.Recheck)
	return d, out
}

// startingDeployments returns the Deployments whose pods the server waits for, given those of its latest revision.
func startingDeployments(server *v1alpha1.ModelServer, latest []*appsv1.Deployment, applied applyResult) (starting []*appsv1.Deployment) {
	counts := rollout.Distribute(manifest.Replicas(server), manifest.Weights(latest))
	for _, d := range latest {
		if counts[manifest.Placement(d)] > 0 && !applied.plan.Held {
			starting = append(starting, d)
		}
	}
	for _, d := range applied.auxiliary.Deployments() {
		if ptr.Deref(d.Spec.Replicas, 1) > 0 && (manifest.Role(d) == v1alpha1.RoleCanary || applied.plan.AwaitsActivator) {
			starting = append(starting, d)
		}
	}
	return starting
}

// dryRunPods asks the API server whether it would admit the pods of each Deployment that does not exist yet or has had a pod refused.
// A ReplicaSet's own message is not enough, since it stays the same after the cause has changed. The refusals are by placement, and the activator has none.
// An outage is no refusal, since it says nothing about the pod.
func (r *reconciler) dryRunPods(ctx context.Context, server *v1alpha1.ModelServer, wanted []*appsv1.Deployment, objects manifest.Set,
) (refusals map[string]string, admissible []*appsv1.Deployment, out outcome) {
	refusals = map[string]string{}
	for _, d := range wanted {
		live, _ := objects.Find(d).(*appsv1.Deployment)
		if live != nil && !podstate.Refused(live) {
			continue
		}
		out.requeueIn(retryPeriod)
		pod := &corev1.Pod{ObjectMeta: *d.Spec.Template.ObjectMeta.DeepCopy(), Spec: *d.Spec.Template.Spec.DeepCopy()}
		pod.Namespace, pod.GenerateName = server.Namespace, d.Name+"-"
		switch err := r.client.Create(ctx, pod, client.DryRunAll); {
		case isOutage(err):
			out.recordError(err, noRevision, "creating a pod as a dry run")
		case errors.As(err, new(*apierrors.StatusError)):
			refusals[manifest.Placement(d)] = err.Error()
		case err != nil:
			out.recordError(err, noRevision, "creating a pod as a dry run")
			out.transient = true
		case live != nil:
			admissible = append(admissible, live)
		}
	}
	return refusals, admissible, out
}

// serviceURL returns the URL of the latest revision's Service once that is applied. Until then the status keeps its URL.
func serviceURL(server *v1alpha1.ModelServer, latest *revision.Revision, objects manifest.Set) string {
	if latest == nil {
		return server.Status.URL
	}
	services, deployments := manifest.All[*corev1.Service](latest.Phases), latest.Deployments()
	if len(services) == 0 || len(deployments) == 0 {
		return ""
	}
	if live := objects.Find(services[0]); live != nil && manifest.AppliedRevision(live) == latest.Spec.Revision {
		return render.URL(services[0], &deployments[0].Spec.Template.Spec)
	}
	return server.Status.URL
}
