package rollout

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

const (
	firstReplacementDelay = 30 * time.Second
	maxReplacementDelay   = 5 * time.Minute
)

// ReplacementBackoff slows down the replacement of one server's pods while something keeps breaking their model.
//
// Replacements come in rounds. One broken file affects every pod, so all pods that existed when a round began are replaced
// without delay. Replacing a pod that came later begins the next round, and the delay between rounds doubles.
// The zero value has no delay.
type ReplacementBackoff struct {
	roundBegan time.Time
	pods       sets.Set[types.UID]
	delay      time.Duration
}

// NotBefore returns the earliest time at which the pod may be replaced.
func (b ReplacementBackoff) NotBefore(pod *corev1.Pod) time.Time {
	if b.pods.Has(pod.UID) {
		return b.roundBegan
	}
	return b.roundBegan.Add(b.delay)
}

// After returns the back-off after a pod has been replaced. all are the server's pods.
func (b ReplacementBackoff) After(replaced *corev1.Pod, all []corev1.Pod, now time.Time) ReplacementBackoff {
	next := ReplacementBackoff{roundBegan: now, pods: sets.New[types.UID](), delay: min(2*b.delay, maxReplacementDelay)}
	switch {
	case now.Sub(b.roundBegan) > 2*maxReplacementDelay:
		next.delay = firstReplacementDelay
	case b.pods.Has(replaced.UID):
		return b
	}
	for i := range all {
		next.pods.Insert(all[i].UID)
	}
	return next
}
