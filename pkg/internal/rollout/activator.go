package rollout

import (
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/podstate"
)

// activatorPlan is the activator's part in a plan.
type activatorPlan struct {
	objects manifest.Set
	// holdsLastPod is true if the server's last pods must wait for the activator to be ready.
	holdsLastPod bool
	// awaited is true then too, and while a sleeping server's activator is not ready.
	awaited bool
}

// planActivator runs the activator unless a pod serves that will go on serving. counts are those that the plan would set.
func planActivator(in Input, counts map[string]int32, heldForCanary bool) (plan activatorPlan) {
	candidates := in.Candidates.WithRole(v1alpha1.RoleActivator)
	if len(candidates) == 0 {
		return plan
	}
	needed := !slices.ContainsFunc(in.Pods, func(pod corev1.Pod) bool {
		replicas := counts[manifest.Placement(&pod)]
		return isReadyStable(pod) && replicas > 0 && (heldForCanary || survivesRollout(in, &pod, replicas))
	})
	var replicas int32
	if needed {
		replicas = 1
	}
	for _, object := range candidates {
		if d, ok := object.(*appsv1.Deployment); ok {
			object = withScaleFields(in.Server, d, replicas)
		}
		plan.objects = append(plan.objects, object)
	}
	starting := needed && !slices.ContainsFunc(in.Activators, func(pod corev1.Pod) bool { return podstate.Ready(&pod) })
	plan.holdsLastPod = starting && slices.ContainsFunc(in.Pods, isReadyStable)
	plan.awaited = plan.holdsLastPod || starting && manifest.Replicas(in.Server) == 0
	return plan
}

// survivesRollout reports whether the latest revision leaves the pod in service, or another in its place.
func survivesRollout(in Input, pod *corev1.Pod, replicas int32) bool {
	for _, wanted := range in.Revisions.Latest().Deployments() {
		if manifest.Placement(wanted) == manifest.Placement(pod) {
			live, exists := in.Objects.Find(wanted).(*appsv1.Deployment)
			return manifest.TemplateHash(wanted) == podstate.TemplateHash(pod) || keepsAPod(wanted.Spec.Strategy, replicas) ||
				exists && shouldDeferDeployment(in, live, wanted)
		}
	}
	return true
}

// withLastPods returns counts that take no Deployment's last pod away.
func withLastPods(in Input, counts map[string]int32) map[string]int32 {
	counts = maps.Clone(counts)
	for _, d := range in.Objects.Deployments() {
		counts[manifest.Placement(d)] = max(counts[manifest.Placement(d)], min(ptr.Deref(d.Spec.Replicas, 1), 1))
	}
	return counts
}
