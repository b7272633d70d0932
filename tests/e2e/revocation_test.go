//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/node"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

type agentVerdict struct {
	Ready            bool
	NeedsReplacement bool `json:"spoiled"`
	Models           []struct{ Digest, Fault string }
}

// awaitVerdict asks the agent itself, which the controller does only every few seconds.
func awaitVerdict(s *node.Space, pod *corev1.Pod, check func(c *assert.CollectT, v agentVerdict)) (v agentVerdict) {
	s.Helper()
	s.Await("the agent's verdict", func(c *assert.CollectT) {
		body, err := node.Get("http://" + pod.Status.PodIP + ":9913/verdict")
		require.NoError(c, err)
		v = agentVerdict{}
		require.NoError(c, json.Unmarshal([]byte(body), &v))
		check(c, v)
	})
	return v
}

func failing(c *assert.CollectT, v agentVerdict) { assert.NotEmpty(c, v.Models[0].Fault) }
func passing(c *assert.CollectT, v agentVerdict) { assert.NotEmpty(c, v.Models[0].Digest) }

// model.Flip keeps the file's size and mtime, here and everywhere.
func TestTamperingReplacesThePodsWhoseSuccessorsWaitForTheRepair(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	m := s.NewModel()
	server := s.Server("llm", m)
	server.Spec.Replicas = new(int32(2))
	url := s.Serve(server, model.Answer)
	before := s.PodNames(server)
	open := s.Dial(url)
	require.NoError(t, open.Get("/", io.Discard))

	m.Flip(model.Weights)
	s.AwaitRefusal(url)
	assert.Error(t, open.Get("/", io.Discard), "a keep-alive client gets no more answers")
	s.AwaitCondition(server, v1alpha1.ConditionAvailable, metav1.ConditionFalse, v1alpha1.ReasonModelTampered, "weights.bin")
	var successors []string
	s.AwaitObject(server, func(c *assert.CollectT) {
		successors = s.PodNames(server)
		require.Len(c, successors, 2)
		require.NotContains(c, before, successors[0])
		require.NotContains(c, before, successors[1])
		require.Equal(c, []string{v1alpha1.ReasonModelTampered}, kube.Reasons(server))
		assert.Equal(c, successors, server.Status.Blockers[0].PodNames)
	})
	s.AwaitEvent(v1alpha1.ReasonModelTampered, "weights.bin")

	m.Flip(model.Weights)
	s.AwaitReady(server)
	s.AwaitAnswer(url, model.Answer)
	assert.Equal(t, successors, s.PodNames(server))
}

func TestAPodWhoseConnectionsCannotBeCutIsStoppedWithoutGrace(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	m := s.NewModel()
	server := node.WithoutProxy(s.Server("llm", m), false)
	server.Spec.Template.Spec.TerminationGracePeriodSeconds = new(int64(3600))
	node.Main(server).Args = append(node.Main(server).Args, "--fail", "deaf")
	url := s.Serve(server, model.Answer)

	for range 2 { // No back-off delays the second.
		open := s.Dial(url)
		require.NoError(t, open.Get("/", io.Discard))
		m.Flip(model.Weights)
		s.Await("the end of the open connection", func(c *assert.CollectT) { assert.Error(c, open.Get("/", io.Discard)) })
		require.NoError(t, s.Refresh(server))
		assert.NotContains(t, fmt.Sprint(server.Status.Blockers), "are not replaced before")
		m.Flip(model.Weights)
		s.AwaitAnswer(url, model.Answer)
	}
	assert.NoError(t, s.Client.DeleteAllOf(t.Context(), &v1alpha1.ModelServer{}))
	assert.NoError(t, s.Client.DeleteAllOf(t.Context(), &corev1.Pod{}, client.GracePeriodSeconds(1)))
}

