package refdata

import "time"

// settleTime is long enough for a kubelet to hear of a change to a ConfigMap.
const settleTime = 2 * time.Second

// RefreshDue decides whether to annotate a pod, which makes the kubelet refresh its volumes at once instead of within two minutes.
// The annotation can reach the kubelet before the changed ConfigMap does, so a second annotation follows after settleTime.
// last is when the pod was created or last annotated. wait is the time until the next annotation is due, or 0 if none will be.
func RefreshDue(changed, last, now time.Time) (due bool, wait time.Duration) {
	settled := changed.Add(settleTime)
	if !last.Before(settled) {
		return false, 0
	}
	wait = max(0, settled.Sub(now))
	return last.Before(changed) && !now.Before(changed) || wait == 0, wait
}
