// Package diagnose turns what was observed of a server into its status. It
// evaluates every cause and then picks; nothing returns early.
package diagnose

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/podstate"
)

// Input is all that a status follows from. The order of its lists does not matter.
type Input struct {
	// Server holds the status before, from which times are carried over.
	Server *v1alpha1.ModelServer
	Now    time.Time
	// Causes are those that were met while resolving, rendering and applying.
	Causes []cause.Cause
	// Refusals holds, by placement, why the API server would not admit a pod.
	Refusals map[string]string
	// AbsentPullSecrets are named by the template and do not exist.
	AbsentPullSecrets []string
	// Redact takes Secrets' values out of text that a container may have written.
	Redact func(string) string

	LatestRevision, CurrentRevision int64
	// RolledOut is true if the latest revision is the one that is due, and every object of it is applied and ready.
	RolledOut bool
	// URL is empty until the server has a Service of its own.
	URL string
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
	Agent    agentapi.Report
	Notes    []podstate.PodEvent
}

func (p Pod) placement() string { return p.Labels[v1alpha1.LabelPlacement] }

// Result is a diagnosis.
type Result struct {
	Status v1alpha1.ModelServerStatus
	// Recheck is how soon time alone would change it; 0 for never.
	Recheck time.Duration
	// Failures are the latest revision's own blockers that have lasted too long, the most actionable first.
	Failures []cause.Cause
}

// diagnosis is one evaluation of an Input.
type diagnosis struct {
	Input
	// live are the pods that are meant to serve.
	live        []Pod
	replicas    replicaCounts
	modelStatus []v1alpha1.ModelStatus
	recheck     time.Duration
}

// Diagnose is a pure function of its input.
func Diagnose(in Input) Result {
	d := &diagnosis{Input: in}
	d.Pods = slices.SortedFunc(slices.Values(in.Pods), func(a, b Pod) int { return cmp.Compare(a.Name, b.Name) })
	for _, pod := range d.Pods {
		if podstate.Live(pod.Pod) {
			d.live = append(d.live, pod)
		}
	}
	d.replicas = d.countReplicas(in.Deployments...)
	// The caller goes by the Deployments' statuses, which may still count a pod that has stopped serving.
	d.RolledOut = in.RolledOut && d.replicas.available >= d.wanted()
	d.modelStatus = d.models()
	blockers := d.blockers()
	status := v1alpha1.ModelServerStatus{
		ObservedGeneration: in.Server.Generation,
		Conditions:         d.conditions(blockers),
		Placements:         d.placements(blockers),
		Models:             d.modelStatus,
		Rollback:           in.Rollback,
		ReadyReplicas:      d.replicas.ready,
		Selector:           labels.Set{v1alpha1.LabelServer: in.Server.Name}.String(),
		URL:                in.URL,
		LatestRevision:     in.LatestRevision,
		CurrentRevision:    in.CurrentRevision,
	}
	for _, b := range blockers[:min(len(blockers), maxBlockers)] {
		status.Blockers = append(status.Blockers, b.Blocker)
	}
	for _, deployment := range in.Deployments {
		status.Replicas += deployment.Status.Replicas
	}
	status.ReplicaSummary = fmt.Sprintf("%d/%d", status.ReadyReplicas, d.wanted())
	failures := d.failures(blockers)
	return Result{Status: status, Recheck: d.recheck, Failures: failures}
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

// quote makes text from a container fit for a message.
func (d *diagnosis) quote(text string) string {
	if d.Redact != nil {
		text = d.Redact(text)
	}
	return strings.Join(strings.Fields(controls.ReplaceAllString(text, " ")), " ")
}

var controls = regexp.MustCompile(`\x1b\[[0-9;]*[A-Za-z]|[\x00-\x1f\x7f]`)
