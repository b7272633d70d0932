package render

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
)

const (
	settingsVolume = "modelkeel-proxy"
	settingsDir    = agentHome + "/proxy"
	settingsFile   = "settings"
)

var (
	settingsMount = corev1.VolumeMount{Name: settingsVolume, MountPath: settingsDir, ReadOnly: true}
	// tlsProtocols are the values of appProtocol, and the names of ports, that stand for TLS.
	tlsProtocols = []string{"https", "tls", "grpcs", "wss", "kubernetes.io/wss"}
)

// proxiedRoute returns the port of the Service that the proxy is for.
func (r *renderer) proxiedRoute(routes []route) (_ route, found bool) {
	wanted := r.server.Spec.Proxy.Port
	i := slices.IndexFunc(routes, func(route route) bool {
		return wanted == nil || wanted.String() == route.Name || wanted.String() == strconv.Itoa(int(route.Port))
	})
	if i < 0 || !r.switches.Proxy {
		return route{}, false
	}
	return routes[i], true
}

// whyNotProxied says why the proxy cannot serve a port of the Service, or is empty if it can.
func whyNotProxied(route route) string {
	switch {
	case podstate.Protocol(route.target) != corev1.ProtocolTCP:
		return fmt.Sprintf("is %s; set spec.proxy.port to one that carries HTTP", podstate.Protocol(route.target))
	case slices.Contains(tlsProtocols, strings.ToLower(ptr.Deref(route.AppProtocol, route.Name))):
		return "carries TLS, so the proxy could not read its requests; set spec.proxy.port to one without TLS, or end TLS at a gateway or a mesh"
	}
	return ""
}

// addProxy leads one port of the Service to the agent, in the same way as [renderer.addGates]. It returns nil if there is to be no proxy.
func (r *renderer) addProxy(routes []route, agentPort int32) *agentapi.Proxy {
	wanted := r.server.Spec.Proxy
	// An InferencePool's endpoint picker has already chosen the pod.
	if wanted.AffinityHeader == "" && slices.ContainsFunc(r.server.Spec.Addons, func(a v1alpha1.Addon) bool { return a.Name == "inferencepool" }) {
		wanted.Balancing = cmp.Or(wanted.Balancing, v1alpha1.BalancingOff)
	}
	route, found := r.proxiedRoute(routes)
	port := r.freePort(agentPort + 1)
	switch {
	case !r.switches.Proxy || len(r.faults) > 0:
		return nil
	case !found:
		r.invalid("spec.proxy.port is %q, but the Service's ports are %s; name one of them", wanted.Port.String(), describePorts(routes))
	case whyNotProxied(route) != "":
		r.invalid("the proxy is for port %d of the Service, which %s", route.Port, whyNotProxied(route))
	case wanted.AffinityHeader != "" && wanted.Balancing == v1alpha1.BalancingOff:
		r.invalid("spec.proxy.affinityHeader needs balancing, since a request must be passed to its pod; remove it, or spec.proxy.balancing")
	case port > math.MaxUint16:
		r.invalid("spec.agent.port is %d, which leaves no port after it for the proxy; choose a lower one", agentPort)
	}
	if len(r.faults) > 0 {
		return nil
	}
	r.leadThroughAgent(route.target, port)
	// A guessed port is probed too, or the server would be ready while the proxy answered every request with 502.
	if (r.defaultProbe != "" || route.container.ReadinessProbe == nil) && samePort(route.target, routes[0].target) {
		route.container.ReadinessProbe = &corev1.Probe{ProbeHandler: httpGet(agentapi.PathLoaded, agentPort), PeriodSeconds: 2, TimeoutSeconds: 5}
	}
	config := &agentapi.Proxy{
		Port: port, Target: route.target.ContainerPort, HangTimeout: wanted.HangTimeout.Duration, IgnorePaths: wanted.IgnorePaths,
		CutConnections: r.cutsConnections(), SettingsFile: settingsDir + "/" + settingsFile,
		DigestHeader: wanted.DigestHeader, AccessLog: wanted.AccessLog, AffinityHeader: wanted.AffinityHeader, MaxConcurrency: wanted.MaxConcurrency,
	}
	if wanted.Balancing != v1alpha1.BalancingAuto {
		config.Balancing = string(wanted.Balancing)
	}
	if r.stopDelay != agentapi.StopDelay {
		config.StopDelay = r.stopDelay
	}
	if r.drains {
		// A longer delay leaves the last request no less time to finish.
		config.DrainTimeout = (wanted.DrainTimeout.Duration + max(0, r.stopDelay-agentapi.StopDelay)).Round(time.Second)
	}
	return config
}

