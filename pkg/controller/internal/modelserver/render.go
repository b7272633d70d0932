package modelserver

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/addon"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/render"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/observe"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
	"github.com/modelkeel/modelkeel/pkg/internal/server/refdata"
	"github.com/modelkeel/modelkeel/pkg/internal/server/revision"
)

// renderSpec renders the server's Deployments and Service, with snapshots in place of its ConfigMaps.
func (r *reconciler) renderSpec(observed observe.State, refs references) render.Output {
	server, revisions, running := observed.Server, observed.Revisions, runningDeployments(observed)
	in := render.Input{
		Server: refs.switches.Set(server).DeepCopy(), AgentImage: r.AgentImage, Revision: revisions.Highest + 1,
		FollowsDefaults: server.Spec.Proxy.Enabled == nil && render.FollowsDefaults(running),
	}
	refdata.Rename(refdata.OfServer(in.Server), refs.copies.Snapshots)
	if revisions.RefetchDue(server) {
		return render.Render(in) // Neither a pin nor a pod stays.
	}
	in.Pins = revisions.HeldPins()
	for _, d := range running {
		in.Pins = append(in.Pins, manifest.Pins(&d.Spec.Template)...)
	}
	if !r.RolloutOnUpgrade { // Otherwise no pod keeps its agent's old image.
		in.Running = running
	}
	return render.Render(in)
}

// runningDeployments returns the latest revision's Deployments or, if that is gone, the live ones.
func runningDeployments(observed observe.State) []*appsv1.Deployment {
	if latest := observed.Revisions.Latest(); latest != nil {
		return latest.Deployments()
	}
	return observed.Objects.Deployments()
}

// renderAddons renders the server's add-ons, given its rendered Deployments and Service.
func (r *reconciler) renderAddons(server *v1alpha1.ModelServer, proxied bool, phases []manifest.Phase) (objects []manifest.Object, invalid []cause.Cause) {
	if len(phases) == 0 {
		return nil, nil // The spec is invalid, so its ports are not known.
	}
	view := addon.View{Name: server.Name, Namespace: server.Namespace, Selector: render.Selector(server), ControllerNamespace: r.Namespace, Proxy: proxied}
	for _, port := range podstate.Agent(&manifest.All[*appsv1.Deployment](phases)[0].Spec.Template.Spec).Ports {
		view.AgentPort = port.ContainerPort
	}
	for _, service := range manifest.All[*corev1.Service](phases) {
		view.Service = service.Name
		for _, port := range service.Spec.Ports {
			view.Ports = append(view.Ports, addon.Port{Name: port.Name, Port: port.Port, TargetPort: port.TargetPort.StrVal, Protocol: string(port.Protocol)})
		}
	}
	return r.Catalog.Render(server.Spec.Addons, view, manifest.IDs(phases))
}

// renderAuxiliary derives the objects that the activator and a canary would need from the latest revision.
// While there is none, the activator is derived from the objects that run.
func renderAuxiliary(observed observe.State, revisions revision.State) (objects manifest.Set) {
	deployments, service := revisions.Latest().Deployments(), revisions.Latest().Service()
	if live := observed.Objects.Services(); revisions.Latest() == nil && len(live) > 0 {
		deployments, service = observed.Objects.Deployments(), live[0]
	}
	if len(deployments) == 0 || service == nil {
		return nil
	}
	// During a canary, the Service and the pods that the activator stands in for are still the earlier ones.
	stable, canary := revisions.Find(revisions.LastSuccess()), observed.Server.Status.Canary
	if canary != nil && canary.Phase != v1alpha1.CanaryPhasePromoted && manifest.HasActivator(stable.Deployments()) {
		objects = render.Activator(stable.Deployments()[0], stable.Service())
	} else if manifest.HasActivator(deployments) {
		objects = render.Activator(deployments[0], service)
	}
	if canary != nil {
		objects = append(objects, render.Canary(deployments, service, revisions.Highest)...)
	}
	return objects
}
