package rollout

import (
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
)

// withScaleFields returns a copy with the fields that come from the server as it is now, and that no revision stores.
func withScaleFields(server *v1alpha1.ModelServer, stored *appsv1.Deployment, replicas int32) *appsv1.Deployment {
	d := stored.DeepCopy()
	d.Spec.Replicas = &replicas
	d.Spec.ProgressDeadlineSeconds = new(max(ptr.Deref(server.Spec.ProgressDeadlineSeconds, 0), d.Spec.MinReadySeconds+1))
	return d
}

// shouldDeferDeployment keeps running pods from being replaced by pods that might lack their data.
func shouldDeferDeployment(in Input, live, wanted *appsv1.Deployment) bool {
	return (in.DataMissing || in.DataUnknown) && live.Status.Replicas > 0 && manifest.TemplateHash(live) != manifest.TemplateHash(wanted)
}

// shouldDeferScaling reports whether a Deployment must keep its count for now. Kubernetes stops working
// on a Deployment for good if its count changes while it has the strategy Recreate and two sets of pods.
func shouldDeferScaling(live, wanted *appsv1.Deployment) bool {
	// A ReplicaSet whose pods are refused does not show in the counts.
	mixed := live.Status.UpdatedReplicas != live.Status.Replicas || podstate.Refused(live) && live.Spec.Strategy.Type != wanted.Spec.Strategy.Type
	return wanted.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType && (mixed || live.Status.ObservedGeneration < live.Generation)
}

// allowsSurge reports whether a strategy allows extra pods. Users rule them out where there is no spare GPU.
func allowsSurge(strategy appsv1.DeploymentStrategy) bool {
	if rolling := strategy.RollingUpdate; rolling != nil && rolling.MaxSurge != nil {
		surge, _ := intstr.GetScaledValueFromIntOrPercent(rolling.MaxSurge, 100, true) // The schema has validated it.
		return surge > 0
	}
	return strategy.Type != appsv1.RecreateDeploymentStrategyType
}

// keepsAPod reports whether a strategy leaves a pod in service while it replaces so many.
func keepsAPod(strategy appsv1.DeploymentStrategy, replicas int32) bool {
	if strategy.RollingUpdate == nil {
		return strategy.Type != appsv1.RecreateDeploymentStrategyType
	}
	unavailable, _ := intstr.GetScaledValueFromIntOrPercent(strategy.RollingUpdate.MaxUnavailable, int(replicas), false) // The schema has validated it.
	if !allowsSurge(strategy) {
		unavailable = max(unavailable, 1) // Kubernetes does the same, or it could not begin.
	}
	return unavailable < int(replicas)
}
