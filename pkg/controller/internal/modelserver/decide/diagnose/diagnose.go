// Package diagnose turns what was observed about a server into its status. It first collects
// every cause and then ranks them, so that one fault never hides another.
package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/record"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
	"github.com/modelkeel/modelkeel/pkg/internal/server/workload"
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
	Refusals map[string]Refusal
	// Starting are the workloads whose pods the refusals are about. They need not exist yet.
	Starting workload.List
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
	// LatestSince is when the latest revision was made. LatestHasServed is true once it has succeeded with a pod.
	LatestSince     time.Time
	LatestHasServed bool
	// RolledOut is true if the latest revision is the one that is due, and every object of it is applied and ready.
	RolledOut bool
	// URL is empty until the server has a Service of its own.
	URL string
	// Rollback is the rollback that holds, if any.
	Rollback *v1alpha1.Rollback

	// Latest are the workloads as the latest revision has them, and Workloads are those that run the stable pods.
	Latest, Workloads workload.List
	// Pods run the server, as stable pods or as a canary.
	Pods []Pod

	// CanaryRuns is true while the latest revision is tried on CanaryWorkloads, beside the stable pods.
	CanaryRuns      bool
	CanaryWorkloads workload.List
	// Excused are the placements whose missing stable pods have stand-ins in a fallback. CanaryExcused is the same for the canary's pods.
	Excused, CanaryExcused sets.Set[string]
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

// Diagnosis is one evaluation of an [Input].
type Diagnosis struct {
	Input
	// Failures are the latest revision's own blockers that have lasted too long, the most actionable first.
	Failures []cause.Cause
	// Recheck is how soon the passing of time alone would change the diagnosis, or 0 if it would not. [Diagnosis.Status] may bring it forward.
	Recheck time.Duration

	// live are the pods that are meant to serve. workers has the workers among them, by group.
	live        []Pod
	workers     map[string][]Pod
	replicas    replicaCounts
	modelStatus []v1alpha1.ModelStatus
	crashList   []v1alpha1.Crash
	found       []cause.Cause
}

// Diagnose finds every cause.
func Diagnose(in Input) *Diagnosis {
	d := &Diagnosis{Input: in, workers: map[string][]Pod{}}
	d.Pods = slices.SortedFunc(slices.Values(in.Pods), func(a, b Pod) int { return cmp.Compare(a.Name, b.Name) })
	for _, pod := range d.Pods {
		if !podstate.Live(pod.Pod) {
			continue
		}
		d.live = append(d.live, pod)
		if group := podstate.Group(pod.Pod); podstate.IsWorker(pod.Pod) {
			d.workers[group] = append(d.workers[group], pod)
		}
	}
	d.replicas = d.countReplicas(in.Workloads...)
	// The caller goes by the workloads' statuses, which may still count a pod that has stopped serving.
	d.RolledOut = in.RolledOut && d.replicas.available >= d.desiredReplicas()
	d.modelStatus, d.crashList = d.models(), d.crashes()
	d.found = slices.Concat(in.Causes, d.refusals(), d.evictions(), d.awaitedLostPods(), d.activatorCauses(), d.suspending(), d.crashCauses(), d.stoppingGroups())
	for _, pod := range d.live {
		d.found = append(d.found, pod.attribute(d.podCauses(pod))...)
	}
	if blocking := d.blocking(d.found); len(blocking) > 0 || !in.CanaryRuns { // A canary explains its own wait.
		d.Failures = d.failures(d.blockers(blocking))
	}
	return d
}

// Found returns the causes that the diagnosis has found.
func (d *Diagnosis) Found() []cause.Cause { return d.found }

// Models returns status.models.
func (d *Diagnosis) Models() []v1alpha1.ModelStatus { return d.modelStatus }

// Later is what the steps after the diagnosis add to the status.
type Later struct {
	Causes []cause.Cause
	Canary *v1alpha1.CanaryStatus
	// CanaryIsUndecided is true if a step has neither passed nor failed by its deadline.
	CanaryIsUndecided bool
	Record            record.Record
}

// Status returns the server's next status.
func (d *Diagnosis) Status(later Later) v1alpha1.ModelServerStatus {
	causes := slices.Concat(d.found, later.Causes)
	blockers, withExcused := d.blockers(d.blocking(causes)), d.blockers(causes)
	status := v1alpha1.ModelServerStatus{
		ObservedGeneration: d.Server.Generation,
		Conditions:         d.conditions(blockers, withExcused, later),
		Warnings:           d.warnings(),
		Placements:         d.placements(withExcused),
		Shortfalls:         d.shortfalls(),
		Crashes:            d.crashList,
		Models:             d.modelStatus,
		Rollback:           d.Rollback,
		ReadyReplicas:      d.replicas.ready,
		ReplicaSummary:     fmt.Sprintf("%d/%d", d.replicas.ready, d.desiredReplicas()),
		Canary:             later.Canary,
		ServesBodies:       d.Server.Status.ServesBodies || slices.ContainsFunc(d.Pods, func(p Pod) bool { return p.Agent.Verdict != nil && p.Agent.Verdict.ServesBodies }),
		Selector:           d.selector(),
		URL:                d.URL,
		LatestRevision:     d.LatestRevision,
		CurrentRevision:    d.CurrentRevision,
		Record:             later.Record.Entries,
		RecordedSince:      &later.Record.Since,
	}
	for _, b := range blockers[:min(len(blockers), cause.MaxBlockers)] {
		status.Blockers = append(status.Blockers, b.Blocker)
	}
	for _, w := range d.Workloads {
		status.Replicas += w.Status.Pods
	}
	return status
}

func (d *Diagnosis) desiredReplicas() int32 { return manifest.Replicas(d.Server) }

// elapsed reports whether the duration has passed since a time. If it has not, elapsed schedules a recheck for when it will have.
func (d *Diagnosis) elapsed(since time.Time, duration time.Duration) bool {
	left := since.Add(duration).Sub(d.Now)
	if left > 0 && (d.Recheck == 0 || left < d.Recheck) {
		d.Recheck = left
	}
	return left <= 0
}

// quote turns text from a container into one line for a message, without secrets or control characters.
func (d *Diagnosis) quote(text string) string {
	if d.Redact != nil {
		text = d.Redact(text)
	}
	return cause.SingleLine(text)
}
