package modelserver

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/pkg/internal/addon"
	"github.com/modelkeel/modelkeel/pkg/internal/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/podstate"
	"github.com/modelkeel/modelkeel/pkg/internal/refdata"
	"github.com/modelkeel/modelkeel/pkg/internal/render"
	"github.com/modelkeel/modelkeel/pkg/internal/rollout"
)

// inputs are what a revision would be made from now, beside the spec.
type inputs struct {
	// hash is that of as much as could be resolved.
	hash   string
	copies refdata.Copies
	addons []manifest.Object
	// causes stand in the way of a revision.
	causes []cause.Cause
}

// resolve reads what the template refers to, and works out the inputs.
func (p *pass) resolve(ctx context.Context) error {
	err := p.readSources(ctx)
	if err != nil {
		return err
	}
	in := &p.inputs
	in.copies = refdata.Plan(p.server, p.sources, p.earlierSnapshots(), p.Limits)
	in.causes = slices.Clone(in.copies.Causes)
	if len(p.server.Spec.Addons) > 0 {
		p.renderAddons()
	}
	others := rollout.Inputs{Snapshots: in.copies.Snapshots}
	if others.Addons, err = manifest.Marshal(in.addons); err != nil {
		return err
	}
	if p.RolloutOnUpgrade && len(p.server.Spec.Models) > 0 {
		others.AgentImage = p.AgentImage
	}
	in.hash = rollout.InputHash(p.server, others)
	return nil
}

// upToDate reports whether the latest revision is the one that the inputs call for.
func (p *pass) upToDate() bool { return p.latest != nil && p.latest.Spec.InputHash == p.inputs.hash }

func (p *pass) render() render.Output {
	server := p.server.DeepCopy()
	refdata.Rename(&server.Spec.Template.Spec, p.inputs.copies.Snapshots)
	in := render.Input{Server: server, AgentImage: p.AgentImage}
	switch {
	case p.RolloutOnUpgrade:
	case p.latest != nil:
		in.Running = p.latest.Deployments()
	default:
		in.Running = p.world.Deployments()
	}
	return render.Render(in)
}

func (p *pass) renderAddons() {
	phases := p.render().Phases
	if len(phases) == 0 {
		return // Its ports are not known.
	}
	view := addon.View{
		Name: p.server.Name, Namespace: p.server.Namespace, Selector: render.Selector(p.server), ControllerNamespace: p.Namespace,
	}
	for _, port := range podstate.Agent(&manifest.All[*appsv1.Deployment](phases)[0].Spec.Template.Spec).Ports {
		view.AgentPort = port.ContainerPort
	}
	for _, service := range manifest.All[*corev1.Service](phases) {
		view.Service = service.Name
		for _, port := range service.Spec.Ports {
			view.Ports = append(view.Ports, addon.Port{Name: port.Name, Port: port.Port, TargetPort: port.TargetPort.StrVal, Protocol: string(port.Protocol)})
		}
	}
	var invalid []cause.Cause
	p.inputs.addons, invalid = p.Catalog.Render(p.server.Spec.Addons, view, manifest.IDs(phases))
	p.inputs.causes = append(p.inputs.causes, invalid...)
}

// renderDraft returns the revision that the inputs give, or all that is wrong with them.
func (p *pass) renderDraft() (*draft, []cause.Cause) {
	rendered := p.render()
	if causes := slices.Concat(p.inputs.causes, rendered.Invalid); len(causes) > 0 {
		return nil, causes
	}
	objects := append(manifest.All[manifest.Object](rendered.Phases), p.inputs.addons...)
	return &draft{phases: manifest.InPhases(objects), defaultProbe: rendered.DefaultProbe}, nil
}
