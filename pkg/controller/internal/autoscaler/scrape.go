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
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/autoscaler/decide"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/kube/safehttp"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

// podLoad is what was read of one pod.
type podLoad struct {
	pod *corev1.Pod
	// value is the pod's part of the load. present is what it has at this moment, which differs for a proxy's average.
	value, present float64
	// reading is set if the load is from the pod's proxy.
	reading agentapi.Load
}

// scrapeLoad reads the pods concurrently, and adds up their load. If some fail, the result names the first, and the list has the others.
// earlier are the pods' last readings.
func (c *caller) scrapeLoad(ctx context.Context, namespace string, spec *v1alpha1.Load, pods []corev1.Pod, earlier map[types.UID]agentapi.Load,
) (load decide.Load, read []podLoad) {
	load.CapacityPerReplica = spec.CapacityPerReplica
	token, err := c.readToken(ctx, namespace, spec)
	if err != nil {
		load.Failure = err.Error()
		return load, nil
	}
	limiter, release := c.limiters.acquire(namespace)
	defer release()
	readPod, where := func(l *podLoad) (err error) {
		l.value, err = scrapePod(ctx, limiter, spec, l.pod, token)
		l.present = l.value
		return err
	}, "at "+spec.Path
	if len(spec.Metrics) == 0 {
		readPod, where = func(l *podLoad) (err error) {
			l.reading, err = readProxy(ctx, l.pod, agentapi.PathLoad, spec.Timeout.Duration)
			l.value, l.present = l.reading.AverageSince(earlier[l.pod.UID]), float64(l.reading.InFlight)
			return err
		}, "from its proxy"
	}
	loads, errs := make([]podLoad, len(pods)), make([]error, len(pods))
	var scrapes sync.WaitGroup
	for i := range pods {
		loads[i].pod = &pods[i]
		if errs[i] = limiter.scrapes.Acquire(ctx, 1); errs[i] == nil {
			scrapes.Go(func() {
				defer limiter.scrapes.Release(1)
				errs[i] = readPod(&loads[i])
			})
		}
	}
	scrapes.Wait()
	for i, err := range errs {
		if err == nil {
			load.Sum, load.PodsRead, read = load.Sum+loads[i].value, load.PodsRead+1, append(read, loads[i])
		} else if load.Failure == "" {
			load.Failure = fmt.Sprintf("reading the load of pod %s %s: %v", pods[i].Name, where, err)
		}
	}
	return load, read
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
