package modelserver

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/diagnose"
	"github.com/modelkeel/modelkeel/pkg/internal/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/revision"
)

// The reasons of Events, beside those of the conditions.
const (
	eventRevisionCreated     = "RevisionCreated"
	eventDefaultProbe        = "DefaultProbe"
	eventServiceNarrowed     = "ServiceNarrowed"
	eventPodReplaced         = "PodReplaced"
	eventDigestChanged       = "DigestChanged"
	eventCertificateExpiring = "CertificateExpiring"
)

// recordRevisionEvents records the Events of a revision that has just been created from the draft.
func (r *reconciler) recordRevisionEvents(server *v1alpha1.ModelServer, created *v1alpha1.ModelServerRevision, draft revision.Draft) {
	r.events.Record(server, created, corev1.EventTypeNormal, eventRevisionCreated, fmt.Sprintf("rolling out revision %d", created.Spec.Revision))
	if draft.Source != revision.FromSpec {
		return
	}
	if container := manifest.All[*appsv1.Deployment](draft.Phases)[0].Annotations[v1alpha1.AnnotationDefaultProbe]; container != "" {
		r.events.Record(server, created, corev1.EventTypeWarning, eventDefaultProbe, fmt.Sprintf(
			"container %q has no readiness probe and gets a TCP probe, which cannot see a model that is still loading; give it an HTTP probe", container))
	}
}

// recordStatusEvents records an Event for each thing that is new in a status. A new message for the same reason does not count.
func (r *reconciler) recordStatusEvents(server *v1alpha1.ModelServer, after v1alpha1.ModelServerStatus) {
	before := server.Status
	changed := func(kind string) *metav1.Condition {
		old, now := meta.FindStatusCondition(before.Conditions, kind), meta.FindStatusCondition(after.Conditions, kind)
		if now == nil || old != nil && old.Reason == now.Reason {
			return nil
		}
		return now
	}
	// A blocker, or a failed check, can be new while the server stays ready.
	recorded := map[string]bool{}
	for _, kind := range []string{v1alpha1.ConditionReady, v1alpha1.ConditionModelVerified, v1alpha1.ConditionReferencedDataReady} {
		c := changed(kind)
		if c == nil || recorded[c.Reason] || kind != v1alpha1.ConditionReady && c.Status != metav1.ConditionFalse {
			continue
		}
		severity := corev1.EventTypeNormal
		if cause.Priority(c.Reason) > cause.Waiting || c.Reason == v1alpha1.ReasonRolledBack {
			severity = corev1.EventTypeWarning
		}
		r.events.Record(server, nil, severity, c.Reason, c.Message)
		recorded[c.Reason] = true
	}
	// A kill for memory soon leaves the status, so it gets an Event even while another blocker comes first.
	outOfMemory := func(b v1alpha1.Blocker) bool { return b.Reason == v1alpha1.ReasonOutOfMemory }
	if i := slices.IndexFunc(after.Blockers, outOfMemory); i >= 0 && !recorded[v1alpha1.ReasonOutOfMemory] && !slices.ContainsFunc(before.Blockers, outOfMemory) {
		r.events.Record(server, nil, corev1.EventTypeWarning, v1alpha1.ReasonOutOfMemory, after.Blockers[i].Message)
	}
	for _, now := range after.Models {
		var old v1alpha1.ModelStatus
		if i := slices.IndexFunc(before.Models, func(m v1alpha1.ModelStatus) bool { return m.Path == now.Path }); i >= 0 {
			old = before.Models[i]
		}
		if old.Digest != "" && old.Digest != now.Digest {
			r.events.Record(server, nil, corev1.EventTypeNormal, eventDigestChanged, fmt.Sprintf(
				"model %q changed from %s to %s; a server that loaded it before keeps the old one until it is restarted", now.Path, old.Digest, now.Digest))
		}
		if warning := diagnose.ExpiryWarning(now); warning != "" && warning != diagnose.ExpiryWarning(old) {
			r.events.Record(server, nil, corev1.EventTypeWarning, eventCertificateExpiring, warning)
		}
	}
}
