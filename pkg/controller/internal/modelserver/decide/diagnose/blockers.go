package diagnose

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
)

const maxPodNames = 5

// blocker is a Blocker and the first of the causes that it stands for.
type blocker struct {
	v1alpha1.Blocker
	first cause.Cause
}

// blockers returns the causes, the most actionable first. Pods with the same cause are grouped into one blocker.
func (d *Diagnosis) blockers(causes []cause.Cause) []blocker {
	if len(causes) == 0 && !d.RolledOut {
		causes = d.provisioning()
	}
	causes = withoutSymptoms(causes)
	slices.SortFunc(causes, cause.Compare)

	var blockers []blocker
	for _, c := range slices.Compact(causes) {
		if last := len(blockers) - 1; last < 0 || !sameReasonAndScope(blockers[last].Blocker, c) || blockers[last].first.Message != c.Message {
			blockers = append(blockers, blocker{first: c, Blocker: v1alpha1.Blocker{
				Reason: c.Reason, Message: cause.Cut(c.Message + c.Detail), Subject: c.Subject, Placement: c.Placement, Revision: c.Revision, Since: d.since(c),
			}})
		}
		if b := &blockers[len(blockers)-1]; c.Pod != "" {
			b.Pods++
			if len(b.PodNames) < maxPodNames {
				b.PodNames = append(b.PodNames, c.Pod)
			}
		}
	}
	return blockers
}

// withoutSymptoms drops "the pod is starting" where something else says why it does not.
func withoutSymptoms(all []cause.Cause) []cause.Cause {
	return slices.DeleteFunc(slices.Clone(all), func(symptom cause.Cause) bool {
		waiting := symptom.Reason == v1alpha1.ReasonInstancesProvisioning || symptom.Reason == v1alpha1.ReasonNetworkProvisioning
		return waiting && slices.ContainsFunc(all, func(c cause.Cause) bool {
			evicted := c.Reason == v1alpha1.ReasonEvicted && c.Placement == symptom.Placement
			return evicted || c.Pod == "" && c.Placement == "" && isReferenceReason(c.Reason)
		})
	})
}

func isReferenceReason(reason string) bool {
	return reason == v1alpha1.ReasonNetworkNotFound || isDataReason(reason)
}

// attribute sets the pod, with its placement and revision, in causes that were just found for it.
func (p Pod) attribute(causes []cause.Cause) []cause.Cause {
	for i := range causes {
		causes[i].Placement, causes[i].Revision, causes[i].Pod = p.placement(), p.Revision, p.Name
		if podstate.IsWorker(p.Pod) {
			causes[i].Message = cause.Cut(podstate.Member(p.Pod) + ": " + causes[i].Message)
		}
	}
	return causes
}

func sameReasonAndScope(b v1alpha1.Blocker, c cause.Cause) bool {
	return b.Reason == c.Reason && b.Subject == c.Subject && b.Placement == c.Placement && b.Revision == c.Revision
}

// since returns when a cause began. A blocker keeps its time while only its message changes.
func (d *Diagnosis) since(c cause.Cause) metav1.Time {
	for _, old := range d.Server.Status.Blockers {
		if sameReasonAndScope(old, c) {
			return old.Since
		}
	}
	return d.timestamp()
}

// timestamp returns the present time in whole seconds, as a status stores it.
func (d *Diagnosis) timestamp() metav1.Time { return metav1.NewTime(d.Now.Truncate(time.Second)) }

// provisioning explains a rollout that nothing else explains.
func (d *Diagnosis) provisioning() []cause.Cause {
	var causes []cause.Cause
	for _, w := range d.Workloads {
		var c cause.Cause
		switch {
		case w.Strategy.Recreate && d.anyDrains(w.Placement, func(Pod) bool { return true }):
			c = draining()
		case w.Status.Refused:
			c = cause.New(v1alpha1.ReasonInstancesProvisioning, "a pod was refused earlier, and its ReplicaSet is about to try again")
		case w.Status.Paused:
			c = cause.New(v1alpha1.ReasonInstancesProvisioning, "Deployment %q is paused; continue with `kubectl rollout resume`", w.Name)
		default:
			continue
		}
		c.Placement, c.Revision = w.Placement, d.LatestRevision
		causes = append(causes, c)
	}
	if len(causes) == 0 {
		c := cause.New(v1alpha1.ReasonInstancesProvisioning, "waiting for revision %d to have %s available", d.LatestRevision, formatReplicas(d.desiredReplicas()))
		c.Revision = d.LatestRevision
		causes = append(causes, c)
	}
	return causes
}
