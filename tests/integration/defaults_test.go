//go:build integration

package integration

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

func hasProxy(s *kube.Space, server *v1alpha1.ModelServer) bool {
	return s.Pod(server).Labels[v1alpha1.LabelRole] != ""
}

func warnsNotProxied(server *v1alpha1.ModelServer) bool {
	return slices.ContainsFunc(server.Status.Warnings, func(w v1alpha1.Warning) bool { return w.Reason == v1alpha1.WarningNotProxied })
}

// serveUnproxied returns a server that runs without the proxy, and whose manifest does not say so.
func serveUnproxied(s *kube.Space) *v1alpha1.ModelServer {
	server := newServer(s)
	server.Spec.Proxy.Enabled = new(false)
	serve(s, server)
	assert.False(s, warnsNotProxied(server))
	s.Edit(server, func() { server.Spec.Proxy.Enabled = nil })
	s.AwaitReady(server)
	return server
}

func TestAServerThatRunsWithoutTheProxyStaysSoUntilItsManifestDecides(t *testing.T) {
	s := newSpace(t)
	server := serveUnproxied(s)
	setImage(s, server, "v2")
	s.AwaitReady(server)
	assert.False(t, hasProxy(s, server))
	assert.True(t, warnsNotProxied(server))
	awaitHistory(s, "1", "2*")

	s.Edit(server, func() { server.Spec.Rollout.Canary = kube.Parse[v1alpha1.Canary](t, "steps: [{weight: 10}]") })
	s.AwaitBlocked(server, v1alpha1.ReasonInvalidSpec, "set spec.proxy.enabled to true")

	for _, enabled := range []*bool{new(true), nil} {
		s.Edit(server, func() { server.Spec.Proxy.Enabled, server.Spec.Rollout.Canary = enabled, nil })
		s.AwaitReady(server)
		assert.True(t, hasProxy(s, server))
		assert.False(t, warnsNotProxied(server))
		awaitHistory(s, "1", "2", "3*")
	}

	mustPlugin(s, "rollback", "llm")
	s.AwaitBlocked(server, v1alpha1.ReasonRolledBack)
	awaitHistory(s, "1", "2", "3", "4*")
	assertAtRest(s, server)
	assert.False(t, hasProxy(s, server))
	awaitHistory(s, "1", "2", "3", "4*") // Pods without a proxy have not ended the rollback.
}

func TestAPolicyThatAdmitsOnlyTheServersOwnPortKeepsTheRunningPods(t *testing.T) {
	s := newSpace(t)
	policy := kube.Parse[networkingv1.NetworkPolicy](t, "{metadata: {name: clients}, spec: {ingress: [{ports: [{port: 8000}]}]}}")
	s.Create(policy)
	server := serveUnproxied(s)
	pods := s.PodNames(server)

	s.Edit(server, func() { server.Spec.Proxy.Enabled = new(true) })
	s.AwaitBlocked(server, v1alpha1.ReasonPortBlocked, `NetworkPolicy "clients"`, "port 8000", "port 9914", `name "modelkeel"`, "spec.proxy.enabled")
	assertAtRest(s, server)
	assert.Equal(t, pods, s.PodNames(server))

	s.Edit(policy, func() { policy.Spec.Ingress[0].Ports[0].Port = new(intstr.FromString("modelkeel")) })
	s.AwaitReady(server)
	require.True(t, hasProxy(s, server))

	s.Edit(policy, func() { policy.Spec.Ingress[0].Ports[0].Port = new(intstr.FromInt32(8000)) })
	s.AwaitBlocked(server, v1alpha1.ReasonPortBlocked)
}
