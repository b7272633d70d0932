package modelserver

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/modelkeel/modelkeel/pkg/controller/internal/kube"
	"github.com/modelkeel/modelkeel/pkg/internal/server/workload"
)

// firstStatusDelay gives Kubernetes a moment to see a new server's workload. A status written before that would be outdated at once.
func (p *pass) firstStatusDelay() time.Duration {
	unseen := slices.ContainsFunc(p.applied.workloads, func(w *workload.Workload) bool { return !w.Status.Current })
	if !unseen || p.revisions.Latest() == nil || len(p.server.Status.Conditions) > 0 {
		return 0
	}
	const moment = 2 * time.Second
	return min(moment, moment-p.clock.Since(p.revisions.Latest().CreationTimestamp.Time))
}

// writeStatus writes the status if it has changed, and records an Event for each change that deserves one.
func (p *pass) writeStatus(ctx context.Context) error {
	p.later.Causes = p.causes[len(p.diagnosis.Causes):]
	server, status := p.server, p.diagnosis.Status(p.later)
	p.requeueIn(p.diagnosis.Recheck)
	if equality.Semantic.DeepEqual(server.Status, status) {
		return nil
	}
	updated := server.DeepCopy()
	updated.Status = status
	if err := p.client.Status().Update(ctx, updated); err != nil {
		return fmt.Errorf("writing the status: %w", kube.StaleIfGone(err))
	}
	p.recordStatusEvents(server, status, p.replacedFaults)
	p.recordFallbackEvents(server, status.Placements)
	p.recordCanaryEvents(server, status.Canary)
	p.recordModelEvents(server, status.Models)
	p.recordUnverifiedEvents(server, p.later.Record)
	return nil
}
