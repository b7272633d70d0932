package render

import (
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/names"
)

const (
	// agentHome is the only folder that the agent needs for itself. The server's mounts may be anywhere else.
	agentHome    = "/modelkeel"
	agentProgram = agentHome + "/bin/agent"
	stateDir     = agentHome + "/state"
	signersDir   = agentHome + "/signers"
	tokenDir     = "/var/run/secrets/kubernetes.io/serviceaccount" //nolint:gosec // A path, not a credential.

	stateVolume          = "modelkeel-state"
	signersVolume        = "modelkeel-signers"
	mountPointsContainer = "modelkeel-mounts"

	firstAgentPort = 9913
	// maxConfigBytes keeps the agent's settings within Linux's 128 KiB for one variable.
	maxConfigBytes = 120 << 10
)

// ourContainers run the agent's image.
var ourContainers = []string{v1alpha1.AgentName, mountPointsContainer, v1alpha1.FetcherName}

var (
	// A mount at this path keeps Kubernetes from putting the pod's token there.
	maskToken    = corev1.VolumeMount{Name: stateVolume, MountPath: tokenDir, ReadOnly: true}
	signersMount = corev1.VolumeMount{Name: signersVolume, MountPath: signersDir, ReadOnly: true}
)

// addAgent adds the sidecar after the user's init containers, so that a downloader runs first.
func (r *renderer) addAgent(routes []route) {
	pod := &r.template.Spec
	for _, c := range slices.Concat(pod.InitContainers, pod.Containers) {
		// A pod that fetches nothing may have a container of the fetcher's name.
		if slices.Contains(ourContainers, c.Name) && (c.Name != v1alpha1.FetcherName || r.hasSource()) {
			r.invalid("the container name %q is reserved; rename that container", c.Name)
		}
	}
	if len(r.server.Spec.Models) == 0 && !r.switches.Proxy && r.leader == nil {
		return
	}
	for _, v := range pod.Volumes {
		if v.Name == stateVolume || v.Name == signersVolume || v.Name == settingsVolume && r.switches.Proxy {
			r.invalid("the volume name %q is reserved; rename that volume", v.Name)
		}
	}
	fetched := r.addSources()
	m, port := r.mountsForModels(fetched), r.agentPort()
	config := r.agentConfig(m, port)
	config.Proxy, config.Group = r.addProxy(routes, port), r.groupConfig()
	config.Gates = r.addGates(routes, port, config.Proxy)
	base := corev1.Container{
		Image: r.agentImage, Command: []string{agentProgram},
		Resources:       agentResources(pod, r.main, r.server.Spec.Agent.Resources, r.agentSizes()),
		SecurityContext: agentSecurity(pod, r.main, r.server.Spec.Agent.SecurityContext),
	}
	base.Env, base.EnvFrom = envFor(m.fromServer, r.main)
	config.SignersDir = r.addSignersVolume()
	pinMounts := r.addPinsVolume()
	r.addFetcher(fetched, base, config, pinMounts)

	if m.needsMountPoints() {
		job := *base.DeepCopy()
		job.Name, job.Args = mountPointsContainer, []string{agentapi.ArgExit}
		job.VolumeMounts = append(slices.Clone(m.fromServer), maskToken)
		pod.InitContainers = append(pod.InitContainers, job)
	}
	agent := asSidecar(base, port)
	agent.VolumeMounts = append(m.readOnly(), maskToken, corev1.VolumeMount{Name: stateVolume, MountPath: stateDir})
	if config.SignersDir != "" {
		agent.VolumeMounts = append(agent.VolumeMounts, signersMount)
	}
	agent.VolumeMounts = append(agent.VolumeMounts, pinMounts...)
	agent.Env = slices.Concat(agent.Env, m.subPathEnv, configEnv(r, config))
	if config.Proxy != nil {
		r.equipForProxy(&agent)
	}
	if config.Proxy != nil || config.Group != nil {
		allowBesideActivator(pod.Affinity)
		r.addDrainHooks(&agent, config)
	}
	agent.Env = append(agent.Env, resourceEnv(agentapi.EnvMemoryLimit, "", "limits.memory"))
	pod.InitContainers = append(pod.InitContainers, agent)
	r.tellFetcherOfStorage(fetched)
	pod.Volumes = append(pod.Volumes, corev1.Volume{Name: stateVolume, VolumeSource: corev1.VolumeSource{
		// In memory, since a full disk must not lose a marker file, and since the cluster autoscaler does not remove nodes with local data.
		EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory, SizeLimit: new(resource.MustParse("1Mi"))},
	}})
}

