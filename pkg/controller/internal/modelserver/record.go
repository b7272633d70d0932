package modelserver

import (
	"context"
	"fmt"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/apply"
	"github.com/modelkeel/modelkeel/pkg/internal/observe"
	"github.com/modelkeel/modelkeel/pkg/internal/revision"
)

// recordServed writes the models that serve now into their revisions' statuses.
func (r *reconciler) recordServed(ctx context.Context, observed observe.State, revisions revision.State, models []v1alpha1.ModelStatus) (out outcome) {
	for _, updated := range revision.RecordUpdates(revisions.History, models, observed.Pods, r.clock.Now()) {
		switch err := apply.StaleIfGone(r.client.Status().Update(ctx, updated)); {
		case apply.IsStale(err):
			out.requeueIn(apply.StaleRetry) // The cache is behind, which is no blocker.
		case err != nil:
			out.recordError(err, noRevision, "recording the served models in "+updated.Name)
		}
	}
	return out
}

// recordModelEvents records an Event for each model that has begun or ceased to serve since the server's stored status.
// The Events' log lines are the part of the record that outlives the server.
func (r *reconciler) recordModelEvents(server *v1alpha1.ModelServer, history revision.History, after []v1alpha1.ModelStatus) {
	before := server.Status.Models
	for i, model := range after {
		if isFirstServing(after, i) && !slices.ContainsFunc(before, servesAs(model)) {
			r.events.Record(server, statusItem(server, "models", i), corev1.EventTypeNormal, eventModelServing, "serving "+describeModel(model))
		}
		previous := history.LastDigest(path.Clean(model.Path))
		if known := slices.IndexFunc(before, func(m v1alpha1.ModelStatus) bool { return m.Path == model.Path }); known >= 0 {
			previous = before[known].Digest
		}
		isNew := !slices.ContainsFunc(before, func(m v1alpha1.ModelStatus) bool { return m.Path == model.Path && m.Digest == model.Digest })
		if isNew && previous != "" && previous != model.Digest {
			r.events.Record(server, statusItem(server, "models", i), corev1.EventTypeNormal, eventDigestChanged, fmt.Sprintf(
				"model %q changed from %s to %s; a server that loaded it before keeps the old one until it is restarted", model.Path, previous, model.Digest))
		}
	}
	for i, model := range before {
		if isFirstServing(before, i) && !slices.ContainsFunc(after, servesAs(model)) {
			r.events.Record(server, statusItem(server, "models", i), corev1.EventTypeNormal, eventModelRetired, "no longer serving "+describeModel(model))
		}
	}
}

// retireModelsOfDeleted ends the record of a deleted server. No reconcile could, since its status is gone.
func (r *reconciler) retireModelsOfDeleted(_ context.Context, deleted event.DeleteEvent, _ workqueue.TypedRateLimitingInterface[reconcile.Request]) {
	r.recordModelEvents(deleted.Object.(*v1alpha1.ModelServer), nil, nil)
}

// servesAs matches an entry that serves the same model, in whichever revision.
func servesAs(model v1alpha1.ModelStatus) func(v1alpha1.ModelStatus) bool {
	return func(m v1alpha1.ModelStatus) bool {
		return m.ReadyPods > 0 && path.Clean(m.Path) == path.Clean(model.Path) && m.Digest == model.Digest && m.Signer == model.Signer
	}
}

// isFirstServing reports whether an entry serves, and no earlier entry serves the same model.
func isFirstServing(models []v1alpha1.ModelStatus, i int) bool {
	return slices.IndexFunc(models, servesAs(models[i])) == i
}

// describeModel begins with the digest, since a long message is cut at its end.
func describeModel(model v1alpha1.ModelStatus) string {
	return fmt.Sprintf("%s, signed by %q, at %q", model.Digest, model.Signer, model.Path)
}
