// Package diagnose turns what was observed about a server into its status. It first collects
// every cause and then ranks them, so that one fault never hides another. It is pure: it has no client and no clock.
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

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
)

// Input is everything that a status depends on. The order of its lists does not matter.
type Input struct {
	// Server has the previous status, from which times are carried over.
	Server *v1alpha1.ModelServer
	Now    time.Time
	// WatchedSince is when this controller began to reconcile.
	WatchedSince time.Time
	// Causes are those that the reconciler's steps have met.
	Causes []cause.Cause
	// Refusals says, by placement, why the API server would not admit a pod.
	Refusals map[string]string
	// WantedDeployments are those whose pods the refusals are about. They need not exist yet.
	WantedDeployments []*appsv1.Deployment
	// AbsentPullSecrets are named by the template and do not exist.
	AbsentPullSecrets []string
	// Redact removes Secrets' values from text that a container may have written.
	Redact func(string) string
	// Signers are the names of the chart's signers. It is nil if they were not read.
	Signers []string
	// GuessedPort is the port that the Service leads to although the spec does not give it, or 0.
	GuessedPort int32
	// AgentImage is the chart's.
	AgentImage string
	// KeepsOldPorts is true if the agent is not in front of the server only because the server already ran without it.
	KeepsOldPorts bool

	LatestRevision, CurrentRevision int64
	// RolledOut is true if the latest revision is the one that is due, and every object of it is applied and ready.
	RolledOut bool
	// URL is empty until the server has a Service of its own.
	URL string
	// Rollback is the rollback that holds, if any.
	Rollback *v1alpha1.Rollback

	// Latest are the Deployments as the latest revision has them.
	Latest      []*appsv1.Deployment
	Deployments []*appsv1.Deployment
	// Pods run the server, as stable pods or as a canary.
	Pods []Pod

	// Canary is the next status.canary, and CanaryDeployments are its Deployments.
	Canary            *v1alpha1.CanaryStatus
	CanaryDeployments []*appsv1.Deployment
	// AwaitsActivator is true if the server is not as it should be until one of Activators is ready.
	AwaitsActivator bool
	Activators      []Pod
	// Wakeable is true if an Autoscaler would raise the count from zero for a waiting request.
	Wakeable bool
}

// Pod is a pod with what the controller knows about it beside its status.
type Pod struct {
	*corev1.Pod
	// Revision is the newest revision that has the pod's template, or 0.
	Revision int64
	// SameTemplate lists all revisions that have that template.
	SameTemplate []int64
	Agent        agentapi.Report
	Events       []podstate.PodEvent
}

func (p Pod) placement() string { return manifest.Placement(p) }

// Result is a diagnosis.
type Result struct {
	Status v1alpha1.ModelServerStatus
	// Recheck is how soon the passing of time alone would change the result, or 0 if it would not.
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
	// found are the blockers, once they are known.
	found []blocker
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
	d.RolledOut = in.RolledOut && d.replicas.available >= d.desiredReplicas()
	d.modelStatus = d.models()
	blockers := d.blockers()
	d.found = blockers
	failures := d.failures(blockers)
	if d.canaryIs(v1alpha1.CanaryPhaseRunning) && len(failures) > 0 {
		in.Canary = failedCanary(in.Canary, failures[0])
		return Diagnose(in)
	}
	status := v1alpha1.ModelServerStatus{
		ObservedGeneration: in.Server.Generation,
		Conditions:         d.conditions(blockers),
		Warnings:           d.warnings(),
		Placements:         d.placements(blockers),
		Models:             d.modelStatus,
		Rollback:           in.Rollback,
		ReadyReplicas:      d.replicas.ready,
		Canary:             d.redactedCanary(),
		Selector:           d.selector(),
		URL:                in.URL,
		LatestRevision:     in.LatestRevision,
		CurrentRevision:    in.CurrentRevision,
	}
	for _, b := range blockers[:min(len(blockers), cause.MaxBlockers)] {
		status.Blockers = append(status.Blockers, b.Blocker)
	}
	for _, deployment := range in.Deployments {
		status.Replicas += deployment.Status.Replicas
	}
	status.ReplicaSummary = fmt.Sprintf("%d/%d", status.ReadyReplicas, d.desiredReplicas())
	return Result{Status: status, Recheck: d.recheck, Failures: failures}
}

func (d *diagnosis) desiredReplicas() int32 { return manifest.Replicas(d.Server) }

// elapsed reports whether the duration has passed since a time. If it has not, elapsed schedules a recheck for when it will have.
func (d *diagnosis) elapsed(since time.Time, duration time.Duration) bool {
	left := since.Add(duration).Sub(d.Now)
	if left > 0 && (d.recheck == 0 || left < d.recheck) {
		d.recheck = left
	}
	return left <= 0
}

// quote turns text from a container into one line for a message, without secrets or control characters.
func (d *diagnosis) quote(text string) string {
	if d.Redact != nil {
		text = d.Redact(text)
	}
	return singleLine(text)
}

// singleLine drops line breaks and other control characters.
func singleLine(text string) string {
	return strings.Join(strings.Fields(controlCharacters.ReplaceAllString(text, " ")), " ")
}

var controlCharacters = regexp.MustCompile(`\x1b\[[0-9;]*[A-Za-z]|[\x00-\x1f\x7f]`)
