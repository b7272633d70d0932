//go:build integration

package integration

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

const withFallback = "[{name: h100}, {name: l4, fallbackFor: h100, fallbackAfter: 1s, args: [small]}]"

// newFallbackServer returns a server whose first choice has room for so many pods.
func newFallbackServer(t *testing.T, replicas int32, room int) (*kube.Space, *scheduler, *v1alpha1.ModelServer) {
	t.Helper()
	s := newSpace(t)
	nodes, server := newScheduler(s), newServer(s)
	nodes.setRoom(t.Context(), "h100", room)
	server.Spec.Replicas, server.Spec.Placements = &replicas, *kube.Parse[[]v1alpha1.Placement](s, withFallback)
	return s, nodes, server
}

// awaitPlacedPods waits for just these pods. Each reads like "h100 v1", with "canary" before it and "pending" after it where that applies.
func awaitPlacedPods(s *kube.Space, server *v1alpha1.ModelServer, want ...string) {
	s.Helper()
	s.Await("the pods", func(c *assert.CollectT) {
		var got []string
		for _, pod := range s.Pods(server) {
			text := pod.Labels[v1alpha1.LabelPlacement] + " " + pod.Spec.Containers[0].Image
			switch pod.Labels[v1alpha1.LabelRole] {
			case v1alpha1.RoleActivator:
				text = "activator"
			case v1alpha1.RoleCanary:
				text = "canary " + text
			}
			got = append(got, text+map[bool]string{false: " pending"}[kube.IsReady(&pod)])
		}
		assert.ElementsMatch(c, want, got)
	})
}

func warningOf(server *v1alpha1.ModelServer, reason string) string {
	if i := slices.IndexFunc(server.Status.Warnings, func(w v1alpha1.Warning) bool { return w.Reason == reason }); i >= 0 {
		return server.Status.Warnings[i].Message
	}
	return ""
}

func TestAFallbackStandsInUntilTheFirstChoiceIsReadyAgain(t *testing.T) {
	s, nodes, server := newFallbackServer(t, 2, 2)
	serve(s, server)
	assert.Contains(t, mustPlugin(s, "why", "llm"), "placement/l4  0/0 ready, the fallback for h100")

	nodes.setRoom(t.Context(), "h100", 1)
	awaitPlacedPods(s, server, "h100 v1", "h100 v1 pending", "l4 v1")
	awaitShares(s, server, "h100=2 l4=1")
	s.AwaitReady(server)
	assert.Empty(t, server.Status.Blockers)
	assert.Equal(t, v1alpha1.ReasonUnschedulable, server.Status.Placements[0].Reason)
	since := server.Status.Placements[1].StandsInSince.UTC().Format(time.RFC3339)
	assert.Contains(t, warningOf(server, v1alpha1.WarningFallbackInUse), `"l4" has been the stand-in for "h100" since `+since)
	s.AwaitEvent(v1alpha1.WarningFallbackInUse, "1 replica")
	why := mustPlugin(s, "why", "llm")
	assert.Contains(t, why, "✓ placement/l4  1/1 ready, stands in for h100 since "+since)
	assert.Contains(t, why, "! Unschedulable  no node can take the pod")
	assertAtRest(s, server)

	require.NoError(t, s.Refresh(server))
	seen := s.Record(admin, server)
	nodes.setRoom(t.Context(), "h100", 2)
	awaitPlacedPods(s, server, "h100 v1", "h100 v1")
	s.AwaitEvent("FallbackEnded", `"l4" no longer stands in for "h100"`)
	assertAtRest(s, server)
	assert.Equal(t, []string{"Ready=True RolledOut"}, seen())
	awaitHistory(s, "1*")
}

func TestWithNoRoomAnywhereTheBlockersNameEachPlacement(t *testing.T) {
	s, nodes, server := newFallbackServer(t, 1, 0)
	server.Spec.Placements = append(server.Spec.Placements, v1alpha1.Placement{Name: "t4", FallbackFor: "l4", FallbackAfter: &metav1.Duration{}})
	nodes.setRoom(t.Context(), "l4", 0)
	nodes.setRoom(t.Context(), "t4", 0)
	s.Create(server)
	s.AwaitObject(server, func(c *assert.CollectT) {
		var blocked []string
		for _, b := range server.Status.Blockers {
			blocked = append(blocked, b.Placement+" "+b.Reason)
		}
		assert.Equal(c, []string{"h100 Unschedulable", "l4 Unschedulable", "t4 Unschedulable"}, blocked)
	})
	assertAtRest(s, server)

	nodes.setRoom(t.Context(), "t4", 1)
	s.AwaitReady(server)
	awaitPlacedPods(s, server, "h100 v1 pending", "l4 v1 pending", "t4 v1")
	nodes.setRoom(t.Context(), "h100", 1)
	awaitPlacedPods(s, server, "h100 v1")
}

