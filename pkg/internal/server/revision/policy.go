package revision

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/modelvolume"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
	"github.com/modelkeel/modelkeel/pkg/internal/server/workload"
)

// policyViolation says why a revision's workloads may not run in a namespace with the given level of verification, or is empty.
// It repeats the rules of the chart's admission policy, which cannot see into a revision. spec is the revision's own, and may be nil.
func policyViolation(verification string, workloads workload.List, spec *v1alpha1.ModelServerSpec) string {
	if verification != v1alpha1.VerificationRequired && verification != v1alpha1.VerificationStrict {
		return ""
	}
	if len(workloads) == 0 {
		return requiredViolation(agentapi.Config{})
	}
	var violation string
	for _, w := range workloads {
		violation = cmp.Or(violation, podViolation(verification, &w.Template.Spec, spec))
	}
	return violation
}

func podViolation(verification string, pod *corev1.PodSpec, spec *v1alpha1.ModelServerSpec) string {
	config := podstate.AgentConfig(pod)
	violation := requiredViolation(config)
	if verification == v1alpha1.VerificationStrict {
		for _, server := range serverContainers(pod, spec, config) {
			alone := &corev1.PodSpec{Containers: []corev1.Container{server}, Volumes: pod.Volumes}
			violation = cmp.Or(violation, strictViolation(modelvolume.Of(alone, config.Models, server.Name)))
		}
	}
	return violation
}

// serverContainers returns the container that is the server. If the revision has no spec to name it,
// it returns each container that could be: the agent's settings list the server's writable mounts.
func serverContainers(pod *corev1.PodSpec, spec *v1alpha1.ModelServerSpec, config agentapi.Config) []corev1.Container {
	if spec != nil {
		return slices.DeleteFunc(slices.Clone(pod.Containers), func(c corev1.Container) bool { return c.Name != cmp.Or(spec.Container, pod.Containers[0].Name) })
	}
	differs := func(c corev1.Container) bool {
		return slices.ContainsFunc(config.Mounts, func(described agentapi.Mount) bool {
			i := slices.IndexFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return path.Join("/", m.MountPath) == described.Path })
			return i >= 0 && !described.Projected && !described.Hidden && described.Writable == c.VolumeMounts[i].ReadOnly
		})
	}
	return slices.DeleteFunc(slices.Clone(pod.Containers), differs)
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
	case anyModel(func(m agentapi.Model) bool { return m.Unsigned }):
		return "has an unsigned model"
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
