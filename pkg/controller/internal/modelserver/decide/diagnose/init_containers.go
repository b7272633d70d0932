package diagnose

import (
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
)

// modelNotFetched explains a model that is missing although the pod's init containers have finished. It returns nil in any other case.
// The agent cannot tell this, since it does not know the pod's other containers.
func (p Pod) modelNotFetched(model agentapi.ModelVerdict) *cause.Cause {
	// A pod is initialized once its models have verified, so a model that is missing later has been removed.
	if model.Fault != agentapi.FaultNotFound || p.hasFetched(model.Path) || podstate.Initialized(p.Pod) {
		return nil
	}
	agent := podstate.Agent(&p.Spec)
	finished := slices.DeleteFunc(p.containers(), func(c container) bool {
		return !c.runsOnce || c.State.Terminated == nil || c.spec.Image == agent.Image // One with the agent's image is Modelkeel's own.
	})
	volume := volumeAt(agent.VolumeMounts, model.Path)
	if len(finished) == 0 || volume == "" {
		return nil
	}
	// If several can write there, the message names the one that ran last.
	for _, c := range slices.Backward(finished) {
		if slices.ContainsFunc(c.spec.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == volume && !m.ReadOnly }) {
			detail := c.logCommand() + " prints its log"
			if model.Finding != "" {
				detail += ". The agent found: " + model.Finding
			}
			return new(cause.New(v1alpha1.ReasonModelNotFound,
				"init container %q finished without an error, but left %q empty or missing; check what it writes to the volume %q", c.Name, model.Path, volume).With(detail))
		}
	}
	return new(cause.New(v1alpha1.ReasonModelNotFound, "%s", model.Message).
		With(fmt.Sprintf("None of the pod's init containers mounts the volume %q for writing", volume)))
}

// volumeAt returns the name of the volume that has a file, or "".
func volumeAt(mounts []corev1.VolumeMount, file string) (volume string) {
	var deepest string
	for _, mount := range mounts {
		if at := path.Join("/", mount.MountPath) + "/"; strings.HasPrefix(file+"/", at) && len(at) > len(deepest) {
			volume, deepest = mount.Name, at
		}
	}
	return volume
}
