//go:build integration

package integration

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// ageBlockers waits for a blocker with the reason, and then makes every blocker two minutes old.
func ageBlockers(s *kube.Space, server *v1alpha1.ModelServer, reason string) {
	s.Helper()
	s.AwaitObject(server, func(c *assert.CollectT) {
		require.Equal(c, server.Generation, server.Status.ObservedGeneration)
		require.Contains(c, kube.Reasons(server), reason)
		for i := range server.Status.Blockers {
			server.Status.Blockers[i].Since = metav1.NewTime(time.Now().Add(-2 * time.Minute))
		}
		assert.NoError(c, s.Client.Status().Update(s.Context(), server))
	})
}

func serveWithRollback(s *kube.Space, server *v1alpha1.ModelServer) *v1alpha1.ModelServer {
	s.Helper()
	server.Spec.Rollout.OnFailure = v1alpha1.OnFailureRollback
	return serve(s, server)
}

func TestAMalformedRollbackRequestIsNoFailureOfTheRevision(t *testing.T) {
	s := newSpace(t)
	server := serveWithRollback(s, newServer(s))
	s.Edit(server, func() {
		server.Annotations, mainContainer(server).Image = map[string]string{v1alpha1.AnnotationRollbackTo: "1"}, stuckImage
	})
	loading := stuckPod(s, server)
	ageBlockers(s, server, v1alpha1.ReasonInvalidSpec)
	assertAtRest(s, server)
	require.NoError(t, s.Refresh(server))
	require.Nil(t, server.Status.Rollback)

	require.NoError(t, setPodStatus(t.Context(), loading, running(true)))
	awaitHistory(s, "1", "2*")
}

func TestNoRollbackIsMadeThatWouldLeaveTheFailingPodsAsTheyAre(t *testing.T) {
	s := newSpace(t)
	server := serveWithRollback(s, newServer(s))
	crashing := running(false)
	crashing.ContainerStatuses = []corev1.ContainerStatus{{
		Name: "server", RestartCount: 3,
		State:                corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}},
		LastTerminationState: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 1, Reason: "Error"}},
	}}
	require.NoError(t, setPodStatus(t.Context(), s.Pod(server), crashing))
	d := deployment(s)
	s.AwaitObject(d, func(c *assert.CollectT) { assert.Zero(c, d.Status.AvailableReplicas) })

	s.Edit(server, func() { server.Spec.Service.Labels = map[string]string{"team": "ml"} })
	ageBlockers(s, server, v1alpha1.ReasonInstanceCrashing)
	s.AwaitCondition(server, v1alpha1.ConditionStalled, metav1.ConditionTrue, v1alpha1.ReasonInstanceCrashing)
	assertAtRest(s, server)
	awaitHistory(s, "1*", "2*")
	svc := service("llm")
	require.NoError(t, s.Refresh(svc))
	assert.Equal(t, "ml", svc.Labels["team"])
}

func TestTheStatusSaysWhyAnAutomaticRollbackCannotBeMade(t *testing.T) {
	s := newSpace(t)
	server := serveWithRollback(s, configured(s, "one"))
	snapshot := snapshots(s)[0]
	s.Edit(server, func() { mainContainer(server).Image, mainContainer(server).EnvFrom = stuckImage, nil })
	require.NoError(t, setPodStatus(t.Context(), stuckPod(s, server), noImage))
	s.Delete(&snapshot)
	assertAtRest(s, server)

	ageBlockers(s, server, v1alpha1.ReasonImageUnavailable)
	s.AwaitObject(server, func(c *assert.CollectT) {
		require.Equal(c, []string{"ImageUnavailable", "RollbackUnavailable"}, kube.Reasons(server))
		assert.Contains(c, server.Status.Blockers[1].Message, `revision 1 needs the ConfigMap "`+snapshot.Name)
	})
	s.AwaitCondition(server, v1alpha1.ConditionStalled, metav1.ConditionTrue, v1alpha1.ReasonImageUnavailable)
	assertAtRest(s, server)
	awaitHistory(s, "1*", "2*")
}

func TestARevisionThatNeedsARefusedImportIsRolledBack(t *testing.T) {
	s := newSpace(t)
	server := serveWithRollback(s, newServer(s))
	s.Edit(server, func() {
		needToken(s, server)
		server.Spec.Imports = []v1alpha1.Import{{Kind: "Secret", Namespace: "default", Name: "token"}}
	})
	ageBlockers(s, server, v1alpha1.ReasonSourceUnauthorized)
	s.AwaitObject(server, func(c *assert.CollectT) {
		require.NotNil(c, server.Status.Rollback)
		assert.Equal(c, v1alpha1.ReasonSourceUnauthorized, server.Status.Rollback.Reason)
	})
}
