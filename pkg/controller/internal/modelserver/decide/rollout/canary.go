package rollout

import (
	"math"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/fingerprint"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
)

// storedCanary returns the server's status.canary if that is about the latest revision, and still counts.
func storedCanary(in Input) *v1alpha1.CanaryStatus {
	status := in.Server.Status.Canary
	switch {
	case status == nil || status.Revision != in.Revisions.Highest || in.Revisions.Latest() == nil:
		return nil
	case status.Phase == v1alpha1.CanaryPhasePromoted && in.Server.Status.CurrentRevision < status.Revision:
		return status // It is kept this long, or a cache that is behind could start the canary again.
	case hasReachedStable(in):
		return nil
	}
	return status
}

// runningCanary returns the stored canary if it is in one of the spec's steps.
func runningCanary(in Input) *v1alpha1.CanaryStatus {
	if status := storedCanary(in); status != nil && status.Phase == v1alpha1.CanaryPhaseRunning && in.Server.Spec.Rollout.Canary != nil {
		return status
	}
	return nil
}

// hasReachedStable reports whether the latest revision has been applied to a Deployment of the stable pods.
func hasReachedStable(in Input) bool {
	return in.Server.Status.CurrentRevision >= in.Revisions.Highest ||
		slices.ContainsFunc(in.Objects.Deployments(), func(d *appsv1.Deployment) bool { return manifest.AppliedRevision(d) >= in.Revisions.Highest })
}

// isCanaryDue reports whether the latest revision must pass a canary that has not begun.
func isCanaryDue(in Input) bool {
	latest, services := in.Revisions.Latest(), in.Objects.Services()
	if in.Server.Spec.Rollout.Canary == nil || latest.Service() == nil || latest.Succeeded || latest.Spec.RollbackOf != 0 || hasReachedStable(in) {
		return false
	}
	canForward := slices.ContainsFunc(in.Pods, func(pod corev1.Pod) bool { return isReadyStable(pod) && manifest.Role(&pod) == v1alpha1.RoleStable })
	// While the proxy is being turned on, the Service would select the canary's pods too.
	selectsCanary := slices.ContainsFunc(append(services, latest.Service()), func(s *corev1.Service) bool { return !leavesOutCanary(s) })
	return canForward && !selectsCanary && manifest.Replicas(in.Server) > 0 && len(changedDeployments(in)) > 0
}

// changedDeployments returns those of the latest revision that run something else than the stable pods do.
func changedDeployments(in Input) []*appsv1.Deployment {
	return slices.DeleteFunc(in.Revisions.Latest().Deployments(), func(wanted *appsv1.Deployment) bool {
		live, exists := in.Objects.Find(wanted).(*appsv1.Deployment)
		// The live template has the API server's defaults, so the stored one is compared.
		return exists && (manifest.TemplateHash(live) == manifest.TemplateHash(wanted) ||
			slices.ContainsFunc(in.Revisions.Find(manifest.AppliedRevision(live)).Deployments(), func(d *appsv1.Deployment) bool { return sameServer(d, wanted) }))
	})
}

// sameServer reports whether two rendered Deployments have pods that differ at most by a restart or by the agent's image.
func sameServer(a, b *appsv1.Deployment) bool {
	essence := func(d *appsv1.Deployment) string {
		template := d.Spec.Template.DeepCopy()
		delete(template.Annotations, v1alpha1.AnnotationRestartedAt)
		delete(template.Annotations, v1alpha1.AnnotationTemplateHash)
		for i, c := range template.Spec.InitContainers {
			if c.Image == podstate.Agent(&d.Spec.Template.Spec).Image {
				template.Spec.InitContainers[i].Image = ""
			}
		}
		return fingerprint.Of(*template)
	}
	return essence(a) == essence(b)
}

// heldForCanary reports whether the stable pods stay as they are. After the last step they wait for the canary's pods, whose room they may need.
func heldForCanary(in Input) bool {
	switch status := storedCanary(in); {
	case status == nil:
		return isCanaryDue(in)
	case status.Phase == v1alpha1.CanaryPhasePromoted:
		return !hasReachedStable(in) && (hasPods(in, v1alpha1.RoleCanary) || len(in.Auxiliary.WithRole(v1alpha1.RoleCanary).Deployments()) > 0)
	}
	return true
}

