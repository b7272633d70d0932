package autoscaler

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/pkg/controller/internal/autoscaler/target"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/kube/safehttp"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
)

const (
	maxLoadBytes = 1 << 10
	// activatorTimeout is short, since a round must not take long while requests wait.
	activatorTimeout = 2 * time.Second
)

// readProxy asks a pod's agent for the requests in flight.
func readProxy(ctx context.Context, pod *corev1.Pod, path string, timeout time.Duration) (agentapi.Load, error) {
	address := podstate.AgentAddress(pod)
	if address == "" || manifest.Role(pod) == "" {
		return agentapi.Load{}, errors.New("the pod has none; set the ModelServer's proxy.enabled, or give load.metrics")
	}
	return safehttp.AskAgent(ctx, "http://"+address+path, timeout, maxLoadBytes, func(load agentapi.Load) bool {
		return load.PodUID == string(pod.UID) && 0 <= load.InFlight && load.InFlight <= math.MaxInt32
	})
}

// countWaiting returns how many requests wait at the target's activator, and why some of its pods could not be asked.
func countWaiting(ctx context.Context, t target.Target) (waiting int64, failure string) {
	activators, err := t.Activators(ctx)
	if err != nil {
		return 0, "listing the activator's pods: " + err.Error()
	}
	for i := range activators {
		load, err := readProxy(ctx, &activators[i], agentapi.PathLoad, activatorTimeout)
		waiting += load.InFlight
		if err != nil && podstate.Ready(&activators[i]) {
			failure = fmt.Sprintf("asking the activator %s for its waiting requests: %v", activators[i].Name, err)
		}
	}
	return waiting, failure
}
