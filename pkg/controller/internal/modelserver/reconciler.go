// Package modelserver reconciles ModelServers.
//
// A reconcile is a sequence of steps, each in a file of its own. A step takes values and returns values, and changes
// nothing that an earlier step has returned. The decisions are pure functions in pkg/internal: a step reads what its
// decision needs, calls it, and writes the result. A failed request does not end the reconcile; see [outcome].
package modelserver

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/kube"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/agentpoll"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/apply"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/rollout"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/observe"
)

// transientGracePeriod is how long conflicts and failed reads are retried before the status reports them.
const transientGracePeriod = 10 * time.Second

// reconciler has the clients, and the little that is remembered between reconciles.
type reconciler struct {
	Options
	client    client.Client
	uncached  client.Reader
	observer  *observe.Observer
	sources   *kube.SourceReader
	applier   *apply.Applier
	addons    *addonWatches
	podEvents *observe.Events
	agents    *agentpoll.Agents
	events    kube.Recorder
	clock     clock.PassiveClock
	outage    func() outage

	// retryingSince is set while a server's reconciles keep meeting conflicts or failed reads.
	retryingSince kube.PerObject[time.Time]
	replacements  kube.PerObject[rollout.ReplacementBackoff]
	records       kube.PerObject[recordMemory]
}

// reconcile runs the steps, and returns their merged outcomes. It returns an error only if going on would be pointless or unsafe.
// While the outcome is transient, it writes the status only if reportTransient is true.
func (r *reconciler) reconcile(ctx context.Context, server *v1alpha1.ModelServer, reportTransient bool) (outcome, error) {
	observed, err := r.observer.Observe(ctx, server, r.addons.syncedKinds(ctx))
	if err != nil {
		return outcome{}, err
	}
	signers, signersOutcome := r.syncSigners(ctx, observed) // This comes first, so that nothing can delay the withdrawal of a signer.
	refs, refsOutcome := r.resolveReferences(ctx, observed)
	restoreOutcome := r.restore(ctx, observed, refs)

	revisions, reviseOutcome, err := r.revise(ctx, observed, refs) // revision.Next
	if err != nil {
		return outcome{}, err
	}
	revisions, pinsOutcome := r.storePins(ctx, observed, revisions) // revision.ChoosePins
	findings, checkOutcome := r.checkReferences(ctx, server, refs, revisions)
	agents := r.askAgents(observed)
	plan, planOutcome := r.plan(ctx, observed, refs, revisions, findings, agents) // rollout.Plan
	if err := r.confirmHandover(ctx, observed, plan); err != nil {
		return outcome{}, err
	}
	proxiesOutcome := r.configureProxies(ctx, observed, plan, agents)
	applied, applyOutcome := r.apply(ctx, observed, plan)

	result := merge(signersOutcome, refsOutcome, restoreOutcome, reviseOutcome, pinsOutcome, checkOutcome, planOutcome, proxiesOutcome, applyOutcome)
	if wait := firstStatusDelay(server, revisions, applied, r.clock.Now()); wait > 0 && len(result.causes) == 0 {
		return outcome{requeueAfter: wait}, nil
	}
	retired, retireOutcome := r.retire(ctx, observed, refs, revisions, applied)
	diagnosed, result := r.diagnose(ctx, observed, signers, refs, findings, retired, agents, applied, merge(result, retireOutcome))

	recorded := r.updateRecord(ctx, observed, agents, diagnosed) // This comes before any pod is deleted.
	remedied, remediateOutcome := r.remediate(ctx, observed, refs, retired, diagnosed)
	result = merge(result, remediateOutcome)
	if remedied.rolledBack || diagnosed.awaitingAgents || result.transient && !reportTransient {
		return result, nil // The status would be outdated in a moment, and another reconcile follows.
	}
	recordOutcome := r.recordServed(ctx, retired, diagnosed.Status.Models)
	return merge(result, recordOutcome), r.writeStatus(ctx, diagnosed, recorded, remedied, slices.Concat(remediateOutcome.causes, recordOutcome.causes))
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
	quiet := r.clock.Since(since) < transientGracePeriod
	result, err := r.reconcile(ctx, server, !quiet)
	log.FromContext(ctx).V(-int(slog.LevelDebug)).Info("reconciled", "requeueAfter", result.requeueAfter, "causes", result.causes, "error", err)

	if result.transient || kube.IsStale(err) {
		if r.retryingSince.Set(name, since); quiet {
			return reconcile.Result{RequeueAfter: kube.StaleRetry}, nil
		}
	} else {
		r.retryingSince.Delete(name)
	}
	if err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: result.requeueAfter}, nil
}

func (r *reconciler) forget(server types.NamespacedName) {
	r.agents.Reports(server, nil)
	r.observer.Forget(server)
	r.sources.Forget(server)
	r.applier.Forget(server)
	r.retryingSince.Delete(server)
	r.replacements.Delete(server)
	r.records.Delete(server)
	lastReplacement.DeleteLabelValues(server.Namespace, server.Name)
}
