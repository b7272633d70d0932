// Package modelserver reconciles ModelServers.
package modelserver

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/eventlog"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/agentpoll"
	"github.com/modelkeel/modelkeel/pkg/internal/apply"
	"github.com/modelkeel/modelkeel/pkg/internal/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/observe"
	"github.com/modelkeel/modelkeel/pkg/internal/refdata"
)

const (
	// retryPeriod is for causes whose end no watch tells of, such as a foreign Service being deleted.
	retryPeriod = 5 * time.Second
)

type reconciler struct {
	Options
	client   client.Client
	uncached client.Reader
	observer *observe.Observer
	addons   *addonWatches
	applier  *apply.Applier
	notes    *observe.Events
	agents   *agentpoll.Agents
	events   eventlog.Recorder
	clock    clock.PassiveClock
}

// pass is one reconcile of one server.
type pass struct {
	*reconciler
	server  *v1alpha1.ModelServer
	world   *observe.World
	sources refdata.Sources
	inputs  inputs
	needs   refdata.Needs
	// refusals holds, by placement, why a pod would not be admitted.
	refusals map[string]string
	// readErr is why the inputs are not known. What runs is then looked after, nothing is decided, and the pass ends with it.
	readErr error

	// causes are those met on the way. They are collected, and end nothing.
	causes []cause.Cause
	// again is how soon something is due that no watch tells of; 0 for never.
	again time.Duration
	// latest is the revision to apply. It is nil if there is none, or if a newer one was deleted.
	latest    *observe.Revision
	rolledOut bool
	// bridging is true while a placement has more than its share, for the time of a rollout.
	bridging bool
	// newborn is true in the pass that makes the first revision.
	newborn bool
}

func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	server := &v1alpha1.ModelServer{}
	err := r.client.Get(ctx, request.NamespacedName, server)
	if apierrors.IsNotFound(err) || server.DeletionTimestamp != nil {
		// The garbage collector takes it from here.
		r.agents.Reports(request.NamespacedName, nil)
		r.observer.Forget(request.NamespacedName)
		r.applier.Forget(request.NamespacedName)
		lastReplacement.DeleteLabelValues(request.Namespace, request.Name)
		return reconcile.Result{}, nil
	}
	if err != nil {
		return reconcile.Result{}, err
	}
	again, err := (&pass{reconciler: r, server: server}).run(ctx)
	log.FromContext(ctx).V(-int(slog.LevelDebug)).Info("reconciled", "again", again, "error", err)
	if apply.IsStale(err) {
		return reconcile.Result{RequeueAfter: apply.StaleRetry}, nil
	}
	if err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: again}, nil
}

func (p *pass) run(ctx context.Context) (again time.Duration, err error) {
	if p.world, err = p.observer.Look(ctx, p.server, p.addons.synced(ctx)); err != nil {
		return 0, err
	}
	if err := inTurn(ctx, p.syncSigners, p.revise, p.checkReferences, p.rollOut); err != nil {
		return 0, err
	}
	if wait := p.untilFirstStatus(); wait > 0 {
		return wait, nil
	}
	if err := inTurn(ctx, p.retire, p.tryAdmission); err != nil {
		return 0, err
	}
	again, err = p.report(ctx)
	p.lookAgainIn(again)
	return p.again, err
}

func inTurn(ctx context.Context, steps ...func(context.Context) error) error {
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (p *pass) lookAgainIn(wait time.Duration) {
	if wait > 0 && (p.again == 0 || wait < p.again) {
		p.again = wait
	}
}

// retry is for a cause that may clear without a watch telling.
func (p *pass) retry() { p.lookAgainIn(retryPeriod) }

func (p *pass) inputsKnown() bool { return p.readErr == nil }

// absorb turns a failed write into a cause, so that the pass goes on and the
// status says it. It returns only an error that makes the rest of the pass pointless.
func (p *pass) absorb(ctx context.Context, err error, doing string) error {
	var collision apply.CollisionError
	switch {
	case err == nil, apply.IsStale(err), ctx.Err() != nil:
		return err
	case errors.As(err, new(clusterScopedError)):
		p.causes = append(p.causes, cause.New(v1alpha1.ReasonInvalidSpec, "%s: %v", doing, err))
	case errors.As(err, &collision):
		p.causes = append(p.causes, cause.New(v1alpha1.ReasonObjectCollision, "%v", collision))
	case strings.Contains(err.Error(), "field not declared in schema"): // The API server has no code for this.
		p.causes = append(p.causes, cause.New(v1alpha1.ReasonInvalidSpec,
			"%s: it has a field that this cluster does not know; remove that: %v", doing, err))
	default:
		p.causes = append(p.causes, cause.New(v1alpha1.ReasonApplyFailed, "%s: %v", doing, err))
	}
	p.retry()
	return nil
}
