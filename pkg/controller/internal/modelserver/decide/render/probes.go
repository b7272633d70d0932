package render

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// completeProbes fills in each port that was left out. The stored spec never gets it, so it follows later changes.
func (r *renderer) completeProbes() {
	for _, c := range append(r.regularContainers(), r.nativeSidecars()...) {
		port := r.port.ContainerPort
		if c != r.main && len(c.Ports) > 0 {
			port = c.Ports[0].ContainerPort
		}
		r.completeProbe(c, "readinessProbe", c.ReadinessProbe, port)
		r.completeProbe(c, "livenessProbe", c.LivenessProbe, port)
		r.completeProbe(c, "startupProbe", c.StartupProbe, port)
	}
}

func (r *renderer) completeProbe(c *corev1.Container, field string, probe *corev1.Probe, fallback int32) {
	var port *intstr.IntOrString
	switch {
	case probe == nil:
		return
	case probe.HTTPGet != nil:
		port = &probe.HTTPGet.Port
	case probe.TCPSocket != nil:
		port = &probe.TCPSocket.Port
	case probe.GRPC != nil && probe.GRPC.Port == 0:
		probe.GRPC.Port = fallback
	}
	switch {
	case port == nil:
	case *port == intstr.IntOrString{}:
		*port = intstr.FromInt32(fallback)
	case port.Type == intstr.String && !slices.ContainsFunc(c.Ports, func(p corev1.ContainerPort) bool { return p.Name == port.StrVal }):
		r.invalid("the %s of container %q uses the port %q, which that container does not declare; declare it, give a number, or leave it out",
			field, c.Name, port.StrVal)
	}
}
