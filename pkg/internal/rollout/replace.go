package rollout

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/podstate"
)

const (
	firstReplacementDelay = 30 * time.Second
	maxReplacementDelay   = 5 * time.Minute
)

// Replacement says why a pod is to be deleted. Why is empty if it is not.
type Replacement struct {
	Why string
	// Hung is true if the server is at fault, and not a model.
	Hung bool
	// Recheck is true if a cache has bad files, which the next pod must find even if their sizes and times look right.
	Recheck bool
}

// Delayed returns the cause for a replacement that the back-off puts off.
func (r Replacement) Delayed(until time.Time) cause.Cause {
	due := until.UTC().Format(time.RFC3339)
	if r.Hung {
		return cause.New(v1alpha1.ReasonServerHung, "new pods keep hanging, so they are not replaced before %s; see the server's log", due)
	}
	return cause.New(v1alpha1.ReasonModelTampered, "the model's files keep changing, so pods are not replaced before %s; stop whatever writes to the model", due)
}

// NeedsReplacing decides by the pod's verdict, which may be nil.
//
// A pod that will never serve again is replaced only once its models verify. Until then a new pod would not start either, and
// the old pod's agent can say why. A fetched model is different: nothing but a new pod will repair it.
func NeedsReplacing(pod *corev1.Pod, verdict *agentapi.Verdict) Replacement {
	switch {
	case verdict == nil || verdict.Ready || verdict.IsFetchers():
		return Replacement{}
	case verdict.Hung && !verdict.NeedsReplacement:
		return Replacement{Why: "its server has left its requests unanswered for proxy.hangTimeout", Hung: true}
	case verdict.Verified() && verdict.NeedsReplacement:
		return Replacement{Why: "its models verify again, but its server may still have bad bytes in memory"}
	}
	var r Replacement
	config := podstate.AgentConfig(&pod.Spec)
	for _, checked := range verdict.Models {
		i := slices.IndexFunc(config.Models, func(m agentapi.Model) bool { return m.Path == checked.Path })
		switch {
		case checked.Fault == "":
		case !config.Replace || i < 0 || !config.Models[i].Fetched || checked.Fault == agentapi.FaultUnreadable:
			return Replacement{} // A new pod would not mend this, and an outage of the storage ends by itself.
		default:
			r.Why = cmp.Or(r.Why, "a new pod will repair its fetched model: "+checked.Message)
			r.Recheck = r.Recheck || config.Models[i].InUseLock != "" && checked.Fault == agentapi.FaultTampered
		}
	}
	return r
}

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
