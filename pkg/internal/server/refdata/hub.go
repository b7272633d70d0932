package refdata

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
)

// PropagatedKinds are the kinds that Karmada copies from the hub along with a server.
var PropagatedKinds = []Kind{ConfigMap, Secret, ServiceAccount}

const (
	// propagationTimeout is how long a member waits for an object that the hub has.
	propagationTimeout = 60 * time.Second
	// maxHubFaults keeps the annotation small. It is more than a status can list.
	maxHubFaults = 32
)

// HubReferences is the value of [v1alpha1.AnnotationHubReferences], as JSON.
// Members of other releases read it, so its fields stay as they are.
type HubReferences struct {
	// Faults is empty, but not nil, if the hub has everything that the server needs.
	Faults []HubFault `json:"faults"`
}

// HubFault is an object that the hub lacks or, if Key is set, a key that the hub's object lacks.
type HubFault struct {
	Kind    Kind   `json:"kind"`
	Name    string `json:"name"`
	Key     string `json:"key,omitempty"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

// FromHub returns the references that a server's pods cannot start without, and that Karmada is to bring from the hub.
func FromHub(server *v1alpha1.ModelServer) []Ref {
	return slices.DeleteFunc(OfServer(server), func(ref Ref) bool {
		return ref.Optional || !isPropagated(server, ref.ID) || isMalformed(ref)
	})
}

// isMalformed is true for a name or a key that no object can have. A member finds that fault by itself.
func isMalformed(ref Ref) bool {
	return len(validation.IsDNS1123Subdomain(ref.Name)) > 0 ||
		slices.ContainsFunc(ref.Keys, func(key string) bool { return len(validation.IsConfigMapKey(key)) > 0 })
}

// isPropagated is false for an import, which each member copies for itself, and for the ServiceAccount that every namespace has.
func isPropagated(server *v1alpha1.ModelServer, id ID) bool {
	return slices.Contains(PropagatedKinds, id.Kind) && !isImported(server, id) && id != ID{Kind: ServiceAccount, Name: "default"}
}

// CheckOnHub finds the references of [FromHub] that the hub's own objects do not meet.
func CheckOnHub(server *v1alpha1.ModelServer, sources Sources) HubReferences {
	faults := []HubFault{}
	report := func(ref Ref, key string, c cause.Cause) {
		known := slices.ContainsFunc(faults, func(f HubFault) bool { return f.id() == ref.ID && f.Key == key })
		if !known && len(faults) < maxHubFaults {
			faults = append(faults, HubFault{Kind: ref.Kind, Name: ref.Name, Key: key, Reason: c.Reason, Message: cause.Cut("on the hub, " + c.Message)})
		}
	}
	for _, ref := range FromHub(server) {
		if !sources[ref.ID].Found {
			report(ref, "", notFound(ref))
			continue
		}
		for _, key := range missingKeys(ref, sources[ref.ID]) {
			report(ref, key, keyNotFound(ref, key))
		}
	}
	return HubReferences{Faults: faults}
}

func (f HubFault) id() ID { return ID{Kind: f.Kind, Name: f.Name} }

// isDamaged is true for a fault that no hub controller would write. Whoever may edit the server can edit the annotation.
func (f HubFault) isDamaged() bool {
	return f.Reason != v1alpha1.ReasonSourceNotFound && f.Reason != v1alpha1.ReasonSourceKeyNotFound ||
		f.Message == "" || strings.ContainsFunc(f.Message, unicode.IsControl)
}

// readHubReferences returns nil if the server has no such annotation, or a damaged one.
func readHubReferences(server *v1alpha1.ModelServer) *HubReferences {
	text, annotated := server.Annotations[v1alpha1.AnnotationHubReferences]
	var hub HubReferences
	if !annotated || json.Unmarshal([]byte(text), &hub) != nil || hub.Faults == nil || slices.ContainsFunc(hub.Faults, HubFault.isDamaged) {
		return nil
	}
	return &hub
}

// explain returns the cause for an object that this cluster lacks or, if key is set, for a key that the object lacks.
// local is the cause that a cluster without a hub reports.
func (hub *HubReferences) explain(in CheckInput, ref Ref, key string, local cause.Cause) cause.Cause {
	// During a rollback the template may name objects that the hub has not looked for.
	if hub == nil || !slices.ContainsFunc(FromHub(in.Server), func(r Ref) bool { return r.ID == ref.ID }) {
		return local
	}
	for _, f := range hub.Faults {
		switch {
		case f.id() != ref.ID:
		case key == "" || f.Key == key:
			return cause.New(f.Reason, "%s", f.Message)
		case f.Key == "":
			return local // Only this cluster has the object, so nothing is on its way.
		}
	}
	subject := ref.String()
	if key != "" {
		subject = fmt.Sprintf("key %q of %s", key, ref.ID)
	}
	waiting := cause.New(v1alpha1.ReasonReferencedDataNotReady, "%s (%s) is on its way from the hub", subject, ref.Use).About(subject + " from the hub")
	overdue := cause.New(local.Reason, "%s (%s) has not come from the hub in %.0f s; check that the PropagationPolicy has propagateDeps: true",
		subject, ref.Use, propagationTimeout.Seconds()).About(waiting.Subject)

	// The status remembers the wait, so that a restart of the controller does not begin it again.
	if slices.ContainsFunc(in.Server.Status.Blockers, func(b v1alpha1.Blocker) bool {
		return b.Subject == waiting.Subject && (b.Reason == overdue.Reason || in.Now.Sub(b.Since.Time) >= propagationTimeout)
	}) {
		return overdue
	}
	return waiting
}
