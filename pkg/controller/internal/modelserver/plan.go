package modelserver

import (
	"context"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/rollout"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/observe"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/refdata"
	"github.com/modelkeel/modelkeel/pkg/internal/server/revision"
)

// checkReferences finds what the pods that are meant to run still lack.
// Those are the spec's pods, unless a rollback holds.
func (r *reconciler) checkReferences(ctx context.Context, server *v1alpha1.ModelServer, refs references, revisions revision.State) (_ refdata.Findings, out outcome) {
	if !refs.resolved {
		return refdata.Findings{}, out
	}
	in := refdata.CheckInput{Server: server, Template: &server.Spec.Template, Models: server.Spec.Models, Sources: refs.sources, Limits: r.Limits, Now: r.clock.Now()}
	if revisions.UpToDate(refs.inputHash) {
		if in.Revision = revisions.Highest; revisions.RollbackTemplate() != nil {
			in.Template, in.Models = revisions.RollbackTemplate(), nil
		}
	}
	findings := refdata.Check(in)
	out.causes = refs.switches.Check(server)
	out.recordCauses(findings.Causes...) // No watch covers networks, resource claims, objects that only a rollback refers to, or a wait for the hub.
	policies, err := r.observer.NetworkPolicies(ctx, server.Namespace)
	if err != nil {
		out.recordReadError(err)
		findings.DataMissing = true
	}
	for _, d := range revisions.Latest().Deployments() {
		for _, blocked := range refdata.BlockedPorts(&d.Spec.Template, policies) {
			blocked.Revision = revisions.Highest
			out.causes, findings.DataMissing = append(out.causes, blocked), true
		}
	}
	return findings, out
}

// plan looks for existing objects that have the names of the latest revision's, and then plans the rollout.
func (r *reconciler) plan(ctx context.Context, observed observe.State, refs references, revisions revision.State, findings refdata.Findings, agents agentReports,
) (_ rollout.Actions, out outcome) {
	out.causes = rollout.CheckCanary(observed.Server.Spec.Rollout.Canary)
	in := rollout.Input{
		Server: observed.Server, Revisions: revisions, Objects: observed.Objects, Pods: observed.Pods,
		DataMissing: findings.DataMissing, DataUnknown: !refs.resolved,
		Activators: observed.Activators, Agents: agents.byPod, Auxiliary: observed.Auxiliary, Candidates: renderAuxiliary(observed, revisions), Now: r.clock.Now(),
	}
	// A new server's names are nearly always free. If one is taken after all, the write is a conflict, and the next reconcile looks.
	if isNew := observed.Revisions.Highest == 0; isNew || revisions.Latest() == nil {
		return rollout.Plan(in), out
	}
	for _, wanted := range manifest.All[manifest.Object](revisions.Latest().Phases) {
		// An add-on is looked for when its phase is applied: its CRD need not exist before, and no rule depends on it.
		if manifest.IsAddon(wanted) || observed.Objects.FindSameOrigin(wanted) != nil {
			continue
		}
		live, err := r.applier.Read(ctx, wanted)
		if out.recordError(err, noRevision, "reading "+manifest.Describe(wanted)); live != nil {
			in.Unowned = append(in.Unowned, live)
		}
	}
	return rollout.Plan(in), out
}
