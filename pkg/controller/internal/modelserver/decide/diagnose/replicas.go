package diagnose

import (
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
	"github.com/modelkeel/modelkeel/pkg/internal/server/workload"
)

// serves reports whether the pod is ready, not being deleted, and not revoked.
// The agent's verdict may tell of a revocation before the kubelet has noticed it.
func (p Pod) serves() bool {
	return podstate.Ready(p.Pod) && (p.Agent.Verdict == nil || p.Agent.Verdict.Ready)
}

// replicaCounts are the ready pods, and those of them that have been ready for minReadySeconds.
type replicaCounts struct{ ready, available int32 }

// countReplicas adds up the workloads' counts. A workload's status lags
// behind its pods, so each count is capped at the number of its pods that serve now.
func (d *Diagnosis) countReplicas(workloads ...*workload.Workload) (counts replicaCounts) {
	for _, w := range workloads {
		var serving int32
		for _, pod := range d.live {
			if w.Runs(pod.Pod) && pod.serves() && !podstate.IsWorker(pod.Pod) {
				serving++
			}
		}
		counts.ready += min(serving, w.Status.Ready)
		counts.available += min(serving, w.Status.Available)
	}
	return counts
}