func TestThresholds(t *testing.T) {
	t.Parallel()
	const interval = 3 * time.Second
	for _, watch := range []bool{true, false} {
		start := func(t *testing.T, threshold int32) (*node.Space, *model.Model, *v1alpha1.ModelServer, string) {
			t.Helper()
			s := node.NewSpace(t, nil)
			m := s.NewModel()
			server := s.Server("llm", m)
			server.Spec.ContinuousValidation = v1alpha1.ContinuousValidation{
				Watch: &watch, FailureThreshold: &threshold, Interval: &metav1.Duration{Duration: interval}, Recovery: v1alpha1.RecoveryResume,
			}
			return s, m, server, s.Serve(server, model.Answer)
		}

		t.Run(fmt.Sprintf("0 reports and never revokes, watch %v", watch), func(t *testing.T) {
			t.Parallel()
			s, m, server, url := start(t, 0)
			stop := s.Traffic(url)
			m.Flip(model.Weights)
			s.AwaitCondition(server, v1alpha1.ConditionModelVerified, metav1.ConditionFalse, v1alpha1.ReasonModelTampered, "weights.bin")
			s.AwaitEvent(v1alpha1.ReasonModelTampered, "weights.bin")
			assert.Equal(t, metav1.ConditionTrue, kube.Condition(server, v1alpha1.ConditionReady).Status)
			assert.Empty(t, server.Status.Blockers)

			m.Flip(model.Weights)
			s.AwaitCondition(server, v1alpha1.ConditionModelVerified, metav1.ConditionTrue, v1alpha1.ReasonVerified)
			stop()
		})

		t.Run(fmt.Sprintf("1 revokes on the first failure and Resume keeps the pod, watch %v", watch), func(t *testing.T) {
			t.Parallel()
			s, m, server, url := start(t, 1)
			pod := s.Pod(server)
			m.Flip(model.Weights)
			assert.False(t, awaitVerdict(s, pod, failing).Ready)
			s.AwaitRefusal(url)

			m.Flip(model.Weights)
			s.AwaitAnswer(url, model.Answer)
			s.AwaitReady(server)
			assert.Equal(t, pod.UID, s.Pod(server).UID)
		})

		t.Run(fmt.Sprintf("3 revokes on the third failure in a row, watch %v", watch), func(t *testing.T) {
			t.Parallel()
			s, m, server, url := start(t, 3)
			pod := s.Pod(server)
			for range 3 { // Three failures, but a pass after each.
				m.Flip(model.Weights)
				assert.True(t, awaitVerdict(s, pod, failing).Ready)
				m.Flip(model.Weights)
				awaitVerdict(s, pod, passing)
			}

			tampered := time.Now()
			m.Flip(model.Weights)
			s.AwaitRefusal(url)
			assert.GreaterOrEqual(t, time.Since(tampered), 2*interval, "three failures cannot count any sooner")
			s.AwaitBlocked(server, v1alpha1.ReasonModelTampered, "weights.bin")
		})
	}
}

func TestAPodThatNeedsReplacementStaysOutOverARestartOfItsAgent(t *testing.T) {
	s := node.NewSpace(t, nil)
	m := s.NewModel()
	server := s.Server("llm", m)
	url := s.Serve(server, model.Answer)
	pod := s.Pod(server)
	resume := s.StopController()

	m.Flip(model.Weights)
	s.AwaitRefusal(url) // With no controller.
	m.Flip(model.Weights)
	awaitVerdict(s, pod, passing)

	require.NoError(t, syscall.Kill(s.AgentPID(pod), syscall.SIGKILL))
	s.AwaitObject(pod, func(c *assert.CollectT) {
		agent := pod.Status.InitContainerStatuses[0]
		assert.True(c, agent.RestartCount == 1 && agent.State.Running != nil)
	})
	awaitVerdict(s, pod, func(c *assert.CollectT, v agentVerdict) {
		passing(c, v)
		assert.True(c, v.NeedsReplacement && !v.Ready)
	})
	s.AwaitRefusal(url)

	resume()
	s.AwaitAnswer(url, model.Answer)
	assert.NotEqual(t, pod.UID, s.Pod(server).UID)
}
