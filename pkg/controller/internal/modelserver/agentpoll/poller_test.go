package agentpoll

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

const latency = 10 * time.Millisecond

var (
	server      = types.NamespacedName{Namespace: "team", Name: "llm"}
	passing     = agentapi.Report{Verdict: &agentapi.Verdict{Ready: true}}
	failing     = agentapi.Report{Verdict: &agentapi.Verdict{}}
	unreachable = agentapi.Report{Unreachable: "connection refused"}
)

// fixture polls one pod, whose agent is a fake, on a fake clock.
type fixture struct {
	agents *Agents
	pod    corev1.Pod

	mu     sync.Mutex
	answer agentapi.Report
	counts counts
}

type counts struct{ calls, notifications int }

func withFixture(t *testing.T, test func(t *testing.T, f *fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{pod: corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{UID: "uid"},
			Spec:       corev1.PodSpec{InitContainers: []corev1.Container{{Name: v1alpha1.AgentName, Ports: []corev1.ContainerPort{{ContainerPort: 9913}}}}},
			Status: corev1.PodStatus{PodIP: "::1", InitContainerStatuses: []corev1.ContainerStatus{
				{Name: v1alpha1.AgentName, Ready: true, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}},
			}},
		}}
		f.agents = NewAgents(t.Context(), func(name types.NamespacedName) {
			assert.Equal(t, server, name)
			f.mu.Lock()
			defer f.mu.Unlock()
			f.counts.notifications++
		})
		f.agents.fetch = func(ctx context.Context, address string, pod types.UID) agentapi.Report {
			assert.Equal(t, "[::1]:9913 uid", address+" "+string(pod))
			select {
			case <-ctx.Done():
				return agentapi.Report{Unreachable: "canceled"}
			case <-time.After(latency):
			}
			f.mu.Lock()
			defer f.mu.Unlock()
			f.counts.calls++
			return f.answer
		}
		test(t, f)
	})
}

func (f *fixture) agent() *corev1.ContainerStatus { return &f.pod.Status.InitContainerStatuses[0] }

func (f *fixture) read() (report agentapi.Report, settled bool) {
	reports, settled := f.agents.Reports(server, []corev1.Pod{f.pod})
	return reports[f.pod.UID], settled
}

func (f *fixture) report() agentapi.Report {
	report, _ := f.read()
	return report
}

// answerFor has the agent give one answer for a time, and counts what happens meanwhile.
func (f *fixture) answerFor(answer agentapi.Report, duration time.Duration) counts {
	f.mu.Lock()
	f.answer, f.counts = answer, counts{}
	f.mu.Unlock()
	f.read()
	<-time.After(duration)
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.counts
}

func TestOnlyTheFirstVerdictAndAChangedOneAreNotified(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		report, settled := f.read()
		assert.Zero(t, report)
		assert.False(t, settled)

		assert.Equal(t, counts{calls: 6, notifications: 1}, f.answerFor(passing, time.Minute))
		report, settled = f.read()
		assert.Equal(t, passing, report)
		assert.True(t, settled)

		assert.Equal(t, counts{calls: 10, notifications: 1}, f.answerFor(failing, 10*time.Second), "an agent that is not ready is polled each second")
		assert.Equal(t, failing, f.report())
	})
}

func TestAnAgentIsPolledEachSecondWhileTheKubeletSaysItIsNotReady(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.agent().Ready = false
		assert.Equal(t, 10, f.answerFor(passing, 10*time.Second).calls)
	})
}

func TestAVerdictOutlastsTwoFailedPollsButNotThree(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		for range 2 { // A success resets the count.
			f.answerFor(passing, readyPeriod)
			assert.Equal(t, counts{calls: 2}, f.answerFor(unreachable, 2*readyPeriod))
			assert.Equal(t, passing, f.report())
		}
		assert.Equal(t, counts{calls: 3, notifications: 1}, f.answerFor(unreachable, 3*readyPeriod))
		assert.Equal(t, unreachable, f.report())
		assert.Equal(t, counts{calls: 1, notifications: 1}, f.answerFor(passing, readyPeriod))
	})
}

func TestAChangeInTheAgentsStatusDropsItsVerdictAndPollsAtOnce(t *testing.T) {
	for name, change := range map[string]func(*corev1.ContainerStatus){
		"restarted": func(s *corev1.ContainerStatus) { s.RestartCount++ },
		"started":   func(s *corev1.ContainerStatus) { s.Started = new(true) },
		"not ready": func(s *corev1.ContainerStatus) { s.Ready = false },
	} {
		withFixture(t, func(t *testing.T, f *fixture) {
			f.answerFor(passing, time.Second)
			change(f.agent())
			report, settled := f.read()
			assert.Zero(t, report, name)
			assert.False(t, settled, name)
			assert.Equal(t, counts{calls: 1, notifications: 1}, f.answerFor(passing, latency), name)
		})
	}
}

func TestAnAgentThatWasUnreachableIsNotWaitedFor(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.answerFor(unreachable, time.Second)
		f.agent().RestartCount++
		report, settled := f.read()
		assert.Equal(t, unreachable, report)
		assert.True(t, settled)
	})
}

func TestPollingStopsWhenThePodHasNoRunningAgent(t *testing.T) {
	for name, change := range map[string]func(*corev1.Pod){
		"evicted":       func(p *corev1.Pod) { p.Status.Phase = corev1.PodFailed },
		"no address":    func(p *corev1.Pod) { p.Status.PodIP = "" },
		"no agent":      func(p *corev1.Pod) { p.Spec.InitContainers = nil },
		"agent stopped": func(p *corev1.Pod) { p.Status.InitContainerStatuses[0].State.Running = nil },
	} {
		withFixture(t, func(t *testing.T, f *fixture) {
			f.answerFor(passing, latency/2) // The first call is still under way.
			change(&f.pod)
			assert.Zero(t, f.answerFor(passing, time.Minute), name)
			reports, settled := f.agents.Reports(server, []corev1.Pod{f.pod})
			assert.Empty(t, reports, name)
			assert.True(t, settled, name)
			assert.Empty(t, f.agents.polls, name)
		})
	}
}

func TestADeletedPodIsPolledUntilItHasStoppedButNeverWaitedFor(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.answerFor(passing, time.Second)
		f.pod.DeletionTimestamp = new(metav1.Now())
		report, settled := f.read()
		assert.Equal(t, passing, report)
		assert.True(t, settled)

		f.answerFor(failing, time.Second)
		f.answerFor(unreachable, 10*time.Second)
		assert.Equal(t, failing, f.report(), "the agent ends before the pod's status says so")
	})
}

func TestTheEarlierModelsOfAReleasedAgentAreRemembered(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		earlierAfter := func(digest string) (earlier string) {
			f.answerFor(agentapi.Report{Verdict: &agentapi.Verdict{Ready: true, Models: []agentapi.ModelVerdict{{Path: "/m", Digest: digest}}}}, readyPeriod)
			for _, model := range f.report().Verdict.Models[0].Earlier {
				earlier += model.Digest
			}
			return earlier
		}
		assert.Empty(t, earlierAfter("a"))
		assert.Equal(t, "a", earlierAfter("b"))
		f.agent().Ready = false
		assert.Equal(t, "ab", earlierAfter(""))
		assert.Equal(t, "b", earlierAfter("a"))
	})
}
