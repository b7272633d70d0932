//go:build e2e

package e2e

import (
	"io"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/node"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

func TestOnlyTheGateEndsAnOpenConnection(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	m := s.NewModel()
	plain, gated := node.WithoutProxy(s.Server("plain", m), false), node.WithoutProxy(s.Server("gated", m), true)
	plain.Spec.ContinuousValidation.Recovery, gated.Spec.ContinuousValidation.Recovery = v1alpha1.RecoveryResume, v1alpha1.RecoveryResume
	// A probe that went through the gate would kill the server while that is shut.
	main := node.Main(gated)
	main.Ports[0].Name, main.ReadinessProbe.HTTPGet.Port = "http", intstr.FromString("http")
	main.LivenessProbe = main.ReadinessProbe.DeepCopy()
	main.LivenessProbe.InitialDelaySeconds = 2
	plainURL, gatedURL := s.Serve(plain, model.Answer), s.Serve(gated, model.Answer)
	direct, through := s.Dial(plainURL), s.Dial(gatedURL)
	require.NoError(t, direct.Get("/", io.Discard))
	require.NoError(t, through.Get("/", io.Discard))

	m.Replace("config.json", "{}")
	require.NoError(t, through.Get("/", io.Discard), "the same content is held and let go")

	m.Flip(model.Weights)
	_, err := through.Read(make([]byte, 1))
	assert.ErrorIs(t, err, syscall.ECONNRESET)
	s.AwaitRefusal(plainURL)
	s.AwaitBlocked(gated, v1alpha1.ReasonModelTampered)
	assert.NoError(t, direct.Get("/", io.Discard), "readiness alone leaves this hole")
	assert.True(t, s.Pod(gated).Status.ContainerStatuses[0].Ready)

	m.Flip(model.Weights)
	s.AwaitAnswer(gatedURL, model.Answer)
	assert.Zero(t, s.Pod(gated).Status.ContainerStatuses[0].RestartCount)
}

func TestTurningTheGateOnAndOffFailsNoRequest(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	server := node.WithoutProxy(s.Server("llm", s.NewModel()), false)
	url := s.Serve(server, model.Answer)
	stop := s.Traffic(url)
	for _, on := range []bool{true, false} {
		s.Edit(server, func() { server.Spec.ContinuousValidation.CutConnections = new(on) })
		s.AwaitReady(server)
		s.AwaitDrained()
		require.NoError(t, s.Dial(url).Get("/", io.Discard))
		page, err := node.Get("http://" + s.Pod(server).Status.PodIP + ":9913/metrics")
		require.NoError(t, err)
		assert.Regexp(t, `modelkeel_agent_gate_connections `+map[bool]string{true: "[1-9]", false: "0"}[on], page)
	}
	stop()
}