// stableDeployments returns the Deployments that a canary is compared with. One that has been deleted is taken from the last success.
func stableDeployments(in Input) manifest.Set {
	var stable manifest.Set
	for _, d := range slices.Concat(in.Revisions.Find(in.Revisions.LastSuccess()).Deployments(), in.Objects.Deployments()) {
		stable = stable.With(d)
	}
	return stable
}

// stableCounts keeps the stable pods at full size during a canary.
func stableCounts(in Input) map[string]int32 {
	full := Distribute(manifest.Replicas(in.Server), manifest.Weights(stableDeployments(in).Deployments()))
	return countsOnTheWay(in, full, in.Objects.Deployments())
}

// settledStable returns the revision that all stable Deployments have finished rolling out, or 0.
func settledStable(in Input) (number int64) {
	for _, d := range in.Objects.Deployments() {
		if !Ready(d) || number != 0 && number != manifest.AppliedRevision(d) {
			return 0
		}
		number = manifest.AppliedRevision(d)
	}
	return number
}

// holdForCanary changes an update so that the latest revision reaches neither the stable pods nor their Service.
func holdForCanary(in Input, update Update, counts map[string]int32) Update {
	switch update.Desired.(type) {
	case *corev1.Service:
		if earlier := in.Revisions.Find(in.Revisions.LastSuccess()); update.Live == nil && earlier.Service() != nil && earlier.Service().Name == update.Desired.GetName() {
			return Update{Revision: earlier.Spec.Revision, Desired: earlier.Service()}
		}
		update.Deferred = update.Live != nil
	case *appsv1.Deployment:
		stable := stableDeployments(in)
		if earlier, found := stable.Find(update.Desired).(*appsv1.Deployment); found && update.Live == nil {
			return Update{Revision: in.Revisions.LastSuccess(), Desired: withScaleFields(in.Server, earlier, counts[manifest.Placement(earlier)])}
		}
		update.Deferred = len(stable) > 0 // With no stable side left, there is nothing to protect.
	}
	return update
}

// canaryReplicas returns how many pods the canary needs in a step. A server at zero has none.
func canaryReplicas(in Input, status *v1alpha1.CanaryStatus) int32 {
	replicas, weight := manifest.Replicas(in.Server), max(status.Weight, manifest.CanaryStep(in.Server, status).Weight)
	return min(replicas, max(1, int32(math.Ceil(float64(replicas)*float64(weight)/100))))
}

// canaryObjects divides the canary's pods among the placements that the revision changes.
func canaryObjects(in Input) (objects manifest.Set) {
	status := runningCanary(in)
	// A pod cannot become ready while a check is invalid, so its progress deadline must not begin.
	if status == nil || len(CheckCanary(in.Server.Spec.Rollout.Canary)) > 0 && len(in.Auxiliary.WithRole(v1alpha1.RoleCanary).Deployments()) == 0 {
		return nil
	}
	counts := Distribute(canaryReplicas(in, status), manifest.Weights(changedDeployments(in)))
	for _, object := range in.Candidates.WithRole(v1alpha1.RoleCanary) {
		if d, ok := object.(*appsv1.Deployment); !ok {
			objects = append(objects, object)
		} else if count, changed := counts[manifest.Placement(d)]; changed {
			objects = append(objects, withScaleFields(in.Server, d, count))
		}
	}
	return objects
}

// readyCanaries counts the canary's ready pods. It is 0 while its Service is missing, or would still lead to the canary of an earlier revision.
func readyCanaries(in Input) (ready int32) {
	for i := range in.Pods {
		switch pod := &in.Pods[i]; {
		case !podstate.IsCanary(pod) || !podstate.Live(pod):
		case in.Revisions.RevisionOf(pod) != in.Revisions.Highest, forwardingAddress(in, v1alpha1.RoleCanary) == "":
			return 0
		case podstate.Ready(pod):
			ready++
		}
	}
	return ready
}
