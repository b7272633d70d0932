package modelserver

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/kube"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
	"github.com/modelkeel/modelkeel/pkg/internal/server/revision"
	"github.com/modelkeel/modelkeel/pkg/internal/server/workload"
)

// groupWatch watches our LeaderWorkerSets, from the first time that a server has or wants groups and the CRD exists.
type groupWatch struct {
	cache      cache.Cache
	controller controller.Controller

	mu       sync.Mutex
	informer cache.Informer
}

func (w *groupWatch) hasSynced() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.informer != nil && w.informer.HasSynced()
}

func (w *groupWatch) start(ctx context.Context) (err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.informer != nil {
		return nil
	}
	if w.informer, err = w.cache.GetInformer(ctx, workload.EmptyGroupSet(), cache.BlockUntilSynced(false)); err != nil {
		return err
	}
	return w.controller.Watch(&source.Informer{Informer: w.informer, Handler: handler.EnqueueRequestsFromMapFunc(labelledServer)})
}

// awaitGroups is for a pass that has observed no LeaderWorkerSets, since they are not watched yet. If the server may have any, it starts the watch
// and returns [kube.ErrStale]. If their CRD is missing, it returns that as the cause for which the spec can have no revision.
func (p *pass) awaitGroups(ctx context.Context) ([]cause.Cause, error) {
	hadGroups := slices.ContainsFunc(p.observed.Revisions.History, func(r *revision.Revision) bool { return r.Workloads().HasGroups() }) ||
		slices.ContainsFunc(p.observed.Pods, func(pod corev1.Pod) bool { return podstate.Group(&pod) != "" })
	if p.server.Spec.Group == nil && !hadGroups {
		return nil, nil
	}
	switch err := p.groups.start(ctx); {
	case !meta.IsNoMatchError(err):
		return nil, fmt.Errorf("starting to watch LeaderWorkerSets: %w", cmp.Or(err, kube.ErrStale))
	case p.server.Spec.Group == nil:
		return nil, nil
	}
	missing := cause.New(v1alpha1.ReasonApplyFailed, "spec.group needs LeaderWorkerSet, whose CRD is not installed; "+
		"have the platform team install LeaderWorkerSet 0.10 or later (https://lws.sigs.k8s.io), or remove spec.group")
	missing.Retryable = true
	p.requeueIn(retryPeriod)
	return []cause.Cause{missing}, nil
}
