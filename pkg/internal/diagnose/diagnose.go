// Package diagnose turns what was observed of a server into its status. It
// evaluates every cause and then picks; nothing returns early.
package diagnose

import (
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/podstate"
	"github.com/modelkeel/modelkeel/pkg/internal/verdict"
)

// Input is all that a status follows from. The order of its lists does not matter.
type Input struct {
	// Server holds the status before, from which times are carried over.
	Server *v1alpha1.ModelServer
	Now    time.Time
	// Causes are those that were met while rendering and applying.
	Causes []cause.Cause

	LatestRevision, CurrentRevision int64
	// RolledOut is true if every object of the latest revision is applied and ready.
	RolledOut bool
	URL       string
	// Rollback is the one that holds, if any.
	Rollback *v1alpha1.Rollback

	Deployments []*appsv1.Deployment
	Pods        []Pod
}

// Pod is a pod with what the controller knows beside its status.
type Pod struct {
	*corev1.Pod
	// Revision is the newest one whose template it runs, or 0.
	Revision int64
	Agent    verdict.Report
}

// diagnosis is one evaluation of an Input.
type diagnosis struct {
	Input
	// live are the pods that are meant to serve.
	live    []Pod
	recheck time.Duration
}

// Status returns the server's status, and how soon time alone would change it (0 for never).
func Status(in Input) (status v1alpha1.ModelServerStatus, recheck time.Duration) {
	d := &diagnosis{Input: in}
	for _, pod := range in.Pods {
		if podstate.Live(pod.Pod) {
			d.live = append(d.live, pod)
		}
	}
	status = v1alpha1.ModelServerStatus{
		ObservedGeneration: in.Server.Generation,
		Blockers:           d.blockers(),
		Models:             d.models(),
		Selector:           labels.Set{v1alpha1.LabelServer: in.Server.Name}.String(),
		Rollback:           in.Rollback,
		URL:                in.URL,
		LatestRevision:     in.LatestRevision,
		CurrentRevision:    in.CurrentRevision,
	}
	for _, deployment := range in.Deployments {
		status.Replicas += deployment.Status.Replicas
		status.ReadyReplicas += deployment.Status.ReadyReplicas
	}
	status.ReplicaSummary = fmt.Sprintf("%d/%d", status.ReadyReplicas, d.wanted())
	status.Conditions = d.conditions(status.Blockers)
	status.Blockers = status.Blockers[:min(len(status.Blockers), maxBlockers)]
	return status, d.recheck
}

func (d *diagnosis) wanted() int32 { return ptr.Deref(d.Server.Spec.Replicas, 1) }

// lasted reports whether something that began at since is at least so old. If not, it asks for a recheck then.
func (d *diagnosis) lasted(since time.Time, age time.Duration) bool {
	left := since.Add(age).Sub(d.Now)
	if left > 0 && (d.recheck == 0 || left < d.recheck) {
		d.recheck = left
	}
	return left <= 0
}
