//go:build e2e

package groups

import (
	"fmt"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/node"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

func awaitRecreated(s *node.TwoNodes, server *v1alpha1.ModelServer, pods ...*corev1.Pod) {
	s.Helper()
	s.Await("a new group", func(c *assert.CollectT) {
		now := s.Pods(server)
		require.Len(c, now, 2)
		for _, old := range pods {
			assert.False(c, slices.ContainsFunc(now, func(pod corev1.Pod) bool { return pod.UID == old.UID }))
		}
	})
}

// It stops the controller, so it does not run in parallel.
func TestARevokedOrSilentWorkerStopsItsLeaderWithoutTheController(t *testing.T) {
	s := newSpace(t)
	server, copies := groupServer(s, s.NewModel())
	url := s.Serve(server, model.Answer)
	leader, worker := onlyGroup(s, server)
	resume := s.StopController()

	stream, thaw := s.Stream(url+"/stream", ""), freezeAgent(s, worker)
	_, err := stream.Rest()
	assert.ErrorIs(t, err, syscall.ECONNRESET)
	s.AwaitRefusal(url)
	thaw()
	s.AwaitAnswer(url, model.Answer)

	stream = s.Stream(url+"/stream", "")
	copies.worker.Flip(model.Weights)
	_, err = stream.Rest()
	assert.ErrorIs(t, err, syscall.ECONNRESET)
	s.AwaitRefusal(url)

	resume()
	awaitRecreated(s, server, leader, worker)
	s.AwaitBlocked(server, v1alpha1.ReasonModelTampered, "worker 1: ", model.Weights)
	assertNoServerHasStarted(s, server)
	copies.worker.Flip(model.Weights)
	s.AwaitReady(server)
	s.AwaitAnswer(url, model.Answer)
}

func TestTheLastOfEightPodsHoldsUpItsGroupAndStopsItsLeader(t *testing.T) {
	const size = 8
	s := newParallelSpace(t)
	server, copies := groupServer(s, s.NewModel())
	server.Spec.Group.Size, server.Spec.Template.Spec.Affinity = size, nil
	for index := 2; index < size; index++ {
		require.NoError(t, os.CopyFS(fmt.Sprintf("%s/llm-%d/llm", s.Dir, index), os.DirFS(copies.leader.Dir)))
	}
	last := fmt.Sprintf("%s/llm-%d/llm/%s", s.Dir, size-1, model.Weights)
	model.Flip(t, last)
	s.Create(server)
	s.AwaitObject(server, func(c *assert.CollectT) {
		assert.Contains(c, fmt.Sprint(server.Status.Blockers), "the group waits for worker 7, whose models have not verified")
	})
	s.AwaitBlocked(server, v1alpha1.ReasonModelTampered, "worker 7: ")
	assertNoServerHasStarted(s, server)

	model.Flip(t, last)
	s.AwaitReady(server)
	s.AwaitAnswer(s.URL("llm"), model.Answer)
	stream := s.Stream(s.URL("llm")+"/stream", "")
	model.Flip(t, last)
	_, err := stream.Rest()
	assert.ErrorIs(t, err, syscall.ECONNRESET)
	s.AwaitBlocked(server, v1alpha1.ReasonModelTampered, "worker 7: ")
}

// freezeAgent stops the process of a pod's agent until thaw is called.
func freezeAgent(s *node.TwoNodes, pod *corev1.Pod) (thaw func()) {
	s.Helper()
	pid := s.AgentPID(pod)
	require.NoError(s, syscall.Kill(pid, syscall.SIGSTOP))
	thaw = func() { _ = syscall.Kill(pid, syscall.SIGCONT) } // The pod may have gone.
	s.Cleanup(thaw)
	return thaw
}

func TestARestartOfAnAgentRecreatesNothing(t *testing.T) {
	s := newParallelSpace(t)
	server, _ := groupServer(s, s.NewModel())
	url := s.Serve(server, model.Answer)
	leader, worker := onlyGroup(s, server)
	for _, pod := range []*corev1.Pod{worker, leader} {
		uid := pod.UID
		require.NoError(t, syscall.Kill(s.AgentPID(pod), syscall.SIGKILL))
		s.AwaitObject(pod, func(c *assert.CollectT) {
			agent := pod.Status.InitContainerStatuses[len(pod.Status.InitContainerStatuses)-1]
			assert.True(c, agent.RestartCount == 1 && agent.Ready)
		})
		s.AwaitAnswer(url, model.Answer)
		s.AwaitReady(server)
		assert.Equal(t, uid, pod.UID)
		assert.Nil(t, pod.DeletionTimestamp)
	}
}

func TestAnEvictedWorkerOutlivesItsLeadersDrain(t *testing.T) {
	s := newParallelSpace(t)
	server, _ := groupServer(s, s.NewModel())
	url := s.Serve(server, model.Answer)
	leader, worker := onlyGroup(s, server)
	stream, fromWorker := s.Stream(url+"/stream", ""), s.Stream("http://"+worker.Status.PodIP+":8000/stream", "")
	s.Delete(worker)
	s.AwaitObject(leader.DeepCopy(), func(c *assert.CollectT) { assert.Empty(c, s.PodsWithRole(server, v1alpha1.RoleStable)) })
	s.AwaitObject(server, func(c *assert.CollectT) {
		assert.Contains(c, fmt.Sprint(server.Status.Blockers), "once its old pods have stopped")
	})
	s.AwaitRefusal(url) // The leader's stop delay is over, and so only the stream keeps the worker.
	signal(s, "end")
	stream.AssertEndsWith("[DONE]")
	fromWorker.AssertEndsWith("[DONE]")
	awaitRecreated(s, server, leader, worker)
	s.AwaitReady(server)
	assert.Empty(t, server.Status.Crashes)
}

func TestAGroupThatKeepsCrashingShowsItsFirstCause(t *testing.T) {
	s := newParallelSpace(t)
	server, _ := groupServer(s, s.NewModel())
	server.Spec.Group.Worker.Args = []string{"--weights", "/signals/weights"}
	node.Main(server).Args = []string{"--ends-after", "2s"}
	s.Create(server)
	leader, worker := onlyGroup(s, server)
	const first = `container "server" of worker 1 ended with exit code 1`
	s.AwaitBlocked(server, v1alpha1.ReasonInstanceCrashing, first, "open /signals/weights")
	awaitRecreated(s, server, leader, worker)
	s.AwaitBlocked(server, v1alpha1.ReasonInstanceCrashing, first, "open /signals/weights")

	// The second group is held back, so its leader has time to end too.
	leader, _ = onlyGroup(s, server)
	s.AwaitObject(leader, func(c *assert.CollectT) {
		require.NotEmpty(c, leader.Status.ContainerStatuses)
		assert.NotZero(c, leader.Status.ContainerStatuses[0].RestartCount)
	})
	s.AwaitObject(server, func(c *assert.CollectT) {
		require.Equal(c, []string{v1alpha1.ReasonInstanceCrashing, v1alpha1.ReasonInstancesProvisioning}, kube.Reasons(server))
		assert.Contains(c, server.Status.Blockers[0].Message, first)
		assert.Contains(c, server.Status.Blockers[1].Message, "not recreated before")
	})
	assert.NotContains(t, plugin(s, "why", "llm"), "timed out")
}

func TestACrashIsStillShownOnceTheGroupServesAgain(t *testing.T) {
	s := newParallelSpace(t)
	server, _ := groupServer(s, s.NewModel())
	server.Spec.Group.Worker.Args = []string{"--weights", "/signals/weights"}
	s.Create(server)
	s.AwaitBlocked(server, v1alpha1.ReasonInstanceCrashing)
	require.NoError(t, os.WriteFile(s.Dir+"/signals/weights", nil, 0o644))
	s.AwaitReady(server)
	assert.Regexp(t, `! GroupCrashed  group llm-.* of worker 1 ended with exit code 1. Its log ends: .*open /signals/weights`, plugin(s, "why", "llm"))
}

// BenchmarkGroupRevocation measures how long a stream from the leader goes on, with the controller down.
// The baseline is a changed byte in the leader's own copy.
func BenchmarkGroupRevocation(b *testing.B) {
	const trials = 7
	s := newSpace(b)
	server, copies := groupServer(s, s.NewModel())
	server.Spec.ContinuousValidation.Recovery = v1alpha1.RecoveryResume
	url := s.Serve(server, model.Answer)
	_, worker := onlyGroup(s, server)
	s.StopController()
	flip := func(m *model.Model) func() func() {
		return func() (undo func()) {
			m.Flip(model.Weights)
			return func() { m.Flip(model.Weights) }
		}
	}
	worst := map[string]float64{}
	for name, fault := range map[string]func() func(){
		"leader-byte": flip(copies.leader), "worker-byte": flip(copies.worker), "worker-silent": func() func() { return freezeAgent(s, worker) },
	} {
		var took []float64
		for range trials {
			s.AwaitAnswer(url, model.Answer)
			stream, start := s.Stream(url+"/stream", ""), time.Now()
			undo := fault()
			_, err := stream.Rest()
			require.Error(b, err)
			took = append(took, time.Since(start).Seconds())
			s.AwaitRefusal(url)
			undo()
		}
		slices.Sort(took)
		worst[name] = took[trials-1]
		b.ReportMetric(took[trials/2], name+"-median-s")
		b.ReportMetric(worst[name], name+"-worst-s")
	}
	b.ReportMetric(0, "ns/op")
	assert.LessOrEqual(b, worst["worker-byte"], 1.5)
	assert.LessOrEqual(b, worst["worker-silent"], 10.0)
}
