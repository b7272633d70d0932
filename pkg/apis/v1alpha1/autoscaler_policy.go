package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// PolicyType says which field of a [Policy] is set.
type PolicyType string

// The values of PolicyType.
const (
	PolicyBuffer   PolicyType = "Buffer"
	PolicyCounter  PolicyType = "Counter"
	PolicyFixed    PolicyType = "Fixed"
	PolicyWebhook  PolicyType = "Webhook"
	PolicySchedule PolicyType = "Schedule"
	PolicyChain    PolicyType = "Chain"
)

// Policy decides a replica count. Only the field that Type names is set. The schema limits the nesting:
// Chain, Schedule, Webhook and fallback nest in that order, and any may be skipped.
type Policy struct {
	Type PolicyType `json:"type"`
	// Buffer runs the replicas that the load keeps busy, and a buffer of spare replicas.
	Buffer *Headroom `json:"buffer,omitempty"`
	// Counter runs enough replicas for the load and a buffer of spare capacity.
	Counter  *Headroom       `json:"counter,omitempty"`
	Fixed    *FixedPolicy    `json:"fixed,omitempty"`
	Webhook  *WebhookPolicy  `json:"webhook,omitempty"`
	Schedule *SchedulePolicy `json:"schedule,omitempty"`
	// Chain lists policies to try in order. The first one that is active and does not fail decides.
	Chain []ChainEntry `json:"chain,omitempty"`
}

// Headroom is the buffer of a Buffer or Counter policy.
type Headroom struct {
	// BufferSize is a number, or a percentage of the total from "1%" to "99%".
	BufferSize intstr.IntOrString `json:"bufferSize"`
}

// FixedPolicy asks for a fixed replica count. It never fails.
type FixedPolicy struct {
	Replicas int32 `json:"replicas"`
	// AtLeast makes the policy only scale up: a higher current count is kept.
	AtLeast bool `json:"atLeast,omitempty"`
}

// WebhookPolicy asks an HTTP service for the replica count. The protocol is Agones' FleetAutoscaleReview.
type WebhookPolicy struct {
	// URL must match the chart's autoscaler.allowedURLs. Exactly one of URL and Service is set.
	URL     string          `json:"url,omitempty"`
	Service *WebhookService `json:"service,omitempty"`
	// CABundle is PEM, plain or in base64. With it, a Service is called over https.
	CABundle string `json:"caBundle,omitempty"`
	// Timeout defaults to 5s.
	Timeout metav1.Duration `json:"timeout,omitzero"`
	// FailureThreshold is how many calls in a row must fail before the fallback or the next policy
	// takes over. Until then, the replica count stays as it is. It defaults to 1.
	FailureThreshold int32 `json:"failureThreshold,omitempty"`
	// Fallback decides while the webhook fails.
	Fallback *Fallback `json:"fallback,omitempty"`
}

// WebhookService is a Service with a selector, in the Autoscaler's namespace.
type WebhookService struct {
	Name string `json:"name"`
	// Port defaults to 8000.
	Port int32 `json:"port,omitempty"`
	// Path defaults to /.
	Path string `json:"path,omitempty"`
}

// Fallback holds the policy to use while a webhook fails.
type Fallback struct {
	Policy Policy `json:"policy"`
}

// SchedulePolicy uses another policy at certain times, and is inactive at all other times.
type SchedulePolicy struct {
	Between      Between       `json:"between,omitzero"`
	ActivePeriod *ActivePeriod `json:"activePeriod,omitempty"`
	Policy       Policy        `json:"policy"`
}

// Between is the time from Start up to, but not including, End. Either may be left out.
type Between struct {
	Start *metav1.Time `json:"start,omitempty"`
	End   *metav1.Time `json:"end,omitempty"`
}

// ActivePeriod is a recurring period in which a schedule is active.
type ActivePeriod struct {
	// Timezone is an IANA name. It defaults to UTC.
	Timezone string `json:"timezone,omitempty"`
	// StartCron says when each period starts, as a cron line of five fields.
	StartCron string `json:"startCron"`
	// Duration is how long each period lasts, in elapsed time.
	Duration metav1.Duration `json:"duration"`
}

// ChainEntry is a policy with a name.
type ChainEntry struct {
	// ID defaults to the entry's index.
	ID     string `json:"id,omitempty"`
	Policy `json:",inline"`
}
