package autoscaler

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/safehttp"
	"github.com/modelkeel/modelkeel/pkg/internal/scaling"
)

// Caller makes the calls of Autoscalers. Its methods wait for them, so they are not for a reconcile.
type Caller struct {
	// Uncached reads the Services and Secrets that a spec names.
	Uncached client.Reader
	Allowed  AllowedURLs

	shares shares
}

// Load scrapes pods of the namespace, side by side. The first that fails is named.
func (c *Caller) Load(ctx context.Context, namespace string, spec *v1alpha1.Load, pods []corev1.Pod) scaling.Load {
	load := scaling.Load{CapacityPerReplica: spec.CapacityPerReplica}
	token, err := c.token(ctx, namespace, spec)
	if err != nil {
		load.Failure = err.Error()
		return load
	}
	share, done := c.shares.of(namespace)
	defer done()
	values, errs := make([]float64, len(pods)), make([]error, len(pods))
	var scrapes sync.WaitGroup
	for i := range pods {
		if errs[i] = share.scrapes.Acquire(ctx, 1); errs[i] == nil {
			scrapes.Go(func() {
				defer share.scrapes.Release(1)
				values[i], errs[i] = scrape(ctx, share, spec, &pods[i], token)
			})
		}
	}
	scrapes.Wait()
	for i, err := range errs {
		if err == nil {
			load.Sum += values[i]
			load.Answered++
		} else if load.Failure == "" {
			load.Failure = fmt.Sprintf("reading the load of pod %s at %s: %v", pods[i].Name, spec.Path, err)
		}
	}
	return load
}

func (c *Caller) token(ctx context.Context, namespace string, spec *v1alpha1.Load) (string, error) {
	ref := spec.BearerTokenSecret
	if ref == nil {
		return "", nil
	}
	ctx, cancel := context.WithTimeout(ctx, spec.Timeout.Duration)
	defer cancel()
	var secret corev1.Secret
	if err := c.Uncached.Get(ctx, client.ObjectKey{Namespace: namespace, Name: ref.Name}, &secret); err != nil {
		return "", fmt.Errorf("reading load.bearerTokenSecret: %w", err)
	}
	token := strings.TrimSpace(string(secret.Data[ref.Key]))
	if token == "" || strings.ContainsFunc(token, unicode.IsControl) {
		return "", fmt.Errorf("reading load.bearerTokenSecret: Secret %q has no key %q with a token of one line", ref.Name, ref.Key)
	}
	return token, nil
}

func scrape(ctx context.Context, share *share, spec *v1alpha1.Load, pod *corev1.Pod, token string) (float64, error) {
	address, err := metricsAddress(pod, spec.Port)
	if err != nil {
		return 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, spec.Timeout.Duration)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+spec.Path, nil)
	if err != nil {
		return 0, errors.New("that is no valid address")
	}
	request.Header.Set("Accept", "text/plain;version=0.0.4")
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	line := safehttp.NewClient(nil)
	defer line.CloseIdleConnections()
	response, err := line.Do(request)
	if err != nil {
		return 0, safehttp.SanitizeError(err, spec.Timeout.Duration)
	}
	defer response.Body.Close()
	if err := refusal(response); err != nil {
		return 0, err
	}
	page, done := share.meter(ctx, response.Body, maxPageBytes)
	defer done()
	lines, err := wantedLines(page, spec.Metrics)
	if err != nil {
		return 0, safehttp.SanitizeError(err, spec.Timeout.Duration)
	}
	return sum(lines, spec.Metrics)
}

func metricsAddress(pod *corev1.Pod, port *intstr.IntOrString) (string, error) {
	if pod.Spec.HostNetwork {
		return "", errors.New("a pod on the host's network is not scraped")
	}
	if pod.Status.PodIP == "" {
		return "", errors.New("it has no address")
	}
	number, err := metricsPort(&pod.Spec, port)
	return net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(int(number))), err
}

func metricsPort(pod *corev1.PodSpec, port *intstr.IntOrString) (int32, error) {
	if port != nil && port.Type == intstr.Int {
		return port.IntVal, nil
	}
	containers := pod.Containers
	if port != nil {
		containers = slices.Concat(containers, pod.InitContainers) // An exporter may be a native sidecar.
	}
	for _, container := range containers {
		for _, declared := range container.Ports {
			if declared.Protocol == corev1.ProtocolTCP && (port == nil || declared.Name == port.StrVal) {
				return declared.ContainerPort, nil
			}
		}
	}
	if port == nil {
		return 0, errors.New("it declares no TCP port; set load.port")
	}
	return 0, fmt.Errorf("it declares no TCP port named %q", port.StrVal)
}

// refusal says why a response is no success, or is nil if it is one.
func refusal(response *http.Response) error {
	status := response.StatusCode
	if status == http.StatusOK {
		return nil
	}
	switch to, err := response.Location(); {
	case err != nil || status/100 != 3:
		return fmt.Errorf("it answered with the status %d", status)
	case to.Host == response.Request.URL.Host || to.Host == response.Request.Host:
		return fmt.Errorf("it redirects to %.100q, and no redirect is followed; set that path", to.EscapedPath())
	}
	return errors.New("it redirects to another address, and no redirect is followed")
}
