package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
)

const (
	defaultPort = 8080
	// mainPortName does not contain the number, so that old and new pods can differ in it.
	mainPortName = "modelkeel"
)

// route is a port of the Service and where it leads.
type route struct {
	v1alpha1.ServicePort
	// target has a name that is declared on a regular container.
	target corev1.ContainerPort
	// container is the one that listens there.
	container *corev1.Container
	// guessed is true if the user never gave the target's number.
	guessed bool
}

// routes resolves the Service's ports and gives each target a name. As far as
// it can, it changes the pod in ways that do not depend on the Service, so
// that a change to the Service alone restarts nothing.
func (r *renderer) routes() []route {
	r.port = corev1.ContainerPort{ContainerPort: cmp.Or(r.server.Spec.Port, defaultPort), Protocol: corev1.ProtocolTCP}
	if r.server.Spec.Port == 0 && len(r.main.Ports) > 0 {
		r.port = r.main.Ports[0]
	}
	guessed := r.server.Spec.Port == 0 && !r.declares(r.port)
	wanted := r.server.Spec.Service.Ports
	if len(wanted) == 0 {
		wanted = r.defaultServicePorts()
	}
	for _, c := range r.template.Spec.Containers {
		for i := range c.Ports {
			if !isRepeated(c.Ports, i) {
				c.Ports[i].Name = cmp.Or(c.Ports[i].Name, r.nameFor(c.Ports[i]))
			}
		}
	}
	r.ensureDeclared(r.port)
	if r.server.Spec.Service.Type == v1alpha1.ServiceNone {
		return nil
	}

	var routes []route
	for _, port := range wanted {
		target, ok := r.targetOf(port)
		if !ok {
			continue
		}
		route := route{ServicePort: port, guessed: guessed && port.TargetPort == nil && samePort(target, r.port)}
		route.container, route.target = r.ensureDeclared(target)
		r.checkNameIsUnique(route.target)
		routes = append(routes, route)
	}
	return routes
}

// GuessedPort returns the port that the server's Service leads to although the spec does not give it, or 0.
func GuessedPort(server *v1alpha1.ModelServer) int32 {
	if slices.ContainsFunc(routesOf(server), func(route route) bool { return route.guessed }) {
		return defaultPort
	}
	return 0
}

// routesOf returns the routes of a server's Service without rendering its pods.
func routesOf(server *v1alpha1.ModelServer) []route {
	r := &renderer{server: server, template: server.Spec.Template}
	r.template.Spec.Containers = slices.Clone(r.template.Spec.Containers)
	for i, c := range r.template.Spec.Containers {
		r.template.Spec.Containers[i].Ports = slices.Clone(c.Ports) // routes names ports, and adds some.
	}
	if !r.findMain() {
		return nil
	}
	return r.routes()
}

func (r *renderer) defaultServicePorts() []v1alpha1.ServicePort {
	if len(r.main.Ports) == 0 {
		return []v1alpha1.ServicePort{{Port: r.port.ContainerPort}}
	}
	var ports []v1alpha1.ServicePort
	for i, p := range r.main.Ports {
		if isRepeated(r.main.Ports, i) {
			continue
		}
		if p.Name == "" && len(r.main.Ports) > 1 {
			p.Name = numberedName(p)
		}
		ports = append(ports, v1alpha1.ServicePort{Name: p.Name, Port: p.ContainerPort, Protocol: p.Protocol})
	}
	return ports
}

// targetOf returns the number and protocol that a port of the Service leads to.
func (r *renderer) targetOf(port v1alpha1.ServicePort) (corev1.ContainerPort, bool) {
	target := corev1.ContainerPort{ContainerPort: port.Port, Protocol: port.Protocol}
	switch {
	case port.TargetPort == nil:
		if !r.declares(target) {
			target.ContainerPort = r.port.ContainerPort
		}
	case port.TargetPort.Type == intstr.Int:
		target.ContainerPort = port.TargetPort.IntVal
	default:
		name := port.TargetPort.StrVal
		c, declared := r.findPort(func(p corev1.ContainerPort) bool {
			return p.Name == name && podstate.Protocol(p) == podstate.Protocol(target)
		})
		if c == nil {
			r.invalid("spec.service.ports: port %d has the targetPort %q, but no container declares a %s port of that name; "+
				"declare it, or give a number", port.Port, name, podstate.Protocol(target))
		}
		return declared, c != nil
	}
	return target, true
}

