//go:build integration

package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

func suspend(s *kube.Space, server *v1alpha1.ModelServer, suspended bool) {
	s.Helper()
	s.Edit(server, func() { server.Spec.Suspend = suspended })
}

func TestASuspendedServerHasNoPodAndItsAutoscalerStandsBy(t *testing.T) {
	s := newSpace(t)
	server := serve(s, newServer(s))
	autoscaler := kube.Parse[v1alpha1.Autoscaler](s, `{metadata: {name: llm}, spec: {maxReplicas: 5, interval: 1s,
		scaleTargetRef: {apiVersion: modelkeel.dev/v1alpha1, kind: ModelServer, name: llm}, policy: {type: Fixed, fixed: {replicas: 2}}}}`)
	s.Create(autoscaler)
	awaitPlacedPods(s, server, "default v1", "default v1")

	suspend(s, server, true)
	s.AwaitCondition(server, v1alpha1.ConditionReady, "True", v1alpha1.ReasonSuspended)
	s.AwaitCondition(server, v1alpha1.ConditionAvailable, "False", v1alpha1.ReasonSuspended)
	awaitPlacedPods(s, server, "activator")
	assert.Contains(t, mustPlugin(s, "why", "llm"), "✓ suspended  the activator answers requests with 503")
	assert.Contains(t, mustPlugin(s, "why"), "spec.suspend is true, so no replica runs; spec.replicas is 2")
	s.Edit(autoscaler, func() { autoscaler.Spec.Policy.Fixed.Replicas = 3 })
	s.AwaitAutoscaler(autoscaler, "Ready=True Suspended")
	assert.Len(t, autoscaler.Status.Conditions, 1)
	s.AwaitObject(autoscaler, func(c *assert.CollectT) {
		assert.Zero(c, autoscaler.Status.CurrentReplicas)
		assert.EqualValues(c, 2, autoscaler.Status.DesiredReplicas)
	})
	assertAtRest(s, server)
	require.NoError(t, s.Refresh(server))
	assert.EqualValues(t, 2, *server.Spec.Replicas)
	assert.Empty(t, warningOf(server, v1alpha1.WarningNothingWakesIt))

	suspend(s, server, false)
	awaitPlacedPods(s, server, "default v1", "default v1", "default v1")
	s.AwaitReady(server)
	awaitHistory(s, "1*")
	deployment(s)
}

func TestASuspendedServerRunsNoCanaryAndKeepsItsRollback(t *testing.T) {
	s := newSpace(t)
	server := newServer(s)
	server.Spec.Rollout.Canary = kube.Parse[v1alpha1.Canary](s, "{steps: [{weight: 10}], checks: [{name: a, path: /}]}")
	serve(s, server)
	suspend(s, server, true)
	setImage(s, server, "v2")
	s.AwaitBlocked(server, v1alpha1.ReasonCanaryRunning, "waits while the server is suspended")
	assertAtRest(s, server)
	awaitPlacedPods(s, server, "activator")

	mustPlugin(s, "rollback", "llm")
	suspend(s, server, false)
	s.AwaitBlocked(server, v1alpha1.ReasonRolledBack)
	awaitPlacedPods(s, server, "default v1")
}

func TestAServerWithoutAProxyCanBeSuspended(t *testing.T) {
	s := newSpace(t)
	server := newServer(s)
	server.Spec.Proxy.Enabled = new(false)
	suspend(s, serve(s, server), true)
	s.AwaitCondition(server, v1alpha1.ConditionReady, "True", v1alpha1.ReasonSuspended)
	awaitPlacedPods(s, server)
}

func TestASuspensionDoesNotWaitForAnActivatorThatHasNoRoom(t *testing.T) {
	s := newSpace(t)
	nodes := newScheduler(s)
	nodes.setRoom(t.Context(), "", 0)
	server := serve(s, newServer(s))
	suspend(s, server, true)
	awaitPlacedPods(s, server, "activator pending")
	s.AwaitBlocked(server, v1alpha1.ReasonUnschedulable, "the activator")
}

func TestARevisionThatSucceededWithoutAPodKeepsItsDeadline(t *testing.T) {
	s := newSpace(t)
	server := serveWithRollback(s, newServer(s))
	setImage(s, server, stuckImage)
	stuckPod(s, server)
	suspend(s, server, true)
	s.AwaitCondition(server, v1alpha1.ConditionReady, "True", v1alpha1.ReasonSuspended)
	s.Edit(server, func() { server.Spec.Suspend, server.Spec.ProgressDeadlineSeconds = false, new(int32(2)) })
	s.AwaitBlocked(server, v1alpha1.ReasonRolledBack, "progressDeadlineSeconds")
	awaitPlacedPods(s, server, "default v1")
}
