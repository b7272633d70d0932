package render

import (
	"slices"

	"k8s.io/utils/ptr"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
	"github.com/modelkeel/modelkeel/pkg/internal/server/workload"
)

// Switches are the two settings that put the agent in front of the server, with their defaults filled in.
// No schema can default them, since each default depends on the Service, and on what the server already runs.
type Switches struct{ Proxy, CutConnections bool }

// DefaultSwitches returns the switches that a new server with this spec gets.
func DefaultSwitches(server *v1alpha1.ModelServer) Switches {
	spec := &server.Spec
	possible := !spec.Template.Spec.HostNetwork && spec.Service.Type != v1alpha1.ServiceHeadless && spec.Service.Type != v1alpha1.ServiceNone
	return Switches{
		// A proxy.port that cannot be proxied is reported as invalid, since the user has asked for it.
		Proxy:          ptr.Deref(spec.Proxy.Enabled, possible && (spec.Proxy.Port != nil || canProxyFirstPort(server))),
		CutConnections: ptr.Deref(spec.ContinuousValidation.CutConnections, possible && len(spec.Models) > 0),
	}
}

// SwitchesOf returns the switches of a server that has the given workloads.
//
// Each switch moves a port, which a client's egress rule or a mesh's policy may not allow. So a server
// that runs without the proxy keeps its ports until its manifest sets proxy.enabled either way.
func SwitchesOf(server *v1alpha1.ModelServer, running workload.List) Switches {
	if FollowsDefaults(running) {
		return DefaultSwitches(server)
	}
	return withoutProxy(server, podstate.AgentConfig(&running[0].Template.Spec).CutsConnections())
}

// FollowsDefaults reports whether a server with the given workloads gets the defaults of a new server.
func FollowsDefaults(running workload.List) bool {
	return len(running) == 0 || manifest.Role(running[0].Template) != "" || running[0].Annotations[v1alpha1.AnnotationFollowsDefaults] != ""
}

// PossibleSwitches returns all that [SwitchesOf] may return for a spec.
func PossibleSwitches(server *v1alpha1.ModelServer) []Switches {
	return slices.Compact([]Switches{DefaultSwitches(server), withoutProxy(server, true), withoutProxy(server, false)})
}

// withoutProxy returns the switches of a server whose pods have no proxy, and have gates or not.
func withoutProxy(server *v1alpha1.ModelServer, hasGates bool) Switches {
	switches := DefaultSwitches(server)
	if server.Spec.Proxy.Enabled != nil {
		return switches
	}
	return Switches{CutConnections: ptr.Deref(server.Spec.ContinuousValidation.CutConnections, hasGates && switches.CutConnections)}
}

// Set returns a shallow copy of the server in which both switches are set.
func (s Switches) Set(server *v1alpha1.ModelServer) *v1alpha1.ModelServer {
	server = new(*server)
	server.Spec.Proxy.Enabled, server.Spec.ContinuousValidation.CutConnections = &s.Proxy, &s.CutConnections
	return server
}

// Check refuses what needs the proxy in a server that has none by default. The schema refuses it in the other cases.
func (s Switches) Check(server *v1alpha1.ModelServer) []cause.Cause {
	if s.Proxy || server.Spec.Rollout.Canary == nil && !server.Spec.Proxy.Activator.Enabled && server.Spec.Group == nil {
		return nil
	}
	return []cause.Cause{cause.New(v1alpha1.ReasonInvalidSpec,
		"a canary, the activator and a group need the proxy, which this server does not have by default; set spec.proxy.enabled to true")}
}

func canProxyFirstPort(server *v1alpha1.ModelServer) bool {
	routes := routesOf(server)
	return len(routes) > 0 && whyNotProxied(routes[0]) == ""
}
