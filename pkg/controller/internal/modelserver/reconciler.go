// Package modelserver reconciles ModelServers.
//
// A reconcile is one [pass] through a sequence of steps, each in a file of its own. The decisions are pure functions
// below decide: a step reads what its decision needs, calls it, and writes the result. A failed request does not end the pass; see [outcome].
package modelserver

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/kube"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/apply"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/diagnose"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/remedy"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/observe"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/refdata"
	"github.com/modelkeel/modelkeel/pkg/internal/server/revision"
	"github.com/modelkeel/modelkeel/pkg/internal/server/workload"
)

// gracePeriod is how long the status may wait: for conflicts and failed reads to end, or for the agents of new pods to answer.
const gracePeriod = 10 * time.Second

// reconciler has the clients, and the little that is remembered between reconciles.
type reconciler struct {
	Options
	client    client.Client
	uncached  client.Reader
	observer  *observe.Observer
	sources   *kube.ReferenceReader
	applier   *apply.Applier
	addons    *addonWatches
	groups    *lazyWatch
	podEvents *observe.Events
	// agents is [agentpoll.Agents.Reports].
	agents   func(server types.NamespacedName, pods []corev1.Pod) (_ map[types.UID]agentapi.Report, settled bool)
	events   kube.Recorder
	clock    clock.PassiveClock
	downtime func() downtime

	// retryingSince is set while a server's reconciles keep meeting conflicts or failed reads, and awaitingSince while some agent has yet to answer.
	retryingSince, awaitingSince kube.PerObject[time.Time]
	replacements                 kube.PerObject[remedy.ReplacementBackoff]
	records                      kube.PerObject[recordMemory]
}

// pass is one reconcile. Each step sets its own field among those from noGroups on, and reads only those above it.
// Any step may add to the outcome.
type pass struct {
	*reconciler
	outcome
	// server is the stored object. Only a write of its status replaces it.
	server   *v1alpha1.ModelServer
	observed observe.State
	// revisions begin as the observed ones, and follow each write of a revision.
	revisions revision.State

	// noGroups says why a spec with groups can have no revision.
	noGroups []cause.Cause
	// signers are the names of the chart's signers, or nil if they were not read.
	signers  []string
	refs     references
	rendered rendered
	findings refdata.Findings
	reports  agentReports
	planned  planned
	applied  applied
	// admissible are the workloads whose pods were refused earlier, but would be admitted now.
	admissible workload.List
	diagnosis  *diagnose.Diagnosis
	later      diagnose.Later
	// replacedFaults are the reasons that have had an Event when their pods were replaced.
	replacedFaults sets.Set[string]
}

// run takes the steps in order. It returns an error only if going on would be pointless or unsafe.
// While the outcome is transient, it writes the status only if reportTransient is true.
func (p *pass) run(ctx context.Context, reportTransient bool) (err error) {
	seesGroups := p.groups.hasSynced()
	if p.observed, err = p.observer.Observe(ctx, p.server, p.addons.syncedKinds(ctx), seesGroups); err != nil {
		return err
	}
	p.revisions = p.observed.Revisions
	p.signers = p.syncSigners(ctx) // This comes first, so that nothing can delay the withdrawal of a signer.
	if !seesGroups {
		if p.noGroups, err = p.awaitGroups(ctx); err != nil {
			return err
		}
	}
	p.refs = p.readReferences(ctx)
	p.rendered = p.render()
	p.syncImports(ctx)
	p.restore(ctx)
	if rolledBack, err := p.revise(ctx); err != nil || rolledBack {
		return err // A rollback's pods may refer to objects that have not been read. Its creation starts the next pass.
	}
	p.storePins(ctx)
	p.findings = p.checkReferences(ctx)
	p.reports = p.askAgents()
	p.planned = p.plan(ctx)
	if err := p.confirmHandover(ctx); err != nil {
		return err
	}
	p.configureProxies(ctx)
	p.applied = p.apply(ctx)
	if wait := p.firstStatusDelay(); wait > 0 && len(p.causes) == 0 {
		p.requeueAfter = wait
		return nil
	}
	p.retireRevisions(ctx)

	p.diagnosis = p.diagnose(ctx)
	failures := p.advanceCanary()
	p.later.Record = p.updateRecord(ctx) // This comes before a revoked pod is deleted.
	rolledBack := p.remediate(ctx, failures)
	// A rollback is applied only once the status records it, so that status does not wait for an agent.
	if rolledBack || p.reports.awaited && !p.revisions.RollbackUnrecorded() || p.transient && !reportTransient {
		return nil // The status would be outdated in a moment, and another pass follows.
	}
	p.recordServed(ctx)
	return p.writeStatus(ctx)
}

// Reconcile fetches the server, runs the steps, and decides when to run them again.
func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	name, server := request.NamespacedName, &v1alpha1.ModelServer{}
	err := r.client.Get(ctx, name, server)
	if apierrors.IsNotFound(err) || server.DeletionTimestamp != nil {
		r.forget(name) // The garbage collector deletes the server's objects.
		return reconcile.Result{}, nil
	}
	if err != nil {
		return reconcile.Result{}, err
	}
	since := cmp.Or(r.retryingSince.Get(name), r.clock.Now())
	quiet := r.clock.Since(since) < gracePeriod
	p := &pass{reconciler: r, server: server}
	err = p.run(ctx, !quiet)
	log.FromContext(ctx).V(-int(slog.LevelDebug)).Info("reconciled", "requeueAfter", p.requeueAfter, "causes", p.causes,
		"held", p.planned.Held, "awaitsAgents", p.reports.awaited, "transient", p.transient, "error", err)

	if p.transient || kube.IsStale(err) {
		r.retryingSince.Set(name, since)
		if quiet {
			return reconcile.Result{RequeueAfter: kube.StaleRetry}, nil
		}
	} else {
		r.retryingSince.Delete(name)
	}
	if err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: p.requeueAfter}, nil
}

func (r *reconciler) forget(server types.NamespacedName) {
	r.agents(server, nil)
	r.observer.Forget(server)
	r.sources.Forget(server)
	r.applier.Forget(server)
	r.retryingSince.Delete(server)
	r.awaitingSince.Delete(server)
	r.replacements.Delete(server)
	r.records.Delete(server)
	lastReplacement.DeleteLabelValues(server.Namespace, server.Name)
}
