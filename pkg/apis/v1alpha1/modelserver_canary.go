package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Canary tries a new revision on a share of the requests before the stable pods are replaced. Editing it makes no revision.
type Canary struct {
	// Checks are sent to each canary pod before it gets traffic.
	Checks []CanaryCheck `json:"checks,omitempty"`
	// Steps are taken in order.
	Steps []CanaryStep `json:"steps"`
	// Analysis says when the canary is worse than the stable pods.
	Analysis CanaryAnalysis `json:"analysis,omitzero"`
}

// CanaryCheck is a request that a canary pod must answer with a status of 2xx.
type CanaryCheck struct {
	// Name identifies the check in messages.
	Name string `json:"name"`
	// Path is the request's path, with or without a query.
	Path string `json:"path"`
	// Body is JSON to send with a POST. Without it, the request is a GET.
	Body string `json:"body,omitempty"`
	// Expect is a regular expression that must match somewhere in the reply's body.
	Expect string `json:"expect,omitempty"`
	// Timeout is how long the whole reply may take. Default: 1m.
	Timeout metav1.Duration `json:"timeout,omitzero"`
	// BearerTokenSecret has an API key, which is sent in the header Authorization.
	BearerTokenSecret *SecretKey `json:"bearerTokenSecret,omitempty"`
}

// CanaryStep gives the canary a share of the requests for some time.
type CanaryStep struct {
	// Weight is the canary's share, in percent.
	Weight int32 `json:"weight"`
	// Duration is how long the step lasts at least. Without it, the step lasts until it is promoted.
	Duration *metav1.Duration `json:"duration,omitempty"`
}

// CanaryAnalysis compares the canary with the stable pods. A difference counts only if it is beyond chance.
type CanaryAnalysis struct {
	// MinRequests is how many requests the canary must answer before a step passes by itself. Default: 20.
	MinRequests int32 `json:"minRequests,omitempty"`
	// MaxErrorPercent is by how many percentage points the canary's error rate may be higher. Default: 2.
	MaxErrorPercent *float64 `json:"maxErrorPercent,omitempty"`
	// MaxLatencyRatio is how many times longer the canary's median time to the first byte may be. With 0, the default, it is not judged.
	MaxLatencyRatio float64 `json:"maxLatencyRatio,omitempty"`
}

// CanaryPhase is how far a canary has got.
type CanaryPhase string

// The values of CanaryPhase.
const (
	// CanaryPhaseRunning means that the canary is in one of its steps.
	CanaryPhaseRunning CanaryPhase = "Running"
	// CanaryPhasePromoted means that the last step has ended. The canary drains, and then the stable pods are replaced.
	CanaryPhasePromoted CanaryPhase = "Promoted"
	// CanaryPhaseFailed means that the canary gets no more requests, and that the server is to be rolled back.
	CanaryPhaseFailed CanaryPhase = "Failed"
)

// CanaryStatus is the state of a canary. The controller acts on it, so it outlasts a restart of the controller.
type CanaryStatus struct {
	// Revision is the revision that the canary runs.
	Revision int64 `json:"revision"`
	// Phase is Running, Promoted or Failed.
	Phase CanaryPhase `json:"phase"`
	// Step is the number of the step, counted from 1.
	Step int32 `json:"step"`
	// Weight is the share of requests that the canary gets now, in percent.
	Weight int32 `json:"weight"`
	// StepStartedAt is when the step's weight took effect. It is absent until the step's pods are ready.
	StepStartedAt *metav1.Time `json:"stepStartedAt,omitempty"`
	// Canary and Stable are what each side has answered in this step.
	Canary RequestCounts `json:"canary"`
	Stable RequestCounts `json:"stable"`
	// Carried is the part of Canary and Stable that was counted before a pod last went away, as when the server slept.
	Carried CarriedCounts `json:"carried,omitzero"`
	// OnlyWithBody is true if the counts leave out the requests without a body. It follows status.servesBodies.
	OnlyWithBody bool `json:"onlyWithBody,omitempty"`
	// Checked is true once a pod of the canary has passed its checks.
	Checked bool `json:"checked,omitempty"`
	// UnansweredSince is set while the canary has got requests in this step, and has finished none.
	UnansweredSince *metav1.Time `json:"unansweredSince,omitempty"`
	// Message says what the canary waits for, or why it has failed.
	Message string `json:"message,omitempty"`
}

// CarriedCounts are requests that no running pod counts.
type CarriedCounts struct {
	Canary RequestCounts `json:"canary"`
	Stable RequestCounts `json:"stable"`
}

// RequestCounts are requests that have ended.
type RequestCounts struct {
	Requests int64 `json:"requests"`
	// Errors are those that did not get a whole, successful reply.
	Errors int64 `json:"errors"`
	// Canceled are the errors in which the client left before its reply was finished.
	Canceled int64 `json:"canceled,omitempty"`
	// Overdue are further requests, which have been in flight for over twice as long as nine in ten successes.
	Overdue int64 `json:"overdue,omitempty"`
}
