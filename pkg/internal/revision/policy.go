package revision

import (
	"encoding/json"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/podstate"
)

// policyViolation says why Deployments may not run in a namespace whose verification label has the
// given value, or is empty. It repeats the rule of the chart's admission policy, which cannot see into a revision.
func policyViolation(verification string, deployments []*appsv1.Deployment) string {
	if verification != v1alpha1.VerificationRequired {
		return ""
	}
	var config agentapi.Config
	if len(deployments) > 0 { // All placements have the same agent configuration.
		for _, v := range podstate.Agent(&deployments[0].Spec.Template.Spec).Env {
			if v.Name == agentapi.EnvConfig && json.Unmarshal([]byte(v.Value), &config) != nil {
				return "has settings that cannot be read"
			}
		}
	}
	anyModel := func(is func(agentapi.Model) bool) bool { return slices.ContainsFunc(config.Models, is) }
	switch {
	case len(config.Models) == 0:
		return "has no models"
	case anyModel(func(m agentapi.Model) bool { return m.SignerName == "" }):
		return "has a signer of its own"
	case anyModel(func(m agentapi.Model) bool { return len(m.IgnorePaths) > 0 }):
		return "has ignorePaths"
	case anyModel(func(m agentapi.Model) bool { return m.IgnoreUnsignedFiles }):
		return "has ignoreUnsignedFiles"
	case !config.Continuous:
		return "has continuousValidation.enabled false"
	case !config.Watch:
		return "has continuousValidation.watch false"
	case !config.Replace:
		return "has the continuousValidation.recovery Resume"
	case config.FailureThreshold != 1:
		return "has a continuousValidation.failureThreshold other than 1"
	case config.Interval > 24*time.Hour:
		return "has a continuousValidation.interval over 24h"
	}
	return ""
}
