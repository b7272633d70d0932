package modelserver

import (
	"context"
	"fmt"
	"path"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/kube"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/diagnose"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/record"
	"github.com/modelkeel/modelkeel/pkg/internal/server/revision"
	"github.com/modelkeel/modelkeel/pkg/oms"
)

const eventServingUnverified = "ServingUnverified"

// downtime is the time before this controller's first reconcile in which no controller watched. began is zero if it is not known.
type downtime struct{ began, ended time.Time }

func downtimeBeforeFirstCall(c clock.PassiveClock, lastLed time.Time) func() downtime {
	const longestElection, leaseDuration = 2 * time.Minute, 15 * time.Second
	started := c.Now()
	return sync.OnceValue(func() downtime {
		if c.Since(started) > longestElection { // This controller stood by while another led.
			lastLed = c.Now().Add(-leaseDuration)
		}
		return downtime{began: lastLed, ended: c.Now()}
	})
}

// recordMemory is what a server's stored record lacks.
type recordMemory struct {
	server types.UID
	// unstored is the record until the cache shows it, since a reconcile may skip its write or fail in it.
	unstored *record.Record
	// caughtUp is true once the record accounts for the controller's downtime.
	caughtUp bool
}

// updateRecord returns the server's record as of now. Unverified time is written at once and by itself, as the pod that
// proves it is about to be deleted.
func (p *pass) updateRecord(ctx context.Context) record.Record {
	server, in, agents := p.server, p.diagnosis.Input, p.reports
	memory := p.records.Get(client.ObjectKeyFromObject(server))
	if memory.server != server.UID {
		memory = recordMemory{server: server.UID}
	}
	stored := record.Of(server, p.observed.Revisions.History, in.Now)
	known := ptr.Deref(memory.unstored, stored)
	if known.Since.Equal(&server.CreationTimestamp) && stored.Since.Before(&known.Since) {
		known = stored // A backup tool has restored the status, a moment after it created the server.
	}

	in.Pods = slices.Clone(in.Pods)
	for i, pod := range in.Pods {
		in.Pods[i].Agent = agents.withStopping[pod.UID]
	}
	var away time.Time
	if !memory.caughtUp && agents.settled {
		away, memory.caughtUp = record.LastWatched(server, known, p.downtime().began), true
	}
	seen := diagnose.Sightings(in, known, away)
	if !agents.settled {
		seen = append(seen, known.Open()...) // Nothing ends while an agent's answer is on its way.
	}
	next := known.Update(seen, in.Now)

	memory.unstored = &next
	if server.Status.RecordedSince != nil && equality.Semantic.DeepEqual(next, stored) {
		memory.unstored = nil
	}
	p.records.Set(client.ObjectKeyFromObject(server), memory)
	if len(next.UnverifiedBeyond(server.Status.Record)) > 0 {
		updated := server.DeepCopy()
		updated.Status.Record, updated.Status.RecordedSince = next.Entries, &next.Since
		if p.client.Status().Update(ctx, updated) == nil { // A failure must not keep a revoked pod running. The next write tries again.
			p.recordUnverifiedEvents(server, next)
			p.server = updated
		}
	}
	return next
}

// recordUnverifiedEvents records an Event if a record has unverified time that the server's stored status lacks.
func (r *reconciler) recordUnverifiedEvents(server *v1alpha1.ModelServer, after record.Record) {
	for _, entry := range after.UnverifiedBeyond(server.Status.Record) {
		r.events.Record(server, statusItem(server, "record", slices.Index(after.Entries, entry)), corev1.EventTypeWarning, eventServingUnverified, fmt.Sprintf(
			"from %s, a pod could answer though its check of %q had failed or was unknown", entry.From.UTC().Format(time.RFC3339), entry.Path))
	}
}

// recordServed writes the models that serve now into their revisions' statuses.
func (p *pass) recordServed(ctx context.Context) {
	for _, updated := range revision.RecordUpdates(p.revisions.History, p.diagnosis.Models(), p.clock.Now()) {
		if err := p.writeRevisionStatus(ctx, updated); kube.IsStale(err) {
			p.requeueIn(kube.StaleRetry) // The cache is behind, which is no blocker.
		} else {
			p.check(err, "recording the served models in "+updated.Name)
		}
	}
}

// recordModelEvents records an Event for each model that has begun or ceased to serve since the server's stored status.
// The Events' log lines are the part of the record that outlives the server.
func (r *reconciler) recordModelEvents(server *v1alpha1.ModelServer, after []v1alpha1.ModelStatus) {
	before := server.Status.Models
	for i, model := range after {
		if isFirstServing(after, i) && !slices.ContainsFunc(before, servesAs(model)) {
			r.events.Record(server, statusItem(server, "models", i), corev1.EventTypeNormal, eventModelServing, "serving "+describeModel(model))
		}
		previous := record.Record{Entries: server.Status.Record}.LastDigest(path.Clean(model.Path))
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
	r.recordModelEvents(deleted.Object.(*v1alpha1.ModelServer), nil)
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
	if model.Signer == oms.NoSigner {
		return fmt.Sprintf("%s, which is unsigned, at %q", model.Digest, model.Path)
	}
	return fmt.Sprintf("%s, signed by %q, at %q", model.Digest, model.Signer, model.Path)
}