func describePorts(routes []route) string {
	var ports []string
	for _, route := range routes {
		ports = append(ports, strings.TrimSuffix(fmt.Sprintf("%d (%s)", route.Port, route.Name), " ()"))
	}
	return strings.Join(ports, ", ")
}

// equipForProxy gives the agent and its pod what the proxy needs beside its port.
func (r *renderer) equipForProxy(agent *corev1.Container) {
	pod := &r.template.Spec
	r.template.Labels = merged(r.template.Labels, map[string]string{v1alpha1.LabelRole: v1alpha1.RoleStable, v1alpha1.LabelServiceBackend: "true"})
	delete(r.template.Annotations, v1alpha1.AnnotationProxySettings)
	pod.Volumes = append(pod.Volumes, proxySettingsVolume())
	agent.VolumeMounts = append(agent.VolumeMounts, settingsMount)
	agent.Env = append(agent.Env, corev1.EnvVar{Name: agentapi.EnvPodIP, ValueFrom: &corev1.EnvVarSource{
		FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: "status.podIP"},
	}})
}

// proxySettingsVolume shows an annotation of the pod as a file, so that the controller can tell the proxy something without a credential.
func proxySettingsVolume() corev1.Volume {
	return corev1.Volume{Name: settingsVolume, VolumeSource: corev1.VolumeSource{DownwardAPI: &corev1.DownwardAPIVolumeSource{
		Items: []corev1.DownwardAPIVolumeFile{{
			Path: settingsFile, FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: "metadata.annotations['" + v1alpha1.AnnotationProxySettings + "']"},
		}},
	}}}
}

// addDrainHooks delays SIGTERM for every regular container, as a request may need any of them. Native sidecars stop after those.
func (r *renderer) addDrainHooks(agent *corev1.Container, config agentapi.Config) {
	// A worker that does not drain must still tell its leader that it stops.
	if r.drains || r.leader != nil {
		agent.Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{
			Exec: &corev1.ExecAction{Command: []string{agentProgram, agentapi.ArgStopping, config.StateDir}},
		}}
	}
	if !r.drains {
		return
	}
	pod, agentPort, timeout := &r.template.Spec, config.Port, config.DrainTimeout()
	ownGrace := ptr.Deref(pod.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
	pod.TerminationGracePeriodSeconds = new(ownGrace + int64(timeout/time.Second))
	for _, c := range r.regularContainers() {
		if !hasPreStopHook(c) {
			c.Lifecycle = cmp.Or(c.Lifecycle, &corev1.Lifecycle{})
			c.Lifecycle.PreStop = &corev1.LifecycleHandler{HTTPGet: httpGet(agentapi.PathDrain, agentPort).HTTPGet}
		}
	}
	// A container that a probe kills will not finish its requests.
	for _, c := range append(r.regularContainers(), r.nativeSidecars()...) {
		for _, probe := range []*corev1.Probe{c.LivenessProbe, c.StartupProbe} {
			if probe != nil {
				probe.TerminationGracePeriodSeconds = cmp.Or(probe.TerminationGracePeriodSeconds, new(max(ownGrace, 1)))
			}
		}
	}
}

// allowBesideActivator is needed because the activator has the template's labels. A rule of one pod for each node would keep the server off its node.
func allowBesideActivator(affinity *corev1.Affinity) {
	if affinity == nil || affinity.PodAntiAffinity == nil {
		return
	}
	for _, term := range affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
		if selector := term.LabelSelector; selector != nil {
			selector.MatchExpressions = append(selector.MatchExpressions, metav1.LabelSelectorRequirement{
				Key: v1alpha1.LabelRole, Operator: metav1.LabelSelectorOpNotIn, Values: []string{v1alpha1.RoleActivator},
			})
		}
	}
}
