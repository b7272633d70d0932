package modelserver

import (
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/kube"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/diagnose"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/record"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/revision"
)

// firstStatusDelay gives Kubernetes a moment to see a new server's Deployment. A status written before that would be outdated at once.
func firstStatusDelay(server *v1alpha1.ModelServer, revisions revision.State, applied applyResult, now time.Time) time.Duration {
	unseen := slices.ContainsFunc(applied.objects.Deployments(), func(d *appsv1.Deployment) bool { return d.Status.ObservedGeneration < d.Generation })
	if !unseen || revisions.Latest() == nil || len(server.Status.Conditions) > 0 {
		return 0
	}
	const moment = 2 * time.Second
	return min(moment, moment-now.Sub(revisions.Latest().CreationTimestamp.Time))
}

// writeStatus writes the diagnosed status if it has changed. laterCauses were met after the diagnosis, while acting on it.
func (r *reconciler) writeStatus(ctx context.Context, d diagnosis, recorded record.Record, remedied remedies, laterCauses []cause.Cause) error {
	server, status := d.input.Server, d.Status
	if len(laterCauses) > 0 {
		in := d.input
		in.Causes = slices.Concat(in.Causes, laterCauses)
		status = diagnose.Diagnose(in).Status
	}
	status.Record, status.RecordedSince = recorded.Entries, &recorded.Since
	if equality.Semantic.DeepEqual(server.Status, status) {
		return nil
	}
	updated := server.DeepCopy()
	updated.Status = status
	if err := r.client.Status().Update(ctx, updated); err != nil {
		return fmt.Errorf("writing the status: %w", kube.StaleIfGone(err))
	}
	r.recordStatusEvents(server, status, remedied.recordedFaults)
	r.recordCanaryEvents(server, status.Canary)
	r.recordModelEvents(server, status.Models)
	r.recordUnverifiedEvents(server, recorded)
	return nil
}
