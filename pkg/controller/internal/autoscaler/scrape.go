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

// scrapeLoad scrapes the pods concurrently, and adds up their load. If some fail, the result names the first.
func (c *caller) scrapeLoad(ctx context.Context, namespace string, spec *v1alpha1.Load, pods []corev1.Pod) scaling.Load {
	load := scaling.Load{CapacityPerReplica: spec.CapacityPerReplica}
	token, err := c.readToken(ctx, namespace, spec)
	if err != nil {
		load.Failure = err.Error()
		return load
	}
	limiter, release := c.limiters.acquire(namespace)
	defer release()
	values, errs := make([]float64, len(pods)), make([]error, len(pods))
	var scrapes sync.WaitGroup
	for i := range pods {
		if errs[i] = limiter.scrapes.Acquire(ctx, 1); errs[i] == nil {
			scrapes.Go(func() {
				defer limiter.scrapes.Release(1)
				values[i], errs[i] = scrapePod(ctx, limiter, spec, &pods[i], token)
			})
		}
	}
	scrapes.Wait()
	for i, err := range errs {
		if err == nil {
			load.Sum += values[i]
			load.PodsRead++
		} else if load.Failure == "" {
			load.Failure = fmt.Sprintf("reading the load of pod %s at %s: %v", pods[i].Name, spec.Path, err)
		}
	}
	return load
}

func (c *caller) readToken(ctx context.Context, namespace string, spec *v1alpha1.Load) (string, error) {
	ref := spec.BearerTokenSecret
	if ref == nil {
		return "", nil
	}
	ctx, cancel := context.WithTimeout(ctx, spec.Timeout.Duration)
	defer cancel()
	var secret corev1.Secret
	if err := c.uncached.Get(ctx, client.ObjectKey{Namespace: namespace, Name: ref.Name}, &secret); err != nil {
		return "", fmt.Errorf("reading load.bearerTokenSecret: %w", err)
	}
	token := strings.TrimSpace(string(secret.Data[ref.Key]))
	if token == "" || strings.ContainsFunc(token, unicode.IsControl) {
		return "", fmt.Errorf("reading load.bearerTokenSecret: Secret %q has no key %q with a token of one line", ref.Name, ref.Key)
	}
	return token, nil
}

func scrapePod(ctx context.Context, limiter *namespaceLimiter, spec *v1alpha1.Load, pod *corev1.Pod, token string) (float64, error) {
	address, err := metricsAddress(pod, spec.Port)
	if err != nil {
		return 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, spec.Timeout.Duration)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+spec.Path, nil)
	if err != nil {
		return 0, errors.New("load.path does not make a valid URL")
	}
	request.Header.Set("Accept", "text/plain;version=0.0.4")
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := safehttp.Do(request, nil, spec.Timeout.Duration)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	if err := checkStatus(response); err != nil {
		return 0, err
	}
	page, release := limiter.limitBody(ctx, response.Body, maxPageBytes)
	defer release()
	lines, err := filterSamples(page, spec.Metrics)
	if err != nil {
		return 0, safehttp.SanitizeError(err, spec.Timeout.Duration)
	}
	return sumSamples(lines, spec.Metrics)
}

func metricsAddress(pod *corev1.Pod, port *intstr.IntOrString) (string, error) {
	if pod.Spec.HostNetwork {
		return "", errors.New("a pod on the host's network is not scraped")
	}
	if pod.Status.PodIP == "" {
		return "", errors.New("the pod has no address")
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
		return 0, errors.New("the pod declares no TCP port; set load.port")
	}
	return 0, fmt.Errorf("the pod declares no TCP port named %q", port.StrVal)
}
