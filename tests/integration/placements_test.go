//go:build integration

package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

func setPlacements(s *kube.Space, server *v1alpha1.ModelServer, image, placements string) {
	s.Helper()
	s.Edit(server, func() {
		mainContainer(server).Image, server.Spec.Placements = image, *kube.Parse[[]v1alpha1.Placement](s, placements)
	})
}

func awaitShares(s *kube.Space, server *v1alpha1.ModelServer, want string) {
	s.Helper()
	s.AwaitObject(server, func(c *assert.CollectT) {
		var got []string
		for _, p := range server.Status.Placements {
			got = append(got, fmt.Sprint(p.Name, "=", p.Replicas))
		}
		assert.Equal(c, want, strings.Join(got, " "))
	})
}

func TestAPlacementKeepsItsShareUntilTheRevisionSucceedsUnlessThereIsNoRoom(t *testing.T) {
	s := newSpace(t)
	server := newServer(s)
	server.Spec.Replicas = new(int32(4))
	serve(s, server)

	setPlacements(s, server, stuckImage, "[{name: a, weight: 3}, {name: b}]")
	awaitShares(s, server, "a=3 b=1 default=4")
	setPlacements(s, server, "v2", "[{name: a, weight: 3}, {name: b}]")
	s.AwaitReady(server)
	awaitShares(s, server, "a=3 b=1")

	setPlacements(s, server, stuckImage, "[{name: a}, {name: b, weight: 3}]")
	awaitShares(s, server, "a=3 b=3")
	s.Edit(server, func() { server.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType })
	awaitShares(s, server, "a=1 b=3")

	setImage(s, server, "v3")
	s.Scale(server, 1)
	s.AwaitReady(server)
	awaitShares(s, server, "a=0 b=1")
	assertAtRest(s, server)
}

func TestOneServingPlacementMakesTheServerAvailable(t *testing.T) {
	s := newSpace(t)
	server := newServer(s)
	mainContainer(server).Image, server.Spec.Replicas = stuckImage, new(int32(3))
	server.Spec.Placements = []v1alpha1.Placement{{Name: "c"}, {Name: "b"}, {Name: "a"}}
	s.Create(server)
	s.Await("three pods", func(c *assert.CollectT) { assert.Len(c, s.Pods(server), 3) })
	pods := s.Pods(server)
	for _, pod := range pods {
		require.NoError(t, setPodStatus(t.Context(), &pod, unschedulable))
	}
	top := func(placement string, reasons ...string) {
		s.AwaitObject(server, func(c *assert.CollectT) {
			require.Equal(c, reasons, kube.Reasons(server))
			assert.Equal(c, placement, server.Status.Blockers[0].Placement)
		})
	}
	top("a", "Unschedulable", "Unschedulable", "Unschedulable")

	require.NoError(t, setPodStatus(t.Context(), &pods[2], noImage))
	require.NoError(t, setPodStatus(t.Context(), &pods[0], running(true)))
	top("c", "ImageUnavailable", "Unschedulable")
	s.AwaitCondition(server, v1alpha1.ConditionAvailable, "True", v1alpha1.ReasonStableInstanceFound)
}

var (
	unschedulable = corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodScheduled, Status: "False", Message: "no node matches"}}}
	noImage       = corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodScheduled, Status: "True"}}, ContainerStatuses: []corev1.ContainerStatus{
		{Name: "server", State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ErrImagePull"}}},
	}}
)

// stuckPod waits for a pod that the test's kubelet leaves alone, and that has not ended.
func stuckPod(s *kube.Space, server *v1alpha1.ModelServer) (found *corev1.Pod) {
	s.Helper()
	s.Await("a stuck pod", func(c *assert.CollectT) {
		for _, pod := range s.Pods(server) {
			if pod.Spec.Containers[0].Image == stuckImage && pod.Status.Phase != corev1.PodFailed {
				found = &pod
			}
		}
		assert.NotNil(c, found)
	})
	return found
}

func TestALeftoverDeadPodAffectsNothingButARefusalOfEveryPodIsTheBlocker(t *testing.T) {
	s := newSpace(t)
	refused := corev1.PodStatus{Phase: corev1.PodFailed, Reason: "UnexpectedAdmissionError", Message: "Allocate failed: no healthy devices"}
	server := configured(s, "one")
	server.Spec.RevisionHistoryLimit = new(int32(0))
	serve(s, server)
	require.NoError(t, setPodStatus(t.Context(), s.Pod(server), refused))
	s.Await("its replacement", func(c *assert.CollectT) { assert.Len(c, s.Pods(server), 2) })
	s.AwaitReady(server)
	configure(s, "two")
	awaitHistory(s, "2*")
	awaitSnapshots(s, "two")

	setImage(s, server, stuckImage)
	for range 2 {
		require.NoError(t, setPodStatus(t.Context(), stuckPod(s, server), refused))
		s.AwaitBlocked(server, v1alpha1.ReasonEvicted, "no healthy devices")
	}
}

func TestAnUnschedulablePodIsRolledBackOnlyAtTheDeadline(t *testing.T) {
	s := newSpace(t)
	server := serveWithRollback(s, newServer(s))
	setImage(s, server, stuckImage)
	pod := stuckPod(s, server)
	require.NoError(t, setPodStatus(t.Context(), pod, unschedulable))
	s.AwaitCondition(server, v1alpha1.ConditionReconciling, "True", v1alpha1.ReasonUnschedulable)
	require.NoError(t, setPodStatus(t.Context(), pod, running(true)))
	s.AwaitReady(server)
	awaitHistory(s, "1", "2*")

	s.Edit(server, func() {
		mainContainer(server).Args, server.Spec.ProgressDeadlineSeconds = []string{"next"}, new(int32(1))
	})
	s.AwaitBlocked(server, v1alpha1.ReasonRolledBack, "from revision 3 to 2", "progressDeadlineSeconds")
	awaitHistory(s, "1", "2", "3", "4*")
	assertAtRest(s, server)
}

func TestNothingIsRolledBackToARevisionThatNeverRanAPod(t *testing.T) {
	s := newSpace(t)
	server := newServer(s)
	server.Spec.Rollout.OnFailure, server.Spec.Replicas = v1alpha1.OnFailureRollback, new(int32(0))
	s.Create(server)
	s.AwaitCondition(server, v1alpha1.ConditionReady, "True", v1alpha1.ReasonScaledToZero)
	s.Edit(server, func() {
		mainContainer(server).Image, server.Spec.Replicas, server.Spec.ProgressDeadlineSeconds = stuckImage, new(int32(1)), new(int32(1))
	})
	s.AwaitCondition(server, v1alpha1.ConditionStalled, "True", v1alpha1.ReasonProgressDeadlineExceeded)
	awaitHistory(s, "1*", "2*")
}
