package modelserver

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/kube"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
	"github.com/modelkeel/modelkeel/pkg/internal/server/revision"
)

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
