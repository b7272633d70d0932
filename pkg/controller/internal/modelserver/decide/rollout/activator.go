package rollout

import (
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
)

// activatorPlan is the activator's part in a plan.
type activatorPlan struct {
	objects manifest.Set
	// holdsLastPod is true if the server's last pods must wait for the activator to be ready.
	holdsLastPod bool
	// awaited is true then too, and while a sleeping server's activator is not ready.
	awaited bool
	// handsOver is true if the last pod is to stop because the activator serves, or the other way round.
	handsOver bool
}

// planActivator runs the activator unless a pod serves that will go on serving. counts are those that the plan would set.
func planActivator(in Input, counts map[string]int32, heldForCanary bool) (plan activatorPlan) {
	candidates := in.Candidates.WithRole(v1alpha1.RoleActivator)
	if len(candidates) == 0 {
		return plan
	}
	live := in.Auxiliary.WithRole(v1alpha1.RoleActivator).Deployments()
	runs := slices.ContainsFunc(live, func(d *appsv1.Deployment) bool { return ptr.Deref(d.Spec.Replicas, 1) > 0 })
	serving := placementsThatWillServe(in, counts, heldForCanary)
	needed := len(serving) == 0
	var replicas int32
	if needed || runs && !canTakeOver(in, serving) {
		replicas = 1
	}
	for _, object := range candidates {
		if d, ok := object.(*appsv1.Deployment); ok {
			object = withScaleFields(in.Server, d, replicas)
		}
		plan.objects = append(plan.objects, object)
	}
	ready := slices.ContainsFunc(in.Activators, func(pod corev1.Pod) bool { return podstate.Ready(&pod) })
	stopsLastPod := needed && slices.ContainsFunc(in.Pods, isReadyStable)
	plan.holdsLastPod = stopsLastPod && (!ready || !slices.ContainsFunc(live, keepsReadyPod))
	plan.awaited = plan.holdsLastPod || needed && !ready && manifest.Replicas(in.Server) == 0
	plan.handsOver = stopsLastPod && !plan.holdsLastPod || runs && replicas == 0
	return plan
}

// placementsThatWillServe returns the placements in which the plan leaves a ready stable pod in service.
func placementsThatWillServe(in Input, counts map[string]int32, heldForCanary bool) (placements []string) {
	for _, pod := range in.Pods {
		placement := manifest.Placement(&pod)
		if slices.Contains(placements, placement) || !isReadyStable(pod) || counts[placement] == 0 {
			continue
		}
		if heldForCanary || survivesRollout(in, &pod, counts[placement]) {
			placements = append(placements, placement)
		}
	}
	return placements
}

// canTakeOver reports whether the activator may leave the Service to the pods in these placements.
func canTakeOver(in Input, placements []string) bool {
	return slices.ContainsFunc(in.Objects.Deployments(), func(d *appsv1.Deployment) bool {
		return keepsReadyPod(d) && slices.Contains(placements, manifest.Placement(d))
	})
}

// keepsReadyPod reports whether a Deployment has a ready pod that it is not about to delete.
// A pod alone cannot tell: it still looks ready for a moment after its Deployment's count has gone to zero, even if that has risen again.
func keepsReadyPod(d *appsv1.Deployment) bool {
	return ptr.Deref(d.Spec.Replicas, 1) > 0 && d.Status.ObservedGeneration >= d.Generation && d.Status.ReadyReplicas > 0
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
