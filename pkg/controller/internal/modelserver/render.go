package modelserver

import (
	"sync"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/addon"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/render"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
	"github.com/modelkeel/modelkeel/pkg/internal/server/refdata"
	"github.com/modelkeel/modelkeel/pkg/internal/server/revision"
	"github.com/modelkeel/modelkeel/pkg/internal/server/workload"
)

// rendered is what the server's present inputs come to. It is zero while the references are not resolved.
type rendered struct {
	switches render.Switches
	// input has the server with its switches set, and with snapshots in place of its ConfigMaps. output renders that.
	// Each is computed at most once, and neither in a pass that finds a server without add-ons up to date.
	input  func() render.Input
	output func() render.Output
	// addons are the add-ons' objects, and invalidAddons says why the others could not be rendered.
	addons        []manifest.Object
	invalidAddons []cause.Cause
	inputHash     string
}

// upToDate reports whether the latest revision was made from the present inputs.
func (p *pass) upToDate() bool { return p.revisions.UpToDate(p.rendered.inputHash) }

// render chooses the switches, and renders the server with those.
func (p *pass) render() (r rendered) {
	if !p.refs.resolved {
		return r
	}
	candidates := []render.Switches{render.SwitchesOf(p.server, p.running())}
	// A rollback may bring back pods with other switches. That must not count as a change of the inputs, which would end it.
	rollback := p.revisions.Rollback()
	if rollback != nil {
		candidates = append(render.PossibleSwitches(p.server), candidates...)
	}
	for _, switches := range candidates {
		r = p.renderWith(switches)
		if rollback != nil && r.inputHash == rollback.InputHash {
			break
		}
	}
	p.causes = append(p.causes, r.switches.Check(p.server)...)
	return r
}

// running returns the workloads of the latest revision that was observed or, if that is gone, the live ones.
func (p *pass) running() workload.List {
	if latest := p.observed.Revisions.Latest(); latest != nil {
		return latest.Workloads()
	}
	return workload.In(p.observed.Objects)
}

func (p *pass) renderWith(switches render.Switches) rendered {
	server := switches.Set(p.server)
	input := sync.OnceValue(func() render.Input { return p.renderInput(server) })
	r := rendered{switches: switches, input: input, output: sync.OnceValue(func() render.Output { return render.Render(input()) })}
	if len(server.Spec.Addons) > 0 && len(r.output().Invalid) == 0 { // The ports of an invalid spec are not known.
		r.addons, r.invalidAddons = p.Catalog.Render(server.Spec.Addons, p.addonView(switches, r.output()), manifest.IDs(manifest.InPhases(r.output().Objects())))
	}
	inputs := revision.OtherInputs{Snapshots: p.refs.copies.Snapshots, Addons: manifest.Marshal(r.addons)}
	if p.RolloutOnUpgrade && (len(server.Spec.Models) > 0 || switches.Proxy) {
		inputs.AgentImage = p.AgentImage
	}
	r.inputHash = revision.InputHash(server, inputs)
	return r
}

func (p *pass) renderInput(server *v1alpha1.ModelServer) render.Input {
	history, running := p.observed.Revisions, p.running()
	in := render.Input{
		Server: server.DeepCopy(), AgentImage: p.AgentImage, Revision: history.Highest + 1,
		FollowsDefaults: p.server.Spec.Proxy.Enabled == nil && render.FollowsDefaults(running),
	}
	refdata.Rename(refdata.OfServer(in.Server), p.refs.copies.Snapshots)
	if !history.RefetchDue(server) {
		in.Pins = history.HeldPins()
		for _, w := range running {
			in.Pins = append(in.Pins, manifest.Pins(w.Template)...)
		}
	}
	return in
}

// addonView is what the add-ons' templates see of a rendered server.
func (p *pass) addonView(switches render.Switches, out render.Output) addon.View {
	view := addon.View{Name: p.server.Name, Namespace: p.server.Namespace, Selector: render.Selector(p.server), ControllerNamespace: p.Namespace, Proxy: switches.Proxy}
	view.Groups = p.server.Spec.Group != nil
	for _, port := range podstate.Agent(&out.Workloads[0].Template.Spec).Ports {
		view.AgentPort = port.ContainerPort
	}
	if out.Service != nil {
		view.Service, view.ServiceSelector = out.Service.Name, out.Service.Spec.Selector
		if proxy := podstate.AgentConfig(&out.Workloads[0].Template.Spec).Proxy; proxy != nil {
			view.ProxyPort = proxy.Port
		}
		for _, port := range out.Service.Spec.Ports {
			view.Ports = append(view.Ports, addon.Port{Name: port.Name, Port: port.Port, TargetPort: port.TargetPort.StrVal, Protocol: string(port.Protocol)})
		}
	}
	return view
}
