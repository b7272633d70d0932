package rollout

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
)

// planAuxiliary returns the writes that make the auxiliary objects the wanted ones, and the others to delete.
func planAuxiliary(in Input, wanted manifest.Set) (updates []Update, unneeded []manifest.Object) {
	for _, object := range wanted {
		updates = append(updates, Update{Revision: in.Revisions.Highest, Desired: object, Live: in.Auxiliary.Find(object)})
	}
	for _, live := range in.Auxiliary {
		// Requests may be on their way through a Service until the last pod that it is for has drained.
		_, isService := live.(*corev1.Service)
		inUse := isService && len(wanted.WithRole(manifest.Role(live))) == 0 && hasPods(in, manifest.Role(live))
		if wanted.Find(live) == nil && !inUse && live.GetDeletionTimestamp() == nil {
			unneeded = append(unneeded, live)
		}
	}
	return updates, unneeded
}

// hasPods reports whether a pod of the role may still run.
func hasPods(in Input, role string) bool {
	runs := func(pod corev1.Pod) bool { return manifest.Role(&pod) == role && mayRun(in, &pod) }
	return slices.ContainsFunc(in.Pods, runs) || slices.ContainsFunc(in.Activators, runs)
}

// mayRun reports whether a pod is live, or is still stopping.
func mayRun(in Input, pod *corev1.Pod) bool {
	return podstate.Live(pod) || podstate.Stopping(pod, in.Now)
}

// isReadyStable reports whether a pod is in the server's Service, and is not the activator.
func isReadyStable(pod corev1.Pod) bool { return podstate.Ready(&pod) && !podstate.IsCanary(&pod) }
