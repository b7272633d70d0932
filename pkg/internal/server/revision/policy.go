package revision

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/modelvolume"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
)

// policyViolation says why Deployments may not run in the server's namespace, or is empty.
// It repeats the rules of the chart's admission policy, which cannot see into a revision.
func policyViolation(in Input, deployments []*appsv1.Deployment) string {
	pod := &corev1.PodSpec{}
	if len(deployments) > 0 { // All placements have the same agent and the same mounts.
		pod = &deployments[0].Spec.Template.Spec
	}
	config := podstate.AgentConfig(pod)
	switch in.Verification {
	case v1alpha1.VerificationRequired:
		return requiredViolation(config)
	case v1alpha1.VerificationStrict:
		return cmp.Or(requiredViolation(config), strictViolation(modelvolume.Of(pod, config.Models, in.Server.Spec.Container)))
	}
	return ""
}

func strictViolation(view modelvolume.View) string {
	if mounts := view.WritableMounts(); len(mounts) > 0 {
		return fmt.Sprintf("has a mount at %q without readOnly", mounts[0])
	}
	if mounts := view.WideMounts(); len(mounts) > 0 {
		return fmt.Sprintf("has a mount at %q that shows more than the listed models", mounts[0])
	}
	if images := view.UnpinnedImages(); len(images) > 0 {
		return fmt.Sprintf("has the image volume %q, which names no digest", images[0].Name)
	}
	return ""
}

func requiredViolation(config agentapi.Config) string {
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
		return "has continuousValidation.recovery set to Resume"
	case config.FailureThreshold != 1:
		return "has a continuousValidation.failureThreshold other than 1"
	case config.Interval > 24*time.Hour:
		return "has a continuousValidation.interval over 24h"
	}
	return ""
}
