package render

import (
	"encoding/json"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/agentconfig"
	"github.com/modelkeel/modelkeel/pkg/internal/verdict"
	"github.com/modelkeel/modelkeel/pkg/oms"
)

const (
	// agentHome is the one folder of the agent's own; the server's mounts may be anywhere else.
	agentHome    = "/modelkeel"
	agentProgram = agentHome + "/bin/agent"
	stateDir     = agentHome + "/state"
	tokenDir     = "/var/run/secrets/kubernetes.io/serviceaccount" //nolint:gosec // A path, not a credential.

	stateVolume    = "modelkeel-state"
	mountPointsJob = "modelkeel-mounts"

	firstAgentPort = 9913
	// maxConfigBytes keeps the agent's settings within Linux's 128 KiB for one variable.
	maxConfigBytes = 120 << 10
)

// ourContainers run the agent's image.
var ourContainers = []string{v1alpha1.AgentName, mountPointsJob}

// addAgent adds the sidecar after the user's init containers, so that a downloader runs first.
func (r *renderer) addAgent(image string) {
	pod := &r.template.Spec
	for _, c := range slices.Concat(pod.InitContainers, pod.Containers) {
		if slices.Contains(ourContainers, c.Name) {
			r.invalid("the container name %q is reserved; rename that container", c.Name)
		}
	}
	if len(r.server.Spec.Models) == 0 {
		return
	}
	if slices.ContainsFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == stateVolume }) {
		r.invalid("the volume name %q is reserved; rename that volume", stateVolume)
	}
	view, port := r.viewOfModels(), r.agentPort()
	base := corev1.Container{
		Image:           image,
		Command:         []string{agentProgram},
		Resources:       agentResources(pod, r.main, r.server.Spec.Agent.Resources),
		SecurityContext: agentSecurity(pod, r.main, r.server.Spec.Agent.SecurityContext),
	}
	base.Env, base.EnvFrom = envFor(view.shared, r.main)
	// A mount at this path keeps Kubernetes from putting the pod's token there.
	maskToken := corev1.VolumeMount{Name: stateVolume, MountPath: tokenDir, ReadOnly: true}

	if view.needsMountPoints() {
		job := *base.DeepCopy()
		job.Name, job.Args = mountPointsJob, []string{agentconfig.ArgExit}
		job.VolumeMounts = append(slices.Clone(view.shared), maskToken)
		pod.InitContainers = append(pod.InitContainers, job)
	}
	agent := asSidecar(base, port)
	agent.VolumeMounts = append(view.readOnly(), maskToken, corev1.VolumeMount{Name: stateVolume, MountPath: stateDir})
	agent.Env = append(agent.Env,
		corev1.EnvVar{Name: agentconfig.EnvConfig, Value: r.agentConfig(view, port)},
		corev1.EnvVar{Name: agentconfig.EnvPodUID, ValueFrom: &corev1.EnvVarSource{
			FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: "metadata.uid"},
		}},
	)
	pod.InitContainers = append(pod.InitContainers, agent)
	pod.Volumes = append(pod.Volumes, corev1.Volume{Name: stateVolume, VolumeSource: corev1.VolumeSource{
		// In memory, since a full disk must not lose a mark, and since the cluster autoscaler spares nodes with local data.
		EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory, SizeLimit: new(resource.MustParse("1Mi"))},
	}})
}

func asSidecar(c corev1.Container, port int32) corev1.Container {
	get := func(path string) corev1.ProbeHandler {
		return corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: path, Port: intstr.FromInt32(port)}}
	}
	c.Name, c.RestartPolicy = v1alpha1.AgentName, new(corev1.ContainerRestartPolicyAlways)
	c.Ports = []corev1.ContainerPort{{Name: v1alpha1.AgentName, ContainerPort: port, Protocol: corev1.ProtocolTCP}}
	// The startup probe holds the server back, and never gives up.
	c.StartupProbe = &corev1.Probe{
		ProbeHandler: get(verdict.PathStartup), PeriodSeconds: 1, TimeoutSeconds: verdict.StartupWaitSeconds, FailureThreshold: math.MaxInt32,
	}
	// The readiness probe is the revocation. Its timeout allows for a throttled agent on a busy node.
	c.ReadinessProbe = &corev1.Probe{ProbeHandler: get(verdict.PathReady), PeriodSeconds: 1, TimeoutSeconds: 5, FailureThreshold: 1}
	return c
}

func (r *renderer) agentPort() int32 {
	taken := func(port int32) bool {
		return r.declares(corev1.ContainerPort{ContainerPort: port, Protocol: corev1.ProtocolTCP})
	}
	if port := r.server.Spec.Agent.Port; port != 0 {
		if taken(port) {
			r.invalid("spec.agent.port is %d, which the pod already uses; choose another", port)
		}
		return port
	}
	port := int32(firstAgentPort)
	for taken(port) {
		port++
	}
	return port
}

func (r *renderer) agentConfig(view modelView, port int32) string {
	checks := r.server.Spec.ContinuousValidation
	config := agentconfig.Config{
		Port: port, StateDir: stateDir, Models: view.models, Mounts: view.mounts,
		Continuous:       ptr.Deref(checks.Enabled, true),
		Watch:            ptr.Deref(checks.Watch, true),
		FailureThreshold: ptr.Deref(checks.FailureThreshold, 1),
		Replace:          checks.Recovery != v1alpha1.RecoveryResume,
	}
	if checks.Interval != nil {
		config.Interval = checks.Interval.Duration
	}
	for i, model := range config.Models {
		if _, err := oms.PublicKeys([]byte(model.PublicKey)); err != nil {
			r.invalid("spec.models[%d].signer.publicKey: %v; paste the whole public key file, after `publicKey: |`", i, err)
		}
	}
	data, err := json.Marshal(config)
	if err != nil {
		r.invalid("spec.models: %v", err)
	}
	// The kubelet expands $(NAME) in a variable's value, and users' paths must stay as they are.
	text := strings.ReplaceAll(string(data), "$", `\u0024`)
	if len(text) > maxConfigBytes {
		r.invalid("spec.models takes %d KiB to describe, and the limit is %d KiB; list fewer keys or paths", len(text)>>10, maxConfigBytes>>10)
	}
	return text
}
