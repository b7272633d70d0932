package canary

import (
	"k8s.io/apimachinery/pkg/types"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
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
			settings := agentapi.Settings{Tally: tallyName(status)}
			if c.standsIn {
				settings = agentapi.Settings{StandsIn: true}
			}
			settings.Checks, settings.AwaitChecks = c.checksFor(pod)
			byPod[pod.UID] = settings
		case c.standsIn && c.isOwn(pod):
			byPod[pod.UID] = agentapi.Settings{StandsIn: true}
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
		settings.ForwardTo, settings.Weight, settings.ByClient = c.address, status.Weight, c.Objects.HasClientAffinity()
	}
	if settings.Weight == 100 && lacksComparison(c.spec.Analysis, fromStatus(status.Canary), fromStatus(status.Stable)) {
		settings.Weight = weightWithoutComparison
	}
	return settings
}
