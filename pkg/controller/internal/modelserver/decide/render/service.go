package render

import (
	"cmp"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/names"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
)

// Selector selects all pods of a server.
func Selector(server *v1alpha1.ModelServer) map[string]string {
	return map[string]string{v1alpha1.LabelServer: server.Name}
}

func (r *renderer) service(routes []route) *corev1.Service {
	wanted := r.server.Spec.Service
	if wanted.Type == v1alpha1.ServiceNone {
		return nil
	}
	name := names.Service(r.server)
	if len(validation.IsDNS1035Label(name)) > 0 {
		r.invalid("the Service cannot be named %q, as a Service's name starts with a letter; set spec.service.name", name)
	}
	service := &corev1.Service{
		TypeMeta: manifest.ServiceKind,
		ObjectMeta: metav1.ObjectMeta{
			Name: name, Namespace: r.server.Namespace,
			Labels: merged(wanted.Labels, Selector(r.server)), Annotations: merged(wanted.Annotations),
		},
		Spec: corev1.ServiceSpec{
			Type:                     corev1.ServiceType(cmp.Or(wanted.Type, v1alpha1.ServiceClusterIP)),
			Selector:                 Selector(r.server),
			SessionAffinity:          wanted.SessionAffinity,
			ExternalTrafficPolicy:    wanted.ExternalTrafficPolicy,
			LoadBalancerSourceRanges: wanted.LoadBalancerSourceRanges,
		},
	}
	if r.switches.Proxy {
		service.Spec.Selector[v1alpha1.LabelServiceBackend] = "true"
	}
	if wanted.Type == v1alpha1.ServiceHeadless {
		service.Spec.Type, service.Spec.ClusterIP = corev1.ServiceTypeClusterIP, corev1.ClusterIPNone
	}
	for _, route := range routes {
		service.Spec.Ports = append(service.Spec.Ports, corev1.ServicePort{
			Name: route.Name, Port: route.Port, NodePort: route.NodePort, AppProtocol: route.AppProtocol,
			Protocol: podstate.Protocol(route.target), TargetPort: intstr.FromString(route.target.Name),
		})
	}
	return service
}

// addRolloutDefaults keeps requests from reaching a pod that is not yet listening, or has stopped listening.
func (r *renderer) addRolloutDefaults(routes []route) {
	r.addPreStopSleep(r.main) // Requests may also reach it through a proxy in the pod, or a Service of the user's own.
	for _, route := range routes {
		r.addPreStopSleep(route.container)
	}
	if len(routes) == 0 {
		return
	}
	if first := routes[0]; first.container.ReadinessProbe == nil && !first.guessed && podstate.Protocol(first.target) == corev1.ProtocolTCP {
		first.container.ReadinessProbe = &corev1.Probe{
			ProbeHandler:  corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(first.target.ContainerPort)}},
			PeriodSeconds: 2,
		}
		r.defaultProbe = first.container.Name
	}
}

// addPreStopSleep delays a container's SIGTERM, but leaves it at least half of the grace period to stop in.
func (r *renderer) addPreStopSleep(c *corev1.Container) {
	grace := ptr.Deref(r.template.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
	seconds := min(int64(agentapi.StopDelay/time.Second), grace/2)
	if seconds <= 0 || r.drains || hasPreStopHook(c) {
		return
	}
	c.Lifecycle = cmp.Or(c.Lifecycle, &corev1.Lifecycle{})
	c.Lifecycle.PreStop = &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: seconds}}
}

func hasPreStopHook(c *corev1.Container) bool {
	return c.Lifecycle != nil && c.Lifecycle.PreStop != nil
}

// URL returns the address of a rendered Service's first port, given the template of its pods.
func URL(service *corev1.Service, pod *corev1.PodSpec) string {
	if len(service.Spec.Ports) == 0 {
		return ""
	}
	first := service.Spec.Ports[0]
	scheme, port := "http", first.Port
	if ptr.Deref(first.AppProtocol, first.Name) == "https" {
		scheme = "https"
	}
	if service.Spec.ClusterIP == corev1.ClusterIPNone {
		// Its name resolves to the pods, so nothing maps the port.
		port = cmp.Or(podstate.TargetNumber(first, pod), port)
	}
	return fmt.Sprintf("%s://%s.%s.svc:%d", scheme, service.Name, service.Namespace, port)
}
