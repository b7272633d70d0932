package render

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/names"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
	"github.com/modelkeel/modelkeel/pkg/internal/server/workload"
)

// spareConnections are for the requests beyond maxWaiting, which need a connection to get their 503.
const spareConnections = 256

// meshDomains end the prefixes of the annotations that configure a service mesh, which the activator copies from the server's pods.
// It does not work behind a sidecar that takes its outgoing connections: that accepts them even when the server has no pod, so no request waits.
var meshDomains = []string{"istio.io", "linkerd.io", "kuma.io", "consul.hashicorp.com"}

// activatorSettings are what the activator has that the server's pods do not. A revision keeps them in [v1alpha1.AnnotationActivator].
type activatorSettings struct {
	agentapi.Activator
	Resources corev1.ResourceRequirements `json:"resources"`
}

// ActivatorMemory returns the least memory limit of an activator in which that many requests may wait.
func ActivatorMemory(maxWaiting int64) *resource.Quantity {
	return resource.NewQuantity(agentapi.ActivatorBaseBytes+(maxWaiting+spareConnections)*agentapi.BytesPerProxyConnection, resource.BinarySI)
}

func (r *renderer) activatorSettings() string {
	wanted := r.server.Spec.Proxy.Activator
	needed := *ActivatorMemory(int64(wanted.MaxWaiting))
	// A pod with an empty container is not Guaranteed, so the activator requests little.
	burstable := &corev1.PodSpec{Containers: make([]corev1.Container, 1)}
	resources := agentResources(burstable, r.main, r.server.Spec.Agent.Resources, agentSizes.withMemoryLimit(needed))
	if limit, limited := resources.Limits[corev1.ResourceMemory]; limited && limit.Cmp(needed) < 0 {
		resources.Limits[corev1.ResourceMemory] = needed
	}
	text, _ := json.Marshal(activatorSettings{agentapi.Activator{Timeout: wanted.Timeout.Duration, MaxWaiting: wanted.MaxWaiting}, resources}) // It cannot fail for this type.
	return string(text)
}

// Activator derives the activator's Deployment, and the Service that it forwards to, from one of a revision's
// workloads and its Service. It returns nil if the revision has no proxy. The Deployment has no count yet.
// For a revision without settings for an activator, it gives one that holds no requests and has the agent's resources.
func Activator(stable *workload.Workload, service *corev1.Service) manifest.Set {
	port, proxied := podstate.ProxiedPort(service, &stable.Template.Spec)
	if !proxied {
		return nil
	}
	var settings activatorSettings
	if json.Unmarshal([]byte(stable.Annotations[v1alpha1.AnnotationActivator]), &settings) != nil {
		settings = activatorSettings{Resources: podstate.Agent(&stable.Template.Spec).Resources}
	}
	server := stable.Object.GetLabels()[v1alpha1.LabelServer]
	selector := map[string]string{v1alpha1.LabelServer: server, v1alpha1.LabelRole: v1alpha1.RoleActivator}
	template := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: merged(stable.Template.Labels, selector), Annotations: merged(stable.Template.Annotations)},
		Spec:       activatorPod(&stable.Template.Spec, settings, port.TargetPort.StrVal),
	}
	if slices.ContainsFunc(template.Spec.Tolerations, admitsLostNode) {
		template.Spec.Affinity = awayFromPodsOf(server)
	}
	delete(template.Labels, v1alpha1.LabelPlacement)
	maps.DeleteFunc(template.Annotations, func(key, _ string) bool {
		prefix, _, _ := strings.Cut(key, "/")
		return !slices.ContainsFunc(meshDomains, func(domain string) bool { return strings.HasSuffix(prefix, domain) })
	})
	deployment := &appsv1.Deployment{
		TypeMeta:   workload.DeploymentKind,
		ObjectMeta: metav1.ObjectMeta{Name: names.Activator(server), Namespace: stable.Object.GetNamespace(), Labels: selector},
		Spec: appsv1.DeploymentSpec{
			Selector: &metav1.LabelSelector{MatchLabels: selector}, Template: template,
			Strategy: explicitStrategy(appsv1.DeploymentStrategy{}), RevisionHistoryLimit: new(int32(0)),
		},
	}
	port.Name = "" // A rename would refuse connections for a moment.
	direct := extraService(names.DirectService(service.Name), deployment, v1alpha1.RoleStable, port)
	direct.Spec.SessionAffinity, direct.Spec.SessionAffinityConfig = service.Spec.SessionAffinity, service.Spec.SessionAffinityConfig.DeepCopy()
	return manifest.Set{direct, deployment}
}

