package decide

import (
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"

	"k8s.io/utils/ptr"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

func init() {
	policyTypes[v1alpha1.PolicyWebhook] = policyType{answer: webhook, validate: validateWebhook}
}

// Reply is the result of one call to a webhook.
type Reply struct {
	// Replicas is nil if the webhook keeps the count.
	Replicas *int32
	// Failure says why the call failed, or is empty.
	Failure string
	// ConsecutiveFailures counts the calls in a row that have failed, including this one.
	ConsecutiveFailures int32
}

func webhook(policy *v1alpha1.Policy, path string, in Inputs) Answer {
	hook := policy.Webhook
	reply, called := in.Replies[path]
	switch {
	case !called:
		return Answer{Need: &Need{Webhook: hook, Path: path}}
	case reply.Failure == "":
		answered := Answer{Result: v1alpha1.ResultApplied, Replicas: ptr.Deref(reply.Replicas, in.Current), Message: "the webhook answers"}
		if in.Load != nil && in.Load.Failure != "" {
			answered.Failure, answered.Message = in.Load.Failure, "the webhook answers, but was sent an estimate of the load"
		}
		return answered
	case reply.ConsecutiveFailures < hook.FailureThreshold:
		return Answer{
			Result: v1alpha1.ResultHeld, NoScaleDown: true, Failure: reply.Failure,
			Message: fmt.Sprintf("the count stays as it is until %d calls in a row have failed", hook.FailureThreshold),
		}
	case hook.Fallback == nil:
		return failed(reply.Failure)
	}
	fallback := answer(&hook.Fallback.Policy, fallbackPath(path), in)
	if fallback.Failure != "" {
		fallback.Failure = "in the fallback, " + fallback.Failure
	}
	fallback.Failure = joinClauses(reply.Failure, fallback.Failure)
	if fallback.Result == v1alpha1.ResultApplied {
		fallback.Result, fallback.Message = v1alpha1.ResultFellBack, "the fallback decides: "+fallback.Message
	}
	return fallback
}

func validateWebhook(policy *v1alpha1.Policy, path string) error {
	hook := policy.Webhook
	if _, err := RootCAs(hook); err != nil {
		return fmt.Errorf("%s.webhook.caBundle: %w", path, err)
	}
	if hook.URL != "" {
		// Neither message quotes the URL, which may hold a credential.
		switch address, err := url.Parse(hook.URL); {
		case err != nil || address.Hostname() == "" || address.User != nil:
			return fmt.Errorf("%s.webhook.url: must be a URL with a host, and without a user or password", path)
		case hook.CABundle != "" && address.Scheme != "https":
			return fmt.Errorf("%s.webhook.url: must begin with https:// where caBundle is set", path)
		}
	}
	if hook.Fallback == nil {
		return nil
	}
	return validate(&hook.Fallback.Policy, fallbackPath(path))
}

func fallbackPath(path string) string { return path + ".webhook.fallback.policy" }

// RootCAs returns the CAs that a webhook names, or nil if it names none.
func RootCAs(hook *v1alpha1.WebhookPolicy) (*x509.CertPool, error) {
	if hook.CABundle == "" {
		return nil, nil
	}
	// Agones and cert-manager write base64; people write PEM.
	bundle, err := base64.StdEncoding.DecodeString(hook.CABundle)
	if err != nil {
		bundle = []byte(hook.CABundle)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(bundle) {
		return nil, errors.New("holds no certificate; give PEM, plain or in base64")
	}
	return roots, nil
}
