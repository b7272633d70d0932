// Package remedy decides which pods are to be replaced, and how soon.
package remedy

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
	"github.com/modelkeel/modelkeel/pkg/internal/server/workload"
)

const (
	firstReplacementDelay = 30 * time.Second
	maxReplacementDelay   = 5 * time.Minute
)

// Replacement says why a pod is to be deleted. Why is empty if it is not.
type Replacement struct {
	Why string
	// ForModel is true if a model is at fault, and Hung is if the server is.
	ForModel, Hung bool
	// Recheck is true if a cache has bad files, which the next pod must find even if their sizes and times look right.
	Recheck bool
	// Urgent is true if the pod goes on answering its open connections from bad files. It gets the least grace, and no back-off delays it.
	Urgent bool
	// PassesOn is true if the pod carries the replies of other pods, which it drains.
	PassesOn bool
	// NotBefore is set for the leader of a group that has crashed.
	NotBefore time.Time
	// Draining is true for a leader whose worker is stopping. That is nobody's fault, so no back-off applies.
	Draining bool
}

// GraceSeconds returns the grace period of a replaced pod, which does not drain its own replies.
func (r Replacement) GraceSeconds(pod *corev1.Pod) int64 {
	if r.Urgent {
		return 1 // With 0 the API server would forget the pod before it has stopped.
	}
	if r.PassesOn || r.Draining {
		return ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, 0)
	}
	return podstate.OwnGracePeriod(&pod.Spec)
}

// Delayed returns the cause for a replacement that the back-off puts off.
func (r Replacement) Delayed(until time.Time) cause.Cause {
	due := until.UTC().Format(time.RFC3339)
	switch {
	case r.Hung:
		return cause.New(v1alpha1.ReasonServerHung, "new pods keep hanging, so they are not replaced before %s; see the server's log", due)
	case r.ForModel:
		return cause.New(v1alpha1.ReasonModelTampered, "the model's files keep changing, so pods are not replaced before %s; stop whatever writes to the model", due)
	}
	return cause.New(v1alpha1.ReasonInstancesProvisioning, "groups keep failing, so they are not recreated before %s", due)
}

// NeedsReplacing decides by the pod's verdict, which may be nil.
//
// A pod that will never serve again is replaced at once, and its successor waits for the model's repair.
// A pod that may yet serve is replaced only for a fetched model, which nothing but a new pod will repair.
func NeedsReplacing(pod *corev1.Pod, verdict *agentapi.Verdict) Replacement {
	switch {
	case verdict == nil || verdict.Ready || verdict.FromFetcher():
		return Replacement{}
	case verdict.Hung && !verdict.NeedsReplacement && podstate.IsCanary(pod):
		return Replacement{} // It fails its canary, and is the evidence until the status has that.
	case verdict.Hung && !verdict.NeedsReplacement:
		return Replacement{Why: "its server has left its requests unanswered for proxy.hangTimeout", Hung: true, PassesOn: verdict.PassesOn}
	}
	r := Replacement{ForModel: true, PassesOn: verdict.PassesOn}
	var failure string
	config := podstate.AgentConfig(&pod.Spec)
	newPodRepairs := config.Replace
	for _, checked := range verdict.Models {
		if checked.Fault == "" {
			continue
		}
		var model agentapi.Model
		if i := slices.IndexFunc(config.Models, func(m agentapi.Model) bool { return m.Path == checked.Path }); i >= 0 {
			model = config.Models[i]
		}
		failure = cmp.Or(failure, checked.Message, string(checked.Fault))
		newPodRepairs = newPodRepairs && model.Fetched && checked.Fault != agentapi.FaultUnreadable // An outage of the storage ends by itself.
		r.Recheck = r.Recheck || model.InUseLock != "" && checked.Fault == agentapi.FaultTampered
	}
	r.Urgent = verdict.NeedsReplacement && !config.CutsConnections()
	switch {
	case failure != "" && newPodRepairs:
		r.Why = "a new pod will repair its fetched model: " + failure
	case verdict.NeedsReplacement:
		r.Why = "its server may have loaded bytes that did not verify: " + cmp.Or(failure, "its model changed while it ran")
	default:
		return Replacement{}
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

// AnnotationReplaced is on a workload's template, where a change replaces the pods as its strategy says.
const AnnotationReplaced = "modelkeel.dev/replaced-at"

// NeedsRollout reports whether a workload must replace its pods in an orderly way, because the agent of this one asks for that.
// Unlike a deletion, this lets a pod serve until its successor does. The verdict may be nil.
func NeedsRollout(w *workload.Workload, pod *corev1.Pod, verdict *agentapi.Verdict) bool {
	// A pod of an earlier template is being replaced already.
	isCurrent := podstate.TemplateHash(pod) == w.TemplateHash() && pod.Annotations[AnnotationReplaced] == w.Template.Annotations[AnnotationReplaced]
	return verdict != nil && verdict.Retire != "" && !verdict.NeedsReplacement && manifest.Role(pod) == manifest.Role(w.Template) && isCurrent
}
