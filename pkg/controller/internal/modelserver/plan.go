package modelserver

import (
	"context"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/activator"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/canary"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/rollout"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
)

// planned is the plan, and the decisions that went into it.
type planned struct {
	rollout.Actions
	canary    canary.Plan
	activator activator.Plan
}

// plan lets the canary and the activator decide, and plans the rollout around them.
func (p *pass) plan(ctx context.Context) planned {
	in := rollout.Input{
		Server: p.server, Revisions: p.revisions, Objects: p.observed.Objects, Unowned: p.findUnowned(ctx), LiveExtras: p.observed.LiveExtras,
		Pods: p.observed.Pods, Activators: p.observed.Activators, DataMissing: p.findings.DataMissing, DataUnknown: !p.refs.resolved,
		Canary: canary.Decide(p.canaryInput()), Now: p.clock.Now(),
	}
	p.causes = append(p.causes, in.Canary.Causes...)
	standby := activator.Decide(rollout.ActivatorInput(in))
	actions := rollout.Plan(in, standby)
	for _, due := range actions.Due {
		p.requeueIn(due.Sub(in.Now))
	}
	return planned{Actions: actions, canary: in.Canary, activator: standby}
}

// findUnowned returns the existing objects that have the names of the latest revision's, and are not known as the server's.
func (p *pass) findUnowned(ctx context.Context) (unowned manifest.Set) {
	// A new server's names are nearly always free. If one is taken after all, the write is a conflict, and the next pass looks.
	if isNew := p.observed.Revisions.Highest == 0; isNew || p.revisions.Latest() == nil {
		return nil
	}
	for _, wanted := range manifest.All[manifest.Object](p.revisions.Latest().Phases) {
		// An add-on is looked for when its phase is applied: its CRD need not exist before, and no rule depends on it.
		if manifest.IsAddon(wanted) || p.observed.Objects.FindSameOrigin(wanted) != nil {
			continue
		}
		if live, err := p.applier.Read(ctx, wanted); p.check(err, "reading "+manifest.Describe(wanted)) && live != nil {
			unowned = append(unowned, live)
		}
	}
	return unowned
}

func (p *pass) canaryInput() canary.Input {
	return canary.Input{
		Server: p.server, Revisions: p.revisions, Objects: p.observed.Objects, LiveExtras: p.observed.LiveExtras.WithRole(v1alpha1.RoleCanary),
		Pods: p.observed.Pods, Agents: p.reports.byPod, Sources: p.refs.sources, Now: p.clock.Now(),
	}
}