func TestAPodThatFailsForAnotherReasonGetsNoStandIn(t *testing.T) {
	s, _, server := newFallbackServer(t, 1, 1)
	server.Spec.Placements[0].Image, server.Spec.Placements[1].FallbackAfter = stuckImage, &metav1.Duration{}
	s.Create(server)
	require.NoError(t, setPodStatus(t.Context(), stuckPod(s, server), noImage))
	s.AwaitBlocked(server, v1alpha1.ReasonImageUnavailable)
	assertAtRest(s, server)
	awaitPlacedPods(s, server, "h100 stuck pending")
}

func TestAFaultOfTheFirstChoiceShowsThoughItsFallbackServes(t *testing.T) {
	s, nodes, server := newFallbackServer(t, 1, 0)
	server.Spec.Placements[0].Image = stuckImage
	serve(s, server)
	nodes.setRoom(t.Context(), "h100", 1)
	require.NoError(t, setPodStatus(t.Context(), stuckPod(s, server), noImage))
	s.AwaitBlocked(server, v1alpha1.ReasonImageUnavailable)
	awaitPlacedPods(s, server, "h100 stuck pending", "l4 v1")
}

func TestARolloutAndARollbackCompleteOnTheFallback(t *testing.T) {
	s, nodes, server := newFallbackServer(t, 2, 0)
	server.Spec.ProgressDeadlineSeconds, server.Spec.Rollout.OnFailure = new(int32(15)), v1alpha1.OnFailureRollback
	serve(s, server)
	setImage(s, server, "v2")
	s.AwaitReady(server)
	awaitPlacedPods(s, server, "h100 v2 pending", "h100 v2 pending", "l4 v2", "l4 v2")
	awaitHistory(s, "1", "2*")

	mustPlugin(s, "rollback", "llm")
	awaitHistory(s, "1", "2", "3*")
	awaitPlacedPods(s, server, "h100 v1 pending", "h100 v1 pending", "l4 v1", "l4 v1")
	nodes.setRoom(t.Context(), "h100", 2)
	awaitPlacedPods(s, server, "h100 v1", "h100 v1")
	assertAtRest(s, server)
}

func TestARolloutMovesOldPodsOffFullNodes(t *testing.T) {
	s, _, server := newFallbackServer(t, 3, 3)
	serve(s, server)
	stop := watchReadyPods(s)
	setImage(s, server, "v2")
	s.AwaitReady(server)
	awaitPlacedPods(s, server, "h100 v2", "h100 v2", "h100 v2")
	least, most := stop()
	assert.Equal(t, 3, least)
	assert.Equal(t, 4, most)
	assertAtRest(s, server)
}

func TestARevisionHasNotSucceededWhileItsPodStartsInAnOldPodsRoom(t *testing.T) {
	s, _, server := newFallbackServer(t, 1, 1)
	server.Spec.Placements[1].Image = "small"
	server.Spec.ProgressDeadlineSeconds, server.Spec.Rollout.OnFailure = new(int32(15)), v1alpha1.OnFailureRollback
	serve(s, server)
	setImage(s, server, stuckImage)
	awaitPlacedPods(s, server, "h100 stuck pending", "l4 small")
	s.AwaitBlocked(server, v1alpha1.ReasonRolledBack, "from revision 2 to 1")
	awaitPlacedPods(s, server, "h100 v1")
}

func TestACanaryAndAWakeCompleteOnTheFallback(t *testing.T) {
	s, _, server := newFallbackServer(t, 1, 0)
	server.Spec.Proxy.Activator.Enabled = true
	server.Spec.Rollout.Canary = kube.Parse[v1alpha1.Canary](s, "steps: [{weight: 50}]")
	serve(s, server)
	setImage(s, server, "v2")
	s.AwaitBlocked(server, v1alpha1.ReasonCanaryPaused)
	assert.Equal(t, []string{v1alpha1.ReasonCanaryPaused}, kube.Reasons(server))
	awaitPlacedPods(s, server, "h100 v1 pending", "l4 v1", "canary h100 v2 pending", "canary l4 v2")
	assertAtRest(s, server)
	mustPlugin(s, "promote", "llm")
	s.AwaitReady(server)
	awaitPlacedPods(s, server, "h100 v2 pending", "l4 v2")

	s.Scale(server, 0)
	awaitPlacedPods(s, server, "activator")
	s.Scale(server, 1)
	s.AwaitReady(server)
	awaitPlacedPods(s, server, "h100 v2 pending", "l4 v2")
	awaitHistory(s, "1", "2*")
}

