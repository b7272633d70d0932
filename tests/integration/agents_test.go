//go:build integration

package integration

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// serveWithAgent makes a server whose one pod has a mock agent on loopback. say sets the
// verdict's fields, as raw JSON, so that a test can leave out those that an older agent lacks; with none, the mock hangs.
func serveWithAgent(s *kube.Space, changes ...func(*v1alpha1.ModelServer)) (server *v1alpha1.ModelServer, pod *corev1.Pod, say func(fields string)) {
	s.Helper()
	var body atomic.Value
	body.Store("")
	agent := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if text := body.Load().(string); text != "" {
			fmt.Fprint(w, text)
		} else {
			<-r.Context().Done()
		}
	}))
	s.Cleanup(agent.Close)
	server = newServer(s)
	addModel(s, server)
	mainContainer(server).Image, server.Spec.Agent.Port = stuckImage, int32(agent.Listener.Addr().(*net.TCPAddr).Port)
	for _, change := range changes {
		change(server)
	}
	s.Create(server)
	pod = s.Pod(server)
	// The polling ends before the mock's port is free for another.
	s.Cleanup(func() {
		_ = setPodStatus(context.WithoutCancel(s.Context()), pod, corev1.PodStatus{Phase: corev1.PodFailed})
	})
	return server, pod, func(fields string) { body.Store(fmt.Sprintf(`{"podUID": %q, %s}`, pod.UID, fields)) }
}

func verified(digit string) string {
	return `"models": [{"path": "/models", "digest": "sha256:` + strings.Repeat(digit, 64) + `"}]`
}

func TestTheStatusFollowsTheAgentAndASpoiledPodIsReplacedAtOnce(t *testing.T) {
	s := newSpace(t)
	server, pod, say := serveWithAgent(s)
	say(`"ready": true, ` + verified("1"))
	require.NoError(t, setPodStatus(t.Context(), pod, withAgent(running(true), true)))
	s.AwaitCondition(server, v1alpha1.ConditionModelVerified, metav1.ConditionTrue, v1alpha1.ReasonVerified)
	s.AwaitReady(server)

	const tampered = `"models": [{"path": "/models", "fault": "tampered", "message": "file \"%s\" differs"}]`
	say(tampered)
	require.NoError(t, setPodStatus(t.Context(), pod, withAgent(running(false), false)))
	s.AwaitBlocked(server, v1alpha1.ReasonModelTampered, `file "%s" differs`)
	assertAtRest(s, server)
	assert.Equal(t, pod.UID, s.Pod(server).UID, "a pod that may yet serve stays")
	say(verified("2"))
	s.AwaitEvent("DigestChanged", "to sha256:2222")

	say(`"spoiled": true, ` + tampered)
	s.AwaitGone(pod.DeepCopy())
	s.AwaitEvent("PodReplaced", pod.Name)
}

func TestAPodThatItsAgentRetiresServesUntilItsSuccessorDoes(t *testing.T) {
	s := newSpace(t)
	server, pod, say := serveWithAgent(s)
	say(`"ready": true, "retire": "too many files have left the model", ` + verified("1"))
	require.NoError(t, setPodStatus(t.Context(), pod, withAgent(running(true), true)))
	s.AwaitEvent("PodReplaced", "too many files")
	var pods []corev1.Pod
	s.Await("a second pod", func(c *assert.CollectT) {
		pods = s.Pods(server)
		assert.Len(c, pods, 2)
	})
	assertAtRest(s, server)
	assert.Len(t, s.Pods(server), 2)

	successor := &pods[slices.IndexFunc(pods, func(p corev1.Pod) bool { return p.UID != pod.UID })]
	require.NoError(t, setPodStatus(t.Context(), successor, running(true)))
	s.AwaitGone(pod.DeepCopy())
	s.AwaitReady(server)
	awaitHistory(s, "1*")
}

func TestTheFaultOfAReplacedPodIsAnEventThoughNoStatusShowedIt(t *testing.T) {
	for reason, fault := range map[string]string{v1alpha1.ReasonServerHung: `"hung": true`, v1alpha1.ReasonModelTampered: `"spoiled": true`} {
		t.Run(reason, func(t *testing.T) {
			s := newSpace(t)
			server, pod, say := serveWithAgent(s)
			say(`"ready": true, ` + verified("1"))
			require.NoError(t, setPodStatus(t.Context(), pod, withAgent(running(true), true)))
			s.AwaitReady(server)

			failRequests(s, http.MethodPut, "/modelservers/llm/status", http.StatusConflict)
			say(fault + ", " + verified("1"))
			require.NoError(t, setPodStatus(t.Context(), pod, withAgent(running(false), false)))
			s.AwaitGone(pod.DeepCopy())
			s.AwaitEvent(reason, "replaced")
		})
	}
}

func TestARevocationIsReportedThoughTheAgentCannotBeReached(t *testing.T) {
	s := newSpace(t)
	server, pod, _ := serveWithAgent(s)
	require.NoError(t, setPodStatus(t.Context(), pod, withAgent(running(true), true)))
	s.AwaitReady(server)

	require.NoError(t, setPodStatus(t.Context(), pod, withAgent(running(false), false)))
	s.AwaitBlocked(server, v1alpha1.ReasonModelVerificationFailed, "no answer in 2s", "kubectl logs")
}

func TestAnAgentsKillForMemoryIsAnEventThoughAnotherBlockerComesFirst(t *testing.T) {
	s := newSpace(t)
	server, pod, say := serveWithAgent(s)
	say(`"models": [{"path": "/models", "fault": "tampered", "message": "a file differs"}]`)
	status := withAgent(running(false), false)
	status.InitContainerStatuses[0].LastTerminationState.Terminated = &corev1.ContainerStateTerminated{
		Reason: "OOMKilled", ExitCode: 137, FinishedAt: metav1.Now(),
	}
	require.NoError(t, setPodStatus(t.Context(), pod, status))
	s.AwaitBlocked(server, v1alpha1.ReasonModelTampered)
	s.AwaitEvent(v1alpha1.ReasonOutOfMemory, "spec.agent.resources")
}
