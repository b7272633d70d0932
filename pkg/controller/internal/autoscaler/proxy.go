package autoscaler

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"time"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/pkg/controller/internal/autoscaler/target"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/safehttp"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/podstate"
)

const (
	maxLoadBytes = 1 << 10
	// activatorTimeout is short, since a round must not take long while requests wait.
	activatorTimeout = 2 * time.Second
)

// readProxy asks a pod's agent for the requests in flight. A tenant controls what answers, so an error quotes nothing.
func readProxy(ctx context.Context, pod *corev1.Pod, path string, timeout time.Duration) (agentapi.Load, error) {
	address := podstate.AgentAddress(pod)
	if address == "" || manifest.Role(pod) == "" {
		return agentapi.Load{}, errors.New("the pod has none; set the ModelServer's proxy.enabled, or give load.metrics")
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+path, nil)
	if err != nil {
		return agentapi.Load{}, errors.New("the pod's address is malformed")
	}
	response, err := safehttp.Do(request, nil, timeout)
	if err != nil {
		return agentapi.Load{}, err
	}
	defer response.Body.Close()
	var load agentapi.Load
	err = json.NewDecoder(io.LimitReader(response.Body, maxLoadBytes)).Decode(&load)
	if err != nil || load.PodUID != string(pod.UID) || load.InFlight < 0 || load.InFlight > math.MaxInt32 {
		return agentapi.Load{}, errors.New("the response is not from this pod's agent")
	}
	return load, nil
}

// countWaiting returns how many requests wait at the target's activator, and why some of its pods could not be asked.
func countWaiting(ctx context.Context, t target.Target, scale *autoscalingv1.Scale) (waiting int64, failure string) {
	activators, err := t.Activators(ctx, scale)
	if err != nil {
		return 0, "listing the activator's pods: " + err.Error()
	}
	for i := range activators {
		load, err := readProxy(ctx, &activators[i], agentapi.PathLoad, activatorTimeout)
		if waiting += load.InFlight; err != nil && podstate.Ready(&activators[i]) {
			failure = fmt.Sprintf("asking the activator %s for its waiting requests: %v", activators[i].Name, err)
		}
	}
	return waiting, failure
}
