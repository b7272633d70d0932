package render

import (
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
)

// addGates moves the name of each TCP port behind the Service to a port of the agent. The Service
// goes by that name, so it does not change, and pods with and without a gate can serve side by side.
// The proxy, which may be nil, does the same for its own port.
func (r *renderer) addGates(routes []route, agentPort int32, proxy *agentapi.Proxy) (gates []agentapi.Gate) {
	if !r.cutsConnections() {
		return nil
	}
	port := agentPort
	for _, route := range routes {
		target := route.target
		proxied := proxy != nil && proxy.Target == target.ContainerPort
		if podstate.Protocol(target) != corev1.ProtocolTCP || proxied || slices.ContainsFunc(gates, func(g agentapi.Gate) bool { return g.Target == target.ContainerPort }) {
			continue
		}
		port = r.freePort(port + 1)
		if port > math.MaxUint16 {
			r.invalid("spec.agent.port is %d, which leaves no ports after it for cutConnections; choose a lower one", agentPort)
			return nil
		}
		gates = append(gates, agentapi.Gate{Port: port, Target: target.ContainerPort})
		r.leadThroughAgent(target, port)
	}
	return gates
}

func (r *renderer) cutsConnections() bool {
	return r.switches.CutConnections && len(r.server.Spec.Models) > 0
}

// leadThroughAgent gives the name of a container's port to a port of the agent.
func (r *renderer) leadThroughAgent(target corev1.ContainerPort, port int32) {
	for _, c := range r.regularContainers() {
		if i := slices.IndexFunc(c.Ports, func(p corev1.ContainerPort) bool { return samePort(p, target) && p.Name == target.Name }); i >= 0 {
			unnamePort(c, i)
			c.Ports = append(c.Ports, corev1.ContainerPort{Name: target.Name, ContainerPort: port, Protocol: corev1.ProtocolTCP})
			// A client of the node's port must not bypass the agent either. On the host's network the two numbers must be equal.
			if !r.template.Spec.HostNetwork {
				own, moved := &c.Ports[i], &c.Ports[len(c.Ports)-1]
				moved.HostIP, moved.HostPort, own.HostIP, own.HostPort = own.HostIP, own.HostPort, "", 0
			}
		}
	}
}

// unnamePort takes the name of a port away. It keeps probes and hooks on the container's own port: they must reach it while the gate is closed.
func unnamePort(c *corev1.Container, index int) {
	own := c.Ports[index]
	c.Ports[index].Name = ""

	keep := func(get *corev1.HTTPGetAction, tcp *corev1.TCPSocketAction) {
		if get != nil && get.Port.StrVal == own.Name {
			get.Port = intstr.FromInt32(own.ContainerPort)
		}
		if tcp != nil && tcp.Port.StrVal == own.Name {
			tcp.Port = intstr.FromInt32(own.ContainerPort)
		}
	}
	for _, probe := range []*corev1.Probe{c.ReadinessProbe, c.LivenessProbe, c.StartupProbe} {
		if probe != nil {
			keep(probe.HTTPGet, probe.TCPSocket)
		}
	}
	if c.Lifecycle != nil {
		for _, hook := range []*corev1.LifecycleHandler{c.Lifecycle.PostStart, c.Lifecycle.PreStop} {
			if hook != nil {
				keep(hook.HTTPGet, hook.TCPSocket)
			}
		}
	}
}
