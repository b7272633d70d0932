//go:build integration

package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

func TestALimitRangeThatRefusesTheActivatorNamesAMaxWaitingThatFits(t *testing.T) {
	s := newSpace(t)
	s.Create(kube.Parse[corev1.LimitRange](t, "{metadata: {name: small}, spec: {limits: [{type: Container, max: {memory: 300Mi}}]}}"))
	server := newServer(s)
	server.Spec.Replicas, server.Spec.Proxy.Activator.Enabled = new(int32(0)), true
	server.Spec.Agent.Resources = *kube.Parse[corev1.ResourceRequirements](t, "limits: {memory: 200Mi}")
	s.Create(server)
	s.AwaitBlocked(server, v1alpha1.ReasonPodRejected, "the activator: ", "spec.proxy.activator.maxWaiting", "816 or less")
	_, out := plugin(s, "why", "llm")
	assert.Contains(t, out, "✗ asleep  the activator has no ready pod")

	s.Edit(server, func() { server.Spec.Proxy.Activator.MaxWaiting = 816 })
	s.AwaitObject(server, func(c *assert.CollectT) {
		_, out := plugin(s, "why", "llm")
		assert.Contains(c, out, "✓ asleep")
	})
}
