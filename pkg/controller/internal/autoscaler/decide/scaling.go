// Package decide decides an Autoscaler's replica count, with pure functions. [Evaluate] asks a policy for
// its answer, [Decide] applies the limits and scaleDownDelay to the answer, and [Status] describes the result.
//
// Each type of policy has a file of its own, which adds it to policyTypes. See fixed.go for the simplest.
package decide

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// Inputs are all that a policy may depend on.
type Inputs struct {
	Now time.Time
	// Current is the target's spec.replicas.
	Current int32
	// AwaitsFirstPod is true while the first pod after zero replicas is on its way. The load is then only what waits.
	AwaitsFirstPod bool
	// Waiting is how many requests wait at the target's activator. They are a part of Load, and keep the count from falling.
	Waiting int64
	// Load is nil until it has been read.
	Load *Load
	// Replies holds the reply of each webhook that has been called, by the field path of its policy.
	Replies map[string]Reply
}

// Need is an input that a policy lacks: a webhook's reply or, if Webhook is nil, the load.
type Need struct {
	Webhook *v1alpha1.WebhookPolicy
	// Path is the webhook's key in [Inputs.Replies].
	Path string
}

// Answer is what a policy says.
type Answer struct {
	// If Need is set, the other fields mean nothing: the caller gets that input and asks again.
	// That way only the pods and webhooks that the outcome depends on are called.
	Need *Need

	Result   v1alpha1.PolicyResult
	Replicas int32
	// NoScaleDown lets the count rise to Replicas, but not fall.
	NoScaleDown bool
	// Failure says what went wrong. It can be set beside an answer, such as that of a fallback.
	Failure string
	// Message explains the result. Neither it nor Failure quotes the load, or every round would write the status.
	Message string
	// Expires is when a schedule starts or ends, which may change the answer. It is zero if none will.
	Expires time.Time
}

// endsChain reports whether the later entries of a chain go unasked.
func (a Answer) endsChain() bool {
	return a.Result != v1alpha1.ResultFailed && a.Result != v1alpha1.ResultInactive
}

// policyType implements one type of policy. The schema guarantees that the block of that type is set.
// path is the policy's field path, such as "spec.policy.chain[1]".
type policyType struct {
	answer func(policy *v1alpha1.Policy, path string, in Inputs) Answer
	// validate, if set, checks what the schema cannot.
	validate func(policy *v1alpha1.Policy, path string) error
}

// policyTypes has every type but Chain, which can only be the outermost policy.
var policyTypes = map[v1alpha1.PolicyType]policyType{}

const rootPath = "spec.policy"

// Validate returns the first error in a policy that the API server has admitted.
func Validate(policy *v1alpha1.Policy) error { return validate(policy, rootPath) }

func validate(policy *v1alpha1.Policy, path string) error {
	if policy.Type == v1alpha1.PolicyChain {
		return validateChain(policy.Chain, path)
	}
	switch implementation, known := policyTypes[policy.Type]; {
	case !known:
		return fmt.Errorf("%s.type: this controller does not know the type %q; upgrade it", path, policy.Type)
	case implementation.validate != nil:
		return implementation.validate(policy, path)
	}
	return nil
}

func answer(policy *v1alpha1.Policy, path string, in Inputs) Answer {
	return policyTypes[policy.Type].answer(policy, path, in)
}

func failed(why string) Answer { return Answer{Result: v1alpha1.ResultFailed, Failure: why} }

// roundUp returns a whole number of replicas, capped at the largest int32.
func roundUp(replicas float64) int32 { return int32(min(math.Ceil(replicas), math.MaxInt32)) }

// earliest returns the earlier of two times, where the zero time means never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// joinClauses joins the parts that are not empty.
func joinClauses(parts ...string) string {
	var kept []string
	for _, part := range parts {
		if part != "" {
			kept = append(kept, part)
		}
	}
	return strings.Join(kept, "; ")
}
