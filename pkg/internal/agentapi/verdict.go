package agentapi

import (
	"reflect"
	"slices"
)

// The agent's endpoints.
const (
	PathStartup = "/startupz"
	PathReady   = "/readyz"
	PathVerdict = "/verdict"
	PathMetrics = "/metrics"
)

// StartupWaitSeconds is how long the startup probe waits for an answer. The
// agent keeps it waiting, since a failure each second would use up the pod's
// budget of Events.
const StartupWaitSeconds = 60

// MaxRedactedBytes is the length of the longest value that the controller redacts.
const MaxRedactedBytes = 2048

// How much of a reply that failed a check the status quotes, and how much the agent reports.
const (
	QuotedCheckReplyBytes = 80
	MaxCheckReplyBytes    = QuotedCheckReplyBytes + MaxRedactedBytes
)

// Verdict is the answer of [PathVerdict].
type Verdict struct {
	// PodUID distinguishes this pod from a later one with the same IP address.
	PodUID string `json:"podUID"`
	// Ready is the answer to the readiness probe.
	Ready bool `json:"ready"`
	// NeedsReplacement means that the pod will never serve again, as its server may have loaded bytes that were not signed.
	NeedsReplacement bool `json:"spoiled,omitempty"`
	// Retire says why a pod that may still serve is to be replaced in an orderly way, or is empty.
	Retire string `json:"retire,omitempty"`
	// FailedAt is when the latest run of failed checks began, and PassedAt when it ended, in seconds since 1970.
	// Only failures after the server's start count. PassedAt is 0 while that run lasts.
	FailedAt int64 `json:"failedAt,omitempty"`
	PassedAt int64 `json:"passedAt,omitempty"`
	// Models are in the order of the spec.
	Models []ModelVerdict `json:"models"`
	// Fetch is set if the fetcher answers, which it does before the agent starts. Models then has only a model whose fetch has failed.
	Fetch FetchStatus `json:"fetch,omitzero"`
	// Group is set if the pod's own models are not all that keeps it out of service.
	Group GroupVerdict `json:"group,omitzero"`

	// Hung is true if the server has left its requests unanswered for the proxy's HangTimeout.
	Hung bool `json:"hung,omitempty"`
	// AwaitsChecks is true until a canary's checks have passed. FailedCheck says why one did not.
	AwaitsChecks bool   `json:"awaitsChecks,omitempty"`
	FailedCheck  string `json:"failedCheck,omitempty"`
	// FailedCheckReply is the start of the reply that failed the check, as valid UTF-8. It may hold the values of Secrets.
	// It has up to [MaxCheckReplyBytes], so that a value which begins in the first [QuotedCheckReplyBytes] is whole and can be redacted.
	FailedCheckReply string `json:"failedCheckReply,omitempty"`
	// Settings is the [SettingsVersion] of the settings that the proxy follows.
	Settings string `json:"settings,omitempty"`
	// Tally is set while [Settings.Tally] is.
	Tally Tally `json:"tally,omitzero"`
	// ServesBodies is true if the server has ever answered a request with a body successfully. Polls are then not its work.
	ServesBodies bool `json:"servesBodies,omitempty"`
	// PeerKey is what the pod's peers know it by. It is empty if the pod does not balance its requests.
	PeerKey string `json:"peerKey,omitempty"`
	// Isolated is true if the pod has peers, and has not been linked to any for a while.
	Isolated bool `json:"isolated,omitempty"`
	// PassesOn is true if the pod is not ready, and still carries requests that other pods answer.
	PassesOn bool `json:"passesOn,omitempty"`
	// Recent is how the server's latest requests have ended.
	Recent Recent `json:"recent,omitzero"`
}

// FromFetcher reports whether the verdict is the fetcher's, and not the agent's.
func (v Verdict) FromFetcher() bool { return v.Fetch.Path != "" }

// ModelVerdict is the last check of one model. Before the first check, only Path is set.
// While the pod waits out of service for new files to be hashed, it has a Message, and neither a Digest nor a Fault.
type ModelVerdict struct {
	Path string `json:"path"`
	// Digest is set if the check passed.
	Digest string `json:"digest,omitempty"`
	// Signer is a named signer's name, or else who made the signature. It may be empty even if Digest is set.
	Signer string `json:"signer,omitempty"`
	// Fault and Message are set if it failed.
	Fault   Fault  `json:"fault,omitempty"`
	Message string `json:"message,omitempty"`
	// Finding is Message without its advice. It is set for [FaultNotFound], where the controller may have better advice.
	Finding string `json:"finding,omitempty"`
	// Certificate is set if the check passed, and will fail once that certificate has expired.
	Certificate Certificate `json:"certificate,omitzero"`
	// Earlier are the other models that have verified at Path since the server started, so that it may have loaded them.
	// It is set whether or not the check passed.
	Earlier []SignedModel `json:"earlier,omitempty"`
}

// SignedModel is a model that has verified.
type SignedModel struct {
	Digest string `json:"digest"`
	Signer string `json:"signer,omitempty"`
}

// Certificate is the certificate in a signature's chain that expires first.
type Certificate struct {
	Subject string `json:"subject"`
	// NotAfter is in seconds since 1970.
	NotAfter int64 `json:"notAfter"`
}

// Fault is the kind of a failed check.
type Fault string

// The values of Fault.
const (
	FaultSignature  Fault = "signature"
	FaultTampered   Fault = "tampered"
	FaultNotFound   Fault = "notFound"
	FaultUnreadable Fault = "unreadable"
	// FaultFetch is a failure of the fetcher that says nothing about the model.
	FaultFetch Fault = "fetch"
)

// Verified reports whether the last check of every model passed.
func (v Verdict) Verified() bool {
	return len(v.Models) > 0 && !slices.ContainsFunc(v.Models, func(m ModelVerdict) bool { return m.Digest == "" })
}

// Equal reports whether two verdicts say the same. The recent requests of a pod that mostly succeeds are no news.
func (v Verdict) Equal(other Verdict) bool {
	if !v.Recent.MostlyFailed(1) && !other.Recent.MostlyFailed(1) {
		other.Recent = v.Recent
	}
	return reflect.DeepEqual(v, other)
}

// Report is what the controller has heard from one agent. It is empty if the agent is not running.
type Report struct {
	Verdict *Verdict
	// Unreachable says why there is no verdict.
	Unreachable string
}
