package render

import (
	"math"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
)

// agentRelease has the parts of a pod template that depend on the agent's release and not on the ModelServer.
// They change together, since an old image would not understand a newer release's probe.
type agentRelease struct {
	image string
	// version is the [agentapi.Config.Version] that the agent understands.
	version int32
	// execStartupProbe is false for an agent that is probed over HTTP.
	execStartupProbe bool
	// memoryLimitEnv is true for an agent that is told its memory limit.
	memoryLimitEnv bool
}

func currentRelease(image string) agentRelease {
	return agentRelease{image: image, version: agentapi.Version2, execStartupProbe: true, memoryLimitEnv: true}
}

// releaseOf recognises a release by the agent's container. It copies no field but the image,
// because the API server may have filled in defaults, which would change the template's hash.
func releaseOf(pod *corev1.PodSpec) agentRelease {
	agent := podstate.Agent(pod)
	return agentRelease{
		image:            agent.Image,
		version:          podstate.AgentConfig(pod).Version,
		execStartupProbe: agent.StartupProbe != nil && agent.StartupProbe.Exec != nil,
		memoryLimitEnv:   slices.ContainsFunc(agent.Env, func(v corev1.EnvVar) bool { return v.Name == agentapi.EnvMemoryLimit }),
	}
}

// keepingRelease renders a placement with the release of a running Deployment if its template is
// otherwise unchanged, so that a new agent arrives only when the pods change anyway.
func (r *renderer) keepingRelease(placement v1alpha1.Placement, current agentRelease, running []*appsv1.Deployment) placed {
	for _, old := range running {
		release := releaseOf(&old.Spec.Template.Spec)
		if release == current || manifest.Placement(old) != placement.Name {
			continue
		}
		if kept := r.place(placement, release); len(kept.faults) == 0 && manifest.TemplateHash(kept.deployment) == manifest.TemplateHash(old) {
			return kept
		}
	}
	return r.place(placement, current)
}

// complete returns a copy of the template with the release's parts and the template's hash.
func (a agentRelease) complete(template *corev1.PodTemplateSpec) corev1.PodTemplateSpec {
	out := template.DeepCopy()
	for i := range out.Spec.InitContainers {
		c := &out.Spec.InitContainers[i]
		if slices.Contains(ourContainers, c.Name) && (c.Name != v1alpha1.FetcherName || podstate.IsFetcher(*c)) {
			c.Image = a.image
		}
		if c.Name != v1alpha1.AgentName {
			continue
		}
		c.StartupProbe = a.startupProbe(c.Ports[0].ContainerPort)
		if a.memoryLimitEnv {
			c.Env = append(c.Env, memoryLimitEnv())
		}
	}
	setTemplateHash(out)
	return *out
}

func memoryLimitEnv() corev1.EnvVar {
	return corev1.EnvVar{Name: agentapi.EnvMemoryLimit, ValueFrom: &corev1.EnvVarSource{
		ResourceFieldRef: &corev1.ResourceFieldSelector{Resource: "limits.memory", Divisor: resource.MustParse("1")},
	}}
}

// startupProbe keeps the server from starting until its models verify, and never gives up. It runs a command because Istio rewrites every
// other kind of probe to go through its proxy, and a classic sidecar starts only after this probe has passed.
func (a agentRelease) startupProbe(port int32) *corev1.Probe {
	handler := httpGet(agentapi.PathStartup, port)
	if a.execStartupProbe {
		handler = corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{agentProgram, agentapi.ArgStartupProbe, strconv.Itoa(int(port))}}}
	}
	return &corev1.Probe{ProbeHandler: handler, PeriodSeconds: 1, TimeoutSeconds: agentapi.StartupWaitSeconds, FailureThreshold: math.MaxInt32}
}
