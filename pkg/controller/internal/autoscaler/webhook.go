package autoscaler

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/autoscaler/decide"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/kube/safehttp"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
)

const maxReplyBytes = 1 << 20

// callWebhook returns the count that a webhook asks for, or nil if it keeps the count. An error never quotes the response.
func (c *caller) callWebhook(ctx context.Context, hook *v1alpha1.WebhookPolicy, f fleet) (*int32, error) {
	ctx, cancel := context.WithTimeout(ctx, hook.Timeout.Duration)
	defer cancel()
	to, err := c.resolveEndpoint(ctx, hook, f.Namespace)
	var replicas *int32
	if err == nil {
		replicas, err = c.postReview(ctx, hook, to, newReviewRequest(f))
	}
	if err != nil {
		return nil, fmt.Errorf("calling the webhook at %s: %w", to.description, err)
	}
	return replicas, nil
}

// endpoint is where a webhook is called.
type endpoint struct {
	url string
	// host is a Service's name, for its certificate and the Host header, since the url has its cluster IP.
	host string
	// description is for messages. It has no path or query, which may hold a credential.
	description string
}

// resolveEndpoint refuses any address through which a tenant could make the controller call a host outside the tenant's namespace,
// unless the chart's autoscaler.allowedURLs permits it.
func (c *caller) resolveEndpoint(ctx context.Context, hook *v1alpha1.WebhookPolicy, namespace string) (endpoint, error) {
	ref := hook.Service
	if ref == nil {
		address, err := url.Parse(hook.URL)
		if err != nil {
			return endpoint{description: "webhook.url"}, errors.New("the URL is malformed")
		}
		to := endpoint{url: hook.URL, description: address.Host}
		if !c.allowedURLs.allows(address) {
			return to, errors.New("the URL matches none of the chart's autoscaler.allowedURLs; have it added, or use webhook.service")
		}
		return to, nil
	}

	to := endpoint{description: fmt.Sprintf("Service %q", ref.Name), host: ref.Name + "." + namespace + ".svc"}
	var service corev1.Service
	switch err := c.uncached.Get(ctx, client.ObjectKey{Namespace: namespace, Name: ref.Name}, &service); {
	case err != nil:
		return to, err
	case net.ParseIP(service.Spec.ClusterIP) == nil:
		return to, errors.New("the Service has no cluster IP")
	case len(service.Spec.Selector) == 0:
		return to, errors.New("the Service has no selector, so its endpoints could be anywhere")
	// With IPVS, a port of a cluster IP that the Service does not list leads to the node.
	case manifest.FindPort(&service, corev1.ServicePort{Port: ref.Port, Protocol: corev1.ProtocolTCP}) == nil:
		return to, fmt.Errorf("the Service has no TCP port %d", ref.Port)
	}
	scheme := "http://"
	if hook.CABundle != "" {
		scheme = "https://"
	}
	to.url = scheme + net.JoinHostPort(service.Spec.ClusterIP, strconv.Itoa(int(ref.Port))) + ref.Path
	return to, nil
}

func (c *caller) postReview(ctx context.Context, hook *v1alpha1.WebhookPolicy, to endpoint, sent *reviewRequest) (*int32, error) {
	roots, err := decide.RootCAs(hook)
	if err != nil {
		return nil, err
	}
	body, err := json.Marshal(review{Request: sent})
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, to.url, bytes.NewReader(body))
	if err != nil {
		return nil, errors.New("the URL is malformed")
	}
	request.Header.Set("Content-Type", "application/json")
	if to.host != "" {
		request.Host = net.JoinHostPort(to.host, request.URL.Port())
	}
	response, err := safehttp.Do(request, &tls.Config{RootCAs: roots, ServerName: to.host, MinVersion: tls.VersionTLS12}, hook.Timeout.Duration)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if err := checkStatus(response); err != nil {
		return nil, err
	}

	limiter, releaseLimiter := c.limiters.acquire(sent.Namespace)
	defer releaseLimiter()
	reply, releaseBody := limiter.limitBody(ctx, response.Body, maxReplyBytes)
	defer releaseBody()
	if body, err = io.ReadAll(reply); err != nil {
		return nil, safehttp.SanitizeError(err, hook.Timeout.Duration)
	}
	return readReply(body, sent.UID)
}