// load makes the stuck pods ready that have room, until the server has rolled out a revision.
func load(s *kube.Space, server *v1alpha1.ModelServer, revision int64) {
	s.Helper()
	s.AwaitObject(server, func(c *assert.CollectT) {
		for _, pod := range s.Pods(server) {
			pending := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Reason == corev1.PodReasonUnschedulable })
			if !pending && !kube.IsReady(&pod) && time.Since(pod.CreationTimestamp.Time) > 3*time.Second {
				require.NoError(c, setPodStatus(s.Context(), &pod, running(true)))
			}
		}
		assert.Equal(c, revision, server.Status.CurrentRevision)
	})
}

func TestOneSpareGPUOfTheFallbackIsEnoughForAModelThatLoadsSlowly(t *testing.T) {
	s, nodes, server := newFallbackServer(t, 2, 1)
	nodes.setRoom(t.Context(), "l4", 2)
	serve(s, server)
	setImage(s, server, stuckImage)
	load(s, server, 2)
}

func TestARollbackGetsTheRoomOfAPodThatNeverServed(t *testing.T) {
	s, nodes, server := newFallbackServer(t, 1, 1)
	nodes.setRoom(t.Context(), "l4", 1)
	serve(s, server)
	s.Edit(server, func() { mainContainer(server).Image, server.Spec.Placements[0].Image = "v2", stuckImage })
	awaitPlacedPods(s, server, "h100 stuck pending", "l4 v2")
	mustPlugin(s, "rollback", "llm")
	awaitPlacedPods(s, server, "h100 v1")
}

func TestACanaryDoesNotFallBackToPodsThatItsRevisionLeavesAsTheyAre(t *testing.T) {
	s, _, server := newFallbackServer(t, 1, 1)
	server.Spec.Placements[1].FallbackAfter = &metav1.Duration{}
	server.Spec.Rollout.Canary = kube.Parse[v1alpha1.Canary](s, "steps: [{weight: 0, duration: 0s}]")
	serve(s, server)
	s.Edit(server, func() { server.Spec.Placements[0].Image = "v2" })
	s.AwaitBlocked(server, v1alpha1.ReasonUnschedulable, "promote --full")
	assertAtRest(s, server)
	awaitPlacedPods(s, server, "h100 v1", "canary h100 v2 pending")
}

func TestACanaryFailsIfItsPodFindsRoomAndNeverStarts(t *testing.T) {
	s, nodes, server := newFallbackServer(t, 1, 1)
	server.Spec.ProgressDeadlineSeconds = new(int32(8))
	server.Spec.Rollout.Canary = kube.Parse[v1alpha1.Canary](s, "steps: [{weight: 0, duration: 8s}]")
	serve(s, server)
	s.Edit(server, func() { mainContainer(server).Image, server.Spec.Placements[0].Image = "v2", stuckImage })
	awaitPlacedPods(s, server, "h100 v1", "canary h100 stuck pending", "canary l4 v2")
	nodes.setRoom(t.Context(), "h100", 2)
	s.AwaitBlocked(server, v1alpha1.ReasonRolledBack, v1alpha1.ReasonCanaryFailed)
}

func TestARevisionSucceedsThatMovesReplicasAwayFromNodesWithNoRoom(t *testing.T) {
	s, _, server := newFallbackServer(t, 2, 1)
	serve(s, server)
	setPlacements(s, server, "v1", "[{name: h100}, {name: l4, args: [small]}]")
	s.AwaitReady(server)
	awaitPlacedPods(s, server, "h100 v1", "l4 v1")
}

func TestRemovingAFallbackKeepsItsPodsUntilTheRevisionHasOthers(t *testing.T) {
	s, nodes, server := newFallbackServer(t, 1, 0)
	serve(s, server)
	setPlacements(s, server, "v1", "[{name: h100}]")
	s.AwaitBlocked(server, v1alpha1.ReasonUnschedulable)
	assertAtRest(s, server)
	awaitPlacedPods(s, server, "h100 v1 pending", "l4 v1")
	nodes.setRoom(t.Context(), "h100", 1)
	s.AwaitReady(server)
	awaitPlacedPods(s, server, "h100 v1")
}

// limitH100s gives the first choice a device of its own, and a quota for that.
func limitH100s(s *kube.Space, server *v1alpha1.ModelServer) (setQuota func(int)) {
	const limited = "requests.example.com/h100"
	server.Spec.Placements[0].Resources.Limits = corev1.ResourceList{"example.com/h100": resource.MustParse("1")}
	quota := &corev1.ResourceQuota{ObjectMeta: kube.Named("h100s")}
	s.Create(quota)
	return func(count int) {
		s.Edit(quota, func() { quota.Spec.Hard = corev1.ResourceList{limited: resource.MustParse(fmt.Sprint(count))} })
		s.AwaitObject(quota, func(c *assert.CollectT) {
			assert.Equal(c, quota.Spec.Hard, quota.Status.Hard)
			assert.Contains(c, quota.Status.Used, corev1.ResourceName(limited))
		})
	}
}

