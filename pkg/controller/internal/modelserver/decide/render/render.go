// Package render turns a ModelServer into the objects of a revision. It is pure: it has no client and no clock.
package render

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/fingerprint"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/names"
)

// Input is everything that a revision's objects depend on.
type Input struct {
	// Server has the schema's defaults filled in. A switch that it leaves unset has the default for a new server.
	Server     *v1alpha1.ModelServer
	AgentImage string
	// Running are the Deployments of the previous revision. A template that would differ from
	// one of theirs only in the agent's release keeps that release, so that its pods stay.
	Running []*appsv1.Deployment
	// FollowsDefaults is true if the manifest leaves proxy.enabled unset, and [FollowsDefaults] holds.
	FollowsDefaults bool
	// Pins are the names of the pins that still hold, the newest first. Revision is the number of the revision that is rendered.
	Pins     []string
	Revision int64
}

// Output is a revision's content, or why there can be none.
type Output struct {
	// Phases have no replica count, owner or revision annotation: those are added when they are applied.
	Phases []manifest.Phase
	// Invalid lists every fault of the spec. If there is one, there are no phases.
	Invalid []cause.Cause
}

// renderer completes the pod template of one placement.
type renderer struct {
	server   *v1alpha1.ModelServer
	switches Switches
	release  agentRelease
	// pins has the name of each pin, by the index of its model.
	pins     map[int]string
	template corev1.PodTemplateSpec
	// main is the container that is the server, inside template, and port is where it listens.
	main *corev1.Container
	port corev1.ContainerPort
	// defaultProbe names the container that was given a readiness probe, if one was.
	defaultProbe string
	// drains is true if the pod stops only once its requests have ended.
	drains bool
	// stopDelay is how long a stopping pod with a proxy takes new requests.
	stopDelay time.Duration
	faults    []cause.Cause
}

// Render is a pure function of its input.
func Render(in Input) Output {
	placements := in.Server.Spec.Placements
	if len(placements) == 0 {
		placements = []v1alpha1.Placement{{Name: v1alpha1.DefaultPlacement}}
	}
	base := renderer{server: in.Server, switches: DefaultSwitches(in.Server), pins: pinNames(in)}
	if invalid := base.switches.Check(in.Server); len(invalid) > 0 {
		return Output{Invalid: invalid}
	}
	var objects []manifest.Object
	var service *corev1.Service
	// A placement changes only where and with what a pod runs, so each gives the same Service and the same faults.
	for _, placement := range placements {
		rendered := base.keepingRelease(placement, currentRelease(in.AgentImage), in.Running)
		if len(rendered.faults) > 0 {
			return Output{Invalid: rendered.faults}
		}
		if in.FollowsDefaults && !base.switches.Proxy {
			rendered.deployment.Annotations[v1alpha1.AnnotationFollowsDefaults] = "true"
		}
		objects, service = append(objects, rendered.deployment), rendered.service
	}
	if hasPinsInPart(manifest.Set(objects).Deployments()) { // The pods of an earlier release know no pin, so they might fetch another model.
		in.Running = nil
		return Render(in)
	}
	if service != nil {
		objects = append(objects, service)
	}
	return Output{Phases: []manifest.Phase{{Name: v1alpha1.PhaseDeploy, Objects: objects}}}
}

// placed is what one placement renders to.
type placed struct {
	deployment *appsv1.Deployment
	service    *corev1.Service
	faults     []cause.Cause
}

// place renders one placement as a release does. It works on a copy of r.
func (r *renderer) place(placement v1alpha1.Placement, release agentRelease) placed {
	r = new(*r)
	r.release, r.template = release, *r.server.Spec.Template.DeepCopy()
	if !r.findMain() {
		return placed{faults: r.faults}
	}
	r.applyPlacement(placement)
	routes := r.routes()
	service := r.service(routes)
	r.completeProbes()
	r.planStop(routes)
	r.addRolloutDefaults(routes)
	r.addAgent(routes)
	if len(r.faults) > 0 {
		return placed{faults: r.faults}
	}
	return placed{deployment: r.deployment(placement), service: service}
}

func (r *renderer) applyPlacement(placement v1alpha1.Placement) {
	pod := &r.template.Spec
	pod.NodeSelector = merged(pod.NodeSelector, placement.NodeSelector)
	pod.Tolerations = append(pod.Tolerations, placement.Tolerations...)
	if wanted := placement.Resources; len(wanted.Requests)+len(wanted.Limits)+len(wanted.Claims) > 0 {
		r.main.Resources = *wanted.DeepCopy()
	}
}

