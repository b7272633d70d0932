package diagnose

import (
	appsv1 "k8s.io/api/apps/v1"

	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
)

// serves reports whether the pod is ready, not being deleted, and not revoked.
// The agent's verdict may tell of a revocation before the kubelet has noticed it.
func (p Pod) serves() bool {
	return podstate.Ready(p.Pod) && (p.Agent.Verdict == nil || p.Agent.Verdict.Ready)
}

// replicaCounts are the ready pods, and those of them that have been ready for minReadySeconds.
type replicaCounts struct{ ready, available int32 }

// countReplicas adds up the Deployments' counts. A Deployment's status lags
// behind its pods, so each count is capped at the number of its pods that serve now.
func (d *diagnosis) countReplicas(deployments ...*appsv1.Deployment) (counts replicaCounts) {
	for _, deployment := range deployments {
		var serving int32
		for _, pod := range d.live {
			if pod.placement() == manifest.Placement(deployment) && pod.serves() && !podstate.IsCanary(pod.Pod) {
				serving++
			}
		}
		counts.ready += min(serving, deployment.Status.ReadyReplicas)
		counts.available += min(serving, deployment.Status.AvailableReplicas)
	}
	return counts
}
