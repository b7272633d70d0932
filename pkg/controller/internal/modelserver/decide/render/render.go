// Package render turns a ModelServer into the objects of a revision. It is pure: it has no client and no clock.
package render

import (
	"cmp"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/fingerprint"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/names"
	"github.com/modelkeel/modelkeel/pkg/internal/server/workload"
)

// Input is everything that a revision's objects depend on.
type Input struct {
	// Server has the schema's defaults filled in. A switch that it leaves unset has the default for a new server.
	Server     *v1alpha1.ModelServer
	AgentImage string
	// FollowsDefaults is true if the manifest leaves proxy.enabled unset, and [FollowsDefaults] holds.
	FollowsDefaults bool
	// Pins are the names of the pins that still hold, the newest first. Revision is the number of the revision that is rendered.
	Pins     []string
	Revision int64
}

// Output is a revision's content, or why there can be none.
type Output struct {
	// Workloads and Service have no replica count, owner or revision annotation: those are added when they are applied. Service may be nil.
	Workloads workload.List
	Service   *corev1.Service
	// Invalid lists every fault of the spec. If there is one, the other fields are empty.
	Invalid []cause.Cause
	// Unsafe lists the faults that rule out new pods, though pods that run with them may stay.
	Unsafe []cause.Cause
}

// Objects returns the workloads and the Service.
func (o Output) Objects() (objects manifest.Set) {
	for _, w := range o.Workloads {
		objects = append(objects, w.Object)
	}
	if o.Service != nil {
		objects = append(objects, o.Service)
	}
	return objects
}

// renderer completes the pod template of one placement.
type renderer struct {
	server     *v1alpha1.ModelServer
	switches   Switches
	agentImage string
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
	// leader is the rendered proxy of a group's leader. It is set only for the template of the workers.
	leader *agentapi.Proxy
	// faults and unsafe become [Output.Invalid] and [Output.Unsafe].
	faults, unsafe []cause.Cause
}

// Render is a pure function of its input.
func Render(in Input) (out Output) {
	placements := in.Server.Spec.Placements
	if len(placements) == 0 {
		placements = []v1alpha1.Placement{{Name: v1alpha1.DefaultPlacement}}
	}
	switches, pins := DefaultSwitches(in.Server), pinNames(in)
	if invalid := switches.Check(in.Server); len(invalid) > 0 {
		return Output{Invalid: invalid}
	}
	// A placement changes only where and with what a pod runs, so each gives the same Service.
	for _, placement := range placements {
		r := &renderer{server: in.Server, switches: switches, agentImage: in.AgentImage, pins: pins, template: *in.Server.Spec.Template.DeepCopy()}
		out.Service = r.completePod(placement)
		deployment := r.deployment(placement)
		if in.FollowsDefaults && !switches.Proxy {
			deployment.Annotations[v1alpha1.AnnotationFollowsDefaults] = "true"
		}
		w := workload.Of(deployment)
		if in.Server.Spec.Group != nil && len(r.faults) == 0 {
			w = r.groupSet(placement, deployment)
		}
		if len(r.faults) > 0 {
			return Output{Invalid: append(r.faults, r.unsafe...)}
		}
		out.Workloads, out.Unsafe = append(out.Workloads, w), r.unsafe
	}
	return out
}

// completePod adds all that Modelkeel adds to the template, and returns the Service that leads to it.
func (r *renderer) completePod(placement v1alpha1.Placement) *corev1.Service {
	if !r.findMain() {
		return nil
	}
	r.applyPlacement(placement)
	routes := r.routes()
	service := r.service(routes)
	r.completeProbes()
	r.planStop(routes)
	r.addRolloutDefaults(routes)
	r.addAgent(routes)
	return service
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
	delete(template.Annotations, v1alpha1.AnnotationTemplateHash)
	template.Annotations[v1alpha1.AnnotationTemplateHash] = fingerprint.Of(template)

	annotations := placementAnnotations(placement)
	if r.defaultProbe != "" {
		annotations[v1alpha1.AnnotationDefaultProbe] = r.defaultProbe
	}

	if r.switches.Proxy && r.server.Spec.Proxy.Activator.Enabled {
		annotations[v1alpha1.AnnotationActivator] = r.activatorSettings()
	}
	return &appsv1.Deployment{
		TypeMeta: workload.DeploymentKind,
		ObjectMeta: metav1.ObjectMeta{
			Name: names.Deployment(r.server.Name, placement.Name), Namespace: r.server.Namespace, Labels: selector, Annotations: annotations,
		},
		Spec: appsv1.DeploymentSpec{
			Selector:        &metav1.LabelSelector{MatchLabels: selector},
			Template:        template,
			Strategy:        explicitStrategy(r.server.Spec.Strategy),
			MinReadySeconds: r.server.Spec.MinReadySeconds,
			// The history is in our revisions.
			RevisionHistoryLimit: new(int32(0)),
		},
	}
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