func (r *renderer) invalid(format string, args ...any) {
	r.faults = append(r.faults, cause.New(v1alpha1.ReasonInvalidSpec, format, args...))
}

func (r *renderer) findMain() bool {
	containers, wanted := r.template.Spec.Containers, r.server.Spec.Container
	i := slices.IndexFunc(containers, func(c corev1.Container) bool { return wanted == "" || c.Name == wanted })
	if i < 0 {
		var all []string
		for _, c := range containers {
			all = append(all, c.Name)
		}
		r.invalid("spec.container is %q, but the template's containers are %q; name one of them", wanted, all)
		return false
	}
	r.main = &containers[i]
	return true
}

func (r *renderer) deployment(placement v1alpha1.Placement) *appsv1.Deployment {
	selector := map[string]string{v1alpha1.LabelServer: r.server.Name, v1alpha1.LabelPlacement: placement.Name}
	template := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{
			Labels:      merged(r.template.Labels, selector),
			Annotations: merged(r.template.Annotations),
			Finalizers:  r.template.Finalizers,
		},
		Spec: *r.template.Spec.DeepCopy(),
	}
	if at, ok := r.server.Annotations[v1alpha1.AnnotationRestartedAt]; ok {
		template.Annotations[v1alpha1.AnnotationRestartedAt] = at
	}
	// A Service named vllm would set VLLM_PORT to a URL, which crashes vLLM.
	template.Spec.EnableServiceLinks = cmp.Or(template.Spec.EnableServiceLinks, new(false))
	// The tail of a crashed container's log then comes with its status.
	for _, containers := range [][]corev1.Container{template.Spec.InitContainers, template.Spec.Containers} {
		for i := range containers {
			containers[i].TerminationMessagePolicy = cmp.Or(containers[i].TerminationMessagePolicy, corev1.TerminationMessageFallbackToLogsOnError)
		}
	}
	annotations := map[string]string{}
	if placement.Weight > 1 {
		annotations[v1alpha1.AnnotationWeight] = strconv.Itoa(int(placement.Weight))
	}
	if r.defaultProbe != "" {
		annotations[v1alpha1.AnnotationDefaultProbe] = r.defaultProbe
	}

	if r.switches.Proxy && r.server.Spec.Proxy.Activator.Enabled {
		annotations[v1alpha1.AnnotationActivator] = r.activatorSettings()
	}
	return &appsv1.Deployment{
		TypeMeta: manifest.DeploymentKind,
		ObjectMeta: metav1.ObjectMeta{
			Name: names.Deployment(r.server.Name, placement.Name), Namespace: r.server.Namespace, Labels: selector, Annotations: annotations,
		},
		Spec: appsv1.DeploymentSpec{
			Selector:        &metav1.LabelSelector{MatchLabels: selector},
			Template:        r.release.complete(&template),
			Strategy:        explicitStrategy(r.server.Spec.Strategy),
			MinReadySeconds: r.server.Spec.MinReadySeconds,
			// The history is in our revisions.
			RevisionHistoryLimit: new(int32(0)),
		},
	}
}

func setTemplateHash(template *corev1.PodTemplateSpec) {
	delete(template.Annotations, v1alpha1.AnnotationTemplateHash)
	metav1.SetMetaDataAnnotation(&template.ObjectMeta, v1alpha1.AnnotationTemplateHash, fingerprint.Of(*template))
}

// explicitStrategy spells out the defaults. Left to the API server they would have
// no owner, and would stay behind to make a later change to Recreate invalid.
func explicitStrategy(strategy appsv1.DeploymentStrategy) appsv1.DeploymentStrategy {
	if strategy.Type == appsv1.RecreateDeploymentStrategyType {
		return appsv1.DeploymentStrategy{Type: strategy.Type}
	}
	rolling := *cmp.Or(strategy.RollingUpdate, &appsv1.RollingUpdateDeployment{})
	quarter := new(intstr.FromString("25%"))
	rolling.MaxSurge, rolling.MaxUnavailable = cmp.Or(rolling.MaxSurge, quarter), cmp.Or(rolling.MaxUnavailable, quarter)
	return appsv1.DeploymentStrategy{Type: appsv1.RollingUpdateDeploymentStrategyType, RollingUpdate: &rolling}
}

func merged(sources ...map[string]string) map[string]string {
	all := map[string]string{}
	for _, source := range sources {
		maps.Copy(all, source)
	}
	return all
}
