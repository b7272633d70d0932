package podstate

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Protocol returns the port's protocol. A template may leave it out.
func Protocol(port corev1.ContainerPort) corev1.Protocol {
	return cmp.Or(port.Protocol, corev1.ProtocolTCP)
}

// TargetNumber returns the number that a port of a Service leads to on a pod, or 0 if the pod lacks the target's name.
func TargetNumber(port corev1.ServicePort, pod *corev1.PodSpec) int32 {
	if port.TargetPort.Type == intstr.Int {
		return port.TargetPort.IntVal
	}
	for _, c := range pod.Containers {
		for _, declared := range c.Ports {
			if declared.Name == port.TargetPort.StrVal && Protocol(declared) == port.Protocol {
				return declared.ContainerPort
			}
		}
	}
	return 0
}

// ProxiedPort returns the port of a Service that leads to the proxy of pods with the given spec.
// It gives the target by name, even if the Service gives it by number.
func ProxiedPort(service *corev1.Service, pod *corev1.PodSpec) (_ corev1.ServicePort, found bool) {
	proxy := AgentConfig(pod).Proxy
	for _, c := range pod.Containers {
		for _, declared := range c.Ports {
			name, number := intstr.FromString(declared.Name), intstr.FromInt32(declared.ContainerPort)
			i := slices.IndexFunc(service.Spec.Ports, func(p corev1.ServicePort) bool { return p.TargetPort == name || p.TargetPort == number })
			if proxy != nil && declared.ContainerPort == proxy.Port && i >= 0 {
				port := service.Spec.Ports[i]
				port.TargetPort = name
				return port, true
			}
		}
	}
	return corev1.ServicePort{}, false
}

// PortName returns the name of a pod's TCP port, or "".
func PortName(pod *corev1.PodSpec, number int32) string {
	for _, c := range pod.Containers {
		for _, p := range c.Ports {
			if p.ContainerPort == number && Protocol(p) == corev1.ProtocolTCP {
				return p.Name
			}
		}
	}
	return ""
}