// admitsLostNode reports whether a toleration lets the scheduler choose a node that is not ready.
func admitsLostNode(t corev1.Toleration) bool {
	return slices.Contains([]string{"", corev1.TaintNodeUnreachable, corev1.TaintNodeNotReady}, t.Key) && (t.Effect == "" || t.Effect == corev1.TaintEffectNoSchedule)
}

// awayFromPodsOf prefers a node that has no pod of the server. A deleted pod stays on a lost node, so this keeps the next activator off that node.
func awayFromPodsOf(server string) *corev1.Affinity {
	pods := corev1.PodAffinityTerm{TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{v1alpha1.LabelServer: server}}}
	return &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
		PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{{Weight: 100, PodAffinityTerm: pods}},
	}}
}

// activatorPod has the same ports as the server's pods, so that the same network policies fit. It leaves out what would tie it to their nodes.
func activatorPod(server *corev1.PodSpec, settings activatorSettings, portName string) corev1.PodSpec {
	agent, ofServer := podstate.Agent(server), podstate.AgentConfig(server)
	config := agentapi.Config{Version: ofServer.Version, Port: ofServer.Port, StateDir: stateDir, Proxy: &agentapi.Proxy{
		Port: ofServer.Proxy.Port, IgnorePaths: ofServer.Proxy.IgnorePaths, SettingsFile: ofServer.Proxy.SettingsFile, Activator: &settings.Activator,
		StopDelay: ofServer.Proxy.StopDelay,
		// A request may wait, and then take as long as a server pod allows it.
		DrainTimeout: settings.Timeout.Round(time.Second) + cmp.Or(ofServer.Proxy.DrainTimeout, time.Duration(podstate.OwnGracePeriod(server))*time.Second),
	}}
	return corev1.PodSpec{
		Containers: []corev1.Container{{
			Name: v1alpha1.AgentName, Image: agent.Image, Command: []string{agentProgram},
			Env:             append(configEnv(new(renderer), config), resourceEnv(agentapi.EnvMemoryLimit, "", "limits.memory")),
			Ports:           append(slices.Clone(agent.Ports), corev1.ContainerPort{Name: portName, ContainerPort: config.Proxy.Port, Protocol: corev1.ProtocolTCP}),
			Resources:       settings.Resources,
			SecurityContext: agentSecurity(&corev1.PodSpec{}, &corev1.Container{}, nil),
			ReadinessProbe:  &corev1.Probe{ProbeHandler: httpGet(agentapi.PathReady, config.Port), PeriodSeconds: 1, TimeoutSeconds: 5},
			VolumeMounts:    []corev1.VolumeMount{settingsMount},

			TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		}},
		Volumes:                       []corev1.Volume{proxySettingsVolume()},
		ServiceAccountName:            server.ServiceAccountName,
		AutomountServiceAccountToken:  new(false),
		EnableServiceLinks:            new(false),
		ImagePullSecrets:              server.ImagePullSecrets,
		PriorityClassName:             server.PriorityClassName,
		NodeSelector:                  map[string]string{corev1.LabelOSStable: string(corev1.Linux)},
		Tolerations:                   withoutDeviceTolerations(server),
		TerminationGracePeriodSeconds: new(int64(config.Proxy.DrainTimeout/time.Second) + corev1.DefaultTerminationGracePeriodSeconds),
	}
}

// withoutDeviceTolerations drops the tolerations that are named for a resource of the server, such as nvidia.com/gpu. The activator must not keep such a node alive.
func withoutDeviceTolerations(server *corev1.PodSpec) []corev1.Toleration {
	return slices.DeleteFunc(slices.Clone(server.Tolerations), func(t corev1.Toleration) bool {
		return slices.ContainsFunc(server.Containers, func(c corev1.Container) bool {
			_, uses := c.Resources.Limits[corev1.ResourceName(t.Key)]
			return uses
		})
	})
}

// extraService returns a Service inside the cluster that goes with a Deployment, and selects the server's pods of one role.
func extraService(name string, deployment manifest.Object, selectedRole string, ports ...corev1.ServicePort) *corev1.Service {
	server := deployment.GetLabels()[v1alpha1.LabelServer]
	service := &corev1.Service{
		TypeMeta: manifest.ServiceKind,
		ObjectMeta: metav1.ObjectMeta{
			Name: name, Namespace: deployment.GetNamespace(), Labels: map[string]string{v1alpha1.LabelServer: server, v1alpha1.LabelRole: manifest.Role(deployment)},
		},
		Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeClusterIP, Selector: map[string]string{v1alpha1.LabelServer: server, v1alpha1.LabelRole: selectedRole}},
	}
	for _, port := range ports {
		port.NodePort = 0
		service.Spec.Ports = append(service.Spec.Ports, port)
	}
	return service
}