// ensureDeclared returns the container that listens on a port, and the port's
// declaration on a regular container. If there is none it adds one to the
// server: before Kubernetes 1.33, a Service does not see a native sidecar's port names.
func (r *renderer) ensureDeclared(port corev1.ContainerPort) (*corev1.Container, corev1.ContainerPort) {
	isPort := func(p corev1.ContainerPort) bool { return samePort(p, port) }
	listener := r.main
	for _, sidecar := range r.nativeSidecars() {
		if slices.ContainsFunc(sidecar.Ports, isPort) {
			listener = sidecar
		}
	}
	for _, c := range r.regularContainers() {
		if i := slices.IndexFunc(c.Ports, isPort); i >= 0 {
			if listener == r.main {
				listener = c
			}
			return listener, c.Ports[i]
		}
	}
	declared := corev1.ContainerPort{Name: r.nameFor(port), ContainerPort: port.ContainerPort, Protocol: podstate.Protocol(port)}
	r.main.Ports = append(r.main.Ports, declared)
	return listener, declared
}

// checkNameIsUnique is needed because a Service takes the first port of a name, in whichever container.
func (r *renderer) checkNameIsUnique(target corev1.ContainerPort) {
	for _, c := range r.template.Spec.Containers {
		for _, p := range c.Ports {
			if p.Name != target.Name || podstate.Protocol(p) != podstate.Protocol(target) {
				continue
			}
			if !samePort(p, target) {
				r.invalid("the Service leads to port %d by its name %q, but container %q has that name for port %d; rename one of them",
					target.ContainerPort, target.Name, c.Name, p.ContainerPort)
			}
			return
		}
	}
}

func (r *renderer) declares(port corev1.ContainerPort) bool {
	c, _ := r.findPort(func(p corev1.ContainerPort) bool { return samePort(p, port) })
	return c != nil
}

func (r *renderer) findPort(match func(corev1.ContainerPort) bool) (*corev1.Container, corev1.ContainerPort) {
	for _, c := range append(r.regularContainers(), r.nativeSidecars()...) {
		if i := slices.IndexFunc(c.Ports, match); i >= 0 {
			return c, c.Ports[i]
		}
	}
	return nil, corev1.ContainerPort{}
}

// regularContainers returns the containers that are not init containers, with the server first.
func (r *renderer) regularContainers() []*corev1.Container {
	containers := []*corev1.Container{r.main}
	for i := range r.template.Spec.Containers {
		if c := &r.template.Spec.Containers[i]; c != r.main {
			containers = append(containers, c)
		}
	}
	return containers
}

func (r *renderer) nativeSidecars() []*corev1.Container {
	var sidecars []*corev1.Container
	for i := range r.template.Spec.InitContainers {
		if c := &r.template.Spec.InitContainers[i]; c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways {
			sidecars = append(sidecars, c)
		}
	}
	return sidecars
}

func (r *renderer) nameFor(port corev1.ContainerPort) string {
	if samePort(port, r.port) {
		return mainPortName
	}
	return "mk-" + numberedName(port)
}

func numberedName(port corev1.ContainerPort) string {
	return fmt.Sprintf("%s-%d", strings.ToLower(string(podstate.Protocol(port))), port.ContainerPort)
}

func samePort(a, b corev1.ContainerPort) bool {
	return a.ContainerPort == b.ContainerPort && podstate.Protocol(a) == podstate.Protocol(b)
}

// isRepeated reports whether the port at the index was declared before. Users do that to give a port a second name.
func isRepeated(ports []corev1.ContainerPort, index int) bool {
	return slices.ContainsFunc(ports[:index], func(p corev1.ContainerPort) bool { return samePort(p, ports[index]) })
}
