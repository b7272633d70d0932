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
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/safehttp"
	"github.com/modelkeel/modelkeel/pkg/internal/scaling"
)

const maxReplyBytes = 1 << 20

// Webhook returns the count that a scaler asks for, or nil if it keeps the count. An error never quotes its reply.
func (c *Caller) Webhook(ctx context.Context, hook *v1alpha1.WebhookPolicy, fleet Fleet) (*int32, error) {
	ctx, cancel := context.WithTimeout(ctx, hook.Timeout.Duration)
	defer cancel()
	to, err := c.locate(ctx, hook, fleet.Namespace)
	var replicas *int32
	if err == nil {
		replicas, err = c.review(ctx, hook, to, newReviewRequest(fleet))
	}
	if err != nil {
		return nil, fmt.Errorf("calling the webhook at %s: %w", to.title, err)
	}
	return replicas, nil
}

// endpoint is where a webhook is called.
type endpoint struct {
	url string
	// host is a Service's name, for its certificate and the Host header, since the url has its cluster IP.
	host string
	// title is for messages. It has no path or query, which may hold a credential.
	title string
}

// locate keeps the controller from being a tenant's way to other hosts.
func (c *Caller) locate(ctx context.Context, hook *v1alpha1.WebhookPolicy, namespace string) (endpoint, error) {
	ref := hook.Service
	if ref == nil {
		address, err := url.Parse(hook.URL)
		if err != nil {
			return endpoint{title: "its url"}, errors.New("that is malformed")
		}
		to := endpoint{url: hook.URL, title: address.Host}
		if !c.Allowed.allow(address) {
			return to, errors.New("the url is not among the chart's autoscaler.allowedURLs; have it added, or use a service")
		}
		return to, nil
	}

	to := endpoint{title: fmt.Sprintf("Service %q", ref.Name), host: ref.Name + "." + namespace + ".svc"}
	var service corev1.Service
	switch err := c.Uncached.Get(ctx, client.ObjectKey{Namespace: namespace, Name: ref.Name}, &service); {
	case err != nil:
		return to, err
	case net.ParseIP(service.Spec.ClusterIP) == nil:
		return to, errors.New("it has no cluster IP")
	case len(service.Spec.Selector) == 0:
		return to, errors.New("it has no selector, so it could lead anywhere")
	// With IPVS, another port of a cluster IP is the node's.
	case !slices.ContainsFunc(service.Spec.Ports, func(p corev1.ServicePort) bool { return p.Port == ref.Port && p.Protocol == corev1.ProtocolTCP }):
		return to, fmt.Errorf("it has no TCP port %d", ref.Port)
	}
	scheme := "http://"
	if hook.CABundle != "" {
		scheme = "https://"
	}
	to.url = scheme + net.JoinHostPort(service.Spec.ClusterIP, strconv.Itoa(int(ref.Port))) + ref.Path
	return to, nil
}

func (c *Caller) review(ctx context.Context, hook *v1alpha1.WebhookPolicy, to endpoint, asked *reviewRequest) (*int32, error) {
	roots, err := scaling.Roots(hook)
	if err != nil {
		return nil, err
	}
	body, err := json.Marshal(review{Request: asked})
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, to.url, bytes.NewReader(body))
	if err != nil {
		return nil, errors.New("that is no valid address")
	}
	request.Header.Set("Content-Type", "application/json")
	if to.host != "" {
		request.Host = net.JoinHostPort(to.host, request.URL.Port())
	}
	line := safehttp.NewClient(&tls.Config{RootCAs: roots, ServerName: to.host, MinVersion: tls.VersionTLS12})
	defer line.CloseIdleConnections()
	response, err := line.Do(request)
	if err != nil {
		return nil, safehttp.SanitizeError(err, hook.Timeout.Duration)
	}
	defer response.Body.Close()
	if err := refusal(response); err != nil {
		return nil, err
	}

	share, leave := c.shares.of(asked.Namespace)
	defer leave()
	reply, done := share.meter(ctx, response.Body, maxReplyBytes)
	defer done()
	if body, err = io.ReadAll(reply); err != nil {
		return nil, safehttp.SanitizeError(err, hook.Timeout.Duration)
	}
	return readReply(body, asked.UID)
}