func TestPodsThatAQuotaRefusesGetStandIns(t *testing.T) {
	s, _, server := newFallbackServer(t, 2, 9)
	setQuota := limitH100s(s, server)
	setQuota(1)
	serve(s, server)
	awaitPlacedPods(s, server, "h100 v1", "l4 v1")
	assert.Equal(t, metav1.ConditionFalse, kube.Condition(server, v1alpha1.ConditionQuotaGranted).Status)

	s.Scale(server, 4)
	awaitPlacedPods(s, server, "h100 v1", "l4 v1", "l4 v1", "l4 v1")
	s.AwaitReady(server)
	require.Len(t, server.Status.Shortfalls, 2, "the later pods have a time of their own")
	assert.EqualValues(t, 2, server.Status.Shortfalls[1].Pods)

	setImage(s, server, "v2")
	s.AwaitReady(server)
	awaitPlacedPods(s, server, "h100 v2", "l4 v2", "l4 v2", "l4 v2")

	setQuota(4)
	awaitPlacedPods(s, server, "h100 v2", "h100 v2", "h100 v2", "h100 v2")
	s.AwaitObject(server, func(c *assert.CollectT) { assert.Empty(c, server.Status.Shortfalls) })
	assertAtRest(s, server)
}

func TestAPlacementsVariablesAreCheckedAndCopiedLikeTheTemplates(t *testing.T) {
	s := newSpace(t)
	server := newServer(s)
	addModel(s, server)
	server.Spec.Models[0].Path = "/models/llm"
	mainContainer(server).Env = []corev1.EnvVar{{Name: "MODE", Value: "fast"}, {Name: "LATER", Value: "$(MODE)"}}
	server.Spec.Placements = *kube.Parse[[]v1alpha1.Placement](s, `[{name: a}, {name: b, image: other, args: [--model=/models/unlisted],
		env: [{name: VALUE, valueFrom: {configMapKeyRef: {name: config, key: VALUE}}}, {name: MODE, value: slow}, {name: DRAFT, value: /models/draft}]}]`)
	server.Spec.Replicas = new(int32(2))
	s.Create(server)
	s.AwaitBlocked(server, v1alpha1.ReasonSourceNotFound, `env VALUE of placement "b"`)

	s.Create(&corev1.ConfigMap{ObjectMeta: kube.Named("config"), Data: map[string]string{"VALUE": "one"}})
	s.AwaitReady(server)
	awaitPlacedPods(s, server, "a v1", "b other")
	assert.Contains(t, fmt.Sprint(server.Status.Warnings), `"/models/unlisted"`)
	assert.Contains(t, fmt.Sprint(server.Status.Warnings), `"/models/draft"`)
	before := s.Pods(server)
	env := before[1].Spec.Containers[0].Env
	assert.Equal(t, []corev1.EnvVar{{Name: "MODE", Value: "slow"}, {Name: "LATER", Value: "$(MODE)"}}, env[:2])
	assert.True(t, strings.HasPrefix(env[2].ValueFrom.ConfigMapKeyRef.Name, "llm-config-"), "it is a snapshot")
	assert.Len(t, before[0].Spec.Containers[0].Env, 2)

	configure(s, "two")
	awaitHistory(s, "1", "2*")
	s.AwaitReady(server)
	assert.Contains(t, s.PodNames(server), before[0].Name)
	assert.NotContains(t, s.PodNames(server), before[1].Name)
}

// watchReadyPods follows the ready pods of a server that is at rest. The function that it returns gives the least and the most that there have been.
func watchReadyPods(s *kube.Space) (stop func() (least, most int)) {
	var pods corev1.PodList
	require.NoError(s, s.Client.List(s.Context(), &pods))
	changes, err := admin.Watch(s.Context(), &corev1.PodList{}, &client.ListOptions{Namespace: s.Namespace, Raw: &metav1.ListOptions{ResourceVersion: pods.ResourceVersion}})
	require.NoError(s, err)
	ready := sets.New[string]()
	for _, pod := range pods.Items {
		ready.Insert(pod.Name)
	}
	least, most := len(ready), len(ready)
	var watching sync.WaitGroup
	watching.Go(func() {
		for change := range changes.ResultChan() {
			if pod, ok := change.Object.(*corev1.Pod); ok && kube.IsReady(pod) && pod.DeletionTimestamp == nil && change.Type != watch.Deleted {
				ready.Insert(pod.Name)
			} else if ok {
				ready.Delete(pod.Name)
			}
			least, most = min(least, len(ready)), max(most, len(ready))
		}
	})
	return func() (int, int) {
		changes.Stop()
		watching.Wait()
		return least, most
	}
}
