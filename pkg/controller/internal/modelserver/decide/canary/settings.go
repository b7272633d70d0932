package canary

import (
	"encoding/json"
	"regexp"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
)

// weightWithoutComparison stands in for a weight of 100, at which the stable pods would never get the requests that the analysis lacks.
const weightWithoutComparison = 90

// settings returns what the proxy of each live pod is to be told.
func (c *canary) settings() map[types.UID]agentapi.Settings {
	byPod, status := map[types.UID]agentapi.Settings{}, c.running()
	var stable agentapi.Settings
	if status != nil {
		stable = c.stableSettings(status)
	}
	for i := range c.Pods {
		switch pod := &c.Pods[i]; {
		case !podstate.Live(pod):
		case manifest.Role(pod) == v1alpha1.RoleStable:
			byPod[pod.UID] = stable
		case status != nil && c.isOwn(pod):
			byPod[pod.UID] = canarySettings(c.spec, status, pod)
		}
	}
	return byPod
}

func (c *canary) stableSettings(status *v1alpha1.CanaryStatus) agentapi.Settings {
	settings := agentapi.Settings{Tally: tallyName(status)}
	if status.Weight == 100 {
		settings.Tally = agentapi.KeepTally
	}
	if status.Weight > 0 && c.readyPods() > 0 {
		settings.ForwardTo, settings.Weight = c.address, status.Weight
	}
	if settings.Weight == 100 && lacksComparison(c.spec.Analysis, status) {
		settings.Weight = weightWithoutComparison
	}
	return settings
}

// canarySettings gives a pod its checks once its server is ready, which its agent has no way to know.
// A check that is invalid must not fail the canary, so the pod waits for it to be corrected.
func canarySettings(spec *v1alpha1.Canary, status *v1alpha1.CanaryStatus, pod *corev1.Pod) agentapi.Settings {
	settings := agentapi.Settings{Tally: tallyName(status)}
	if !podstate.ServerIsReady(pod) || len(Check(spec)) > 0 {
		settings.AwaitChecks = len(spec.Checks) > 0
		return settings
	}
	for _, check := range spec.Checks {
		settings.Checks = append(settings.Checks, agentapi.Check{
			Name: check.Name, Path: check.Path, Body: check.Body, Expect: check.Expect, Timeout: check.Timeout.Duration,
		})
	}
	return settings
}

// Check returns what is wrong with the spec's canary beyond what the schema can see.
func Check(canary *v1alpha1.Canary) (invalid []cause.Cause) {
	for i, check := range ptr.Deref(canary, v1alpha1.Canary{}).Checks {
		if _, err := regexp.Compile(check.Expect); err != nil {
			invalid = append(invalid, cause.New(v1alpha1.ReasonInvalidSpec, "spec.rollout.canary.checks[%d].expect: %v", i, err))
		}
		if check.Body != "" && !json.Valid([]byte(check.Body)) {
			invalid = append(invalid, cause.New(v1alpha1.ReasonInvalidSpec, "spec.rollout.canary.checks[%d].body is not JSON", i))
		}
	}
	return invalid
}