func asSidecar(c corev1.Container, port int32) corev1.Container {
	c.Name, c.RestartPolicy = v1alpha1.AgentName, new(corev1.ContainerRestartPolicyAlways)
	c.Ports = []corev1.ContainerPort{{Name: v1alpha1.AgentName, ContainerPort: port, Protocol: corev1.ProtocolTCP}}
	// The readiness probe is the revocation. Its timeout allows for a throttled agent on a busy node.
	c.ReadinessProbe = &corev1.Probe{ProbeHandler: httpGet(agentapi.PathReady, port), PeriodSeconds: 1, TimeoutSeconds: 5, FailureThreshold: 1}
	// The startup probe keeps the server from starting until its models verify, and never gives up. It runs a command because Istio
	// rewrites every other kind of probe to go through its proxy, and a classic sidecar starts only after this probe has passed.
	c.StartupProbe = &corev1.Probe{
		ProbeHandler:  corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{agentProgram, agentapi.ArgStartupProbe, strconv.Itoa(int(port))}}},
		PeriodSeconds: 1, TimeoutSeconds: agentapi.StartupWaitSeconds, FailureThreshold: math.MaxInt32,
	}
	return c
}

func httpGet(path string, port int32) corev1.ProbeHandler {
	return corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: path, Port: intstr.FromInt32(port)}}
}

func (r *renderer) agentPort() int32 {
	port := r.server.Spec.Agent.Port
	if port == 0 {
		return r.freePort(firstAgentPort)
	}
	if r.freePort(port) != port {
		r.invalid("spec.agent.port is %d, which the pod already uses; choose another", port)
	}
	return port
}

// freePort returns the first port, starting at the given one, that no container declares.
func (r *renderer) freePort(port int32) int32 {
	for r.declares(corev1.ContainerPort{ContainerPort: port, Protocol: corev1.ProtocolTCP}) {
		port++
	}
	return port
}

// addSignersVolume gives the pod the named signers, and returns the folder that they are mounted at if there are any.
// The template has only their names, so that no revision can bring back a withdrawn key.
func (r *renderer) addSignersVolume() (dir string) {
	signers := names.Signers(r.server)
	if len(signers) == 0 {
		return ""
	}
	metav1.SetMetaDataAnnotation(&r.template.ObjectMeta, v1alpha1.AnnotationSigners, strings.Join(signers, " "))
	r.template.Spec.Volumes = append(r.template.Spec.Volumes, corev1.Volume{Name: signersVolume, VolumeSource: corev1.VolumeSource{
		ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: names.SignersCopy(r.server.Name)}},
	}})
	return signersDir
}

func (r *renderer) agentConfig(m modelMounts, port int32) agentapi.Config {
	checks := r.server.Spec.ContinuousValidation
	config := agentapi.Config{
		Version: agentapi.Version2, Port: port, StateDir: stateDir, Models: m.models, Mounts: m.described,
		Continuous:       ptr.Deref(checks.Enabled, true),
		Watch:            ptr.Deref(checks.Watch, true),
		FailureThreshold: ptr.Deref(checks.FailureThreshold, 1),
		Replace:          checks.Recovery != v1alpha1.RecoveryResume,
	}
	if checks.Interval != nil {
		config.Interval = checks.Interval.Duration
	}
	for i, model := range config.Models {
		if _, err := model.Trust(); err != nil && model.SignerName == "" && !model.Unsigned {
			r.invalid("spec.models[%d].signer.%v; paste a whole file, after `|`", i, err)
		}
	}
	return config
}

// configEnv returns the variables that the agent and the fetcher start from.
func configEnv[C agentapi.Config | agentapi.FetchConfig](r *renderer, config C) []corev1.EnvVar {
	data, err := json.Marshal(config)
	if err != nil {
		r.invalid("spec.models: %v", err)
	}
	// The kubelet expands $(NAME) in a variable's value, and users' paths must stay as they are.
	text := strings.ReplaceAll(string(data), "$", `\u0024`)
	if len(text) > maxConfigBytes {
		r.invalid("spec.models takes %d KiB to describe, and the limit is %d KiB; list fewer keys or paths, or use named signers", len(text)>>10, maxConfigBytes>>10)
	}
	return []corev1.EnvVar{
		{Name: agentapi.EnvConfig, Value: text},
		{Name: agentapi.EnvPodUID, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: "metadata.uid"}}},
	}
}

// resourceEnv returns a variable with a container's request or limit, in bytes. An empty container is the variable's own.
func resourceEnv(name, container, field string) corev1.EnvVar {
	return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{
		ResourceFieldRef: &corev1.ResourceFieldSelector{ContainerName: container, Resource: field, Divisor: resource.MustParse("1")},
	}}
}
