//go:build integration

package integration

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

func serveWithCanary(s *kube.Space, canary string) *v1alpha1.ModelServer {
	s.Helper()
	server := newServer(s)
	server.Spec.Proxy.Enabled, server.Spec.Rollout.Canary = new(true), kube.Parse[v1alpha1.Canary](s, canary)
	return serve(s, server)
}

// describePods returns each of the server's pods as "<role> <image>".
func describePods(s *kube.Space, server *v1alpha1.ModelServer) (pods []string) {
	for _, pod := range s.Pods(server) {
		pods = append(pods, pod.Labels[v1alpha1.LabelRole]+" "+pod.Spec.Containers[0].Image)
	}
	return pods
}

// awaitPods waits until the server's pods are just these.
func awaitPods(s *kube.Space, server *v1alpha1.ModelServer, want ...string) {
	s.Helper()
	s.Await("the pods", func(c *assert.CollectT) { assert.ElementsMatch(c, want, describePods(s, server)) })
}

func TestACanaryPausesStartsAgainForANewerRevisionAndIsAbortedByARollback(t *testing.T) {
	s := newSpace(t)
	server := serveWithCanary(s, "steps: [{weight: 10}, {weight: 50}]")
	stable := s.Pod(server)
	code, out := plugin(s, "promote", "llm")
	assert.Equal(t, "1 error: modelserver/llm has no canary to promote; see `kubectl modelkeel why llm`\n", fmt.Sprint(code, " ", out))

	setImage(s, server, "v2")
	s.AwaitBlocked(server, v1alpha1.ReasonCanaryPaused, "step 1 of 2 gives revision 2 10%")
	assertHealth(s, server, kstatus.InProgressStatus)
	mustPlugin(s, "promote", "llm")
	s.AwaitBlocked(server, v1alpha1.ReasonCanaryPaused, "step 2 of 2")
	s.Edit(server, func() { server.Spec.Rollout.Canary.Steps[1].Weight = 60 })
	s.AwaitBlocked(server, v1alpha1.ReasonCanaryPaused, "revision 2 60%")
	s.AwaitObject(stable, func(c *assert.CollectT) {
		assert.Contains(c, stable.Annotations[v1alpha1.AnnotationProxySettings], `"weight":60`)
	})
	assertAtRest(s, server)

	setImage(s, server, "v3")
	s.AwaitBlocked(server, v1alpha1.ReasonCanaryPaused, "step 1 of 2 gives revision 3 10%")
	awaitPods(s, server, "stable v1", "canary v3")
	mustPlugin(s, "rollback", "llm")
	s.AwaitGone(service("llm-canary"))
	s.AwaitObject(stable, func(c *assert.CollectT) { assert.Empty(c, stable.Annotations[v1alpha1.AnnotationProxySettings]) })
	assert.Equal(t, stable.UID, s.Pod(server).UID)
}

func TestACanaryThatNeverBecomesReadyIsRolledBackWhateverOnFailureSays(t *testing.T) {
	s := newSpace(t)
	server := serveWithCanary(s, "steps: [{weight: 10}]")
	stable := s.Pod(server)
	s.Edit(server, func() { mainContainer(server).Image, server.Spec.ProgressDeadlineSeconds = stuckImage, new(int32(1)) })
	s.AwaitBlocked(server, v1alpha1.ReasonRolledBack, "CanaryFailed", "no progress")
	assert.Equal(t, stable.UID, s.Pod(server).UID)
}

func TestAFailedCanaryReturnsToARevisionThatFinishedRollingOutBehindIt(t *testing.T) {
	s := newSpace(t)
	server := serveWithCanary(s, "steps: [{weight: 10}]")
	s.Edit(server, func() { mainContainer(server).Image, server.Spec.MinReadySeconds = "v2", 3 })
	s.AwaitBlocked(server, v1alpha1.ReasonCanaryPaused, "revision 2")
	mustPlugin(s, "promote", "llm")
	s.Await("the rollout to begin", func(c *assert.CollectT) { assert.Contains(c, describePods(s, server), "stable v2") })
	setImage(s, server, "v3")
	awaitPods(s, server, "stable v2", "canary v3")
	s.AwaitObject(server, func(c *assert.CollectT) { assert.EqualValues(c, 2, server.Status.CurrentRevision) })
	s.Edit(server, func() { mainContainer(server).Image, server.Spec.ProgressDeadlineSeconds = stuckImage, new(int32(4)) })
	s.AwaitBlocked(server, v1alpha1.ReasonRolledBack, "CanaryFailed")
	assert.EqualValues(t, 2, server.Status.Rollback.To)
}

// Each canary meets one crash of the controller, each at a later write than the one before, until one has too few writes for that.
func TestACanarySurvivesACrashBetweenAnyTwoWrites(t *testing.T) {
	s := kube.NewSpace(t, admin, nil)
	server := serveWithCanary(s, "steps: [{weight: 0, duration: 0s}, {weight: 10}]")
	var fuse atomic.Int32
	operator.setHook(s, func(r *http.Request) int {
		if isWrite(r) && fuse.Add(-1) == 0 {
			assert.NoError(t, operator.crash())
			return http.StatusServiceUnavailable
		}
		return 0
	})
	for write := int32(1); fuse.Load() <= 0; write++ {
		before, image := mainContainer(server).Image, fmt.Sprint("image-", write)
		fuse.Store(write)
		setImage(s, server, image)
		s.AwaitBlocked(server, v1alpha1.ReasonCanaryPaused, "step 2 of 2")
		awaitPods(s, server, "stable "+before, "canary "+image)
		mustPlugin(s, "promote", "llm")
		s.AwaitReady(server)
		awaitPods(s, server, "stable "+image)
		s.AwaitGone(service("llm-canary"))
		t.Log("write", write)
	}
}

func TestABadCheckIsAnInvalidSpecAndTheCanaryTakesNobodysService(t *testing.T) {
	s := newSpace(t)
	server := serveWithCanary(s, "steps: [{weight: 10}]")
	s.Edit(server, func() {
		server.Spec.Rollout.Canary.Checks = []v1alpha1.CanaryCheck{{Name: "a", Path: "/", Expect: "(Paris"}}
	})
	s.AwaitBlocked(server, v1alpha1.ReasonInvalidSpec, "checks[0].expect", "missing closing )")

	foreign := kube.Parse[corev1.Service](t, "{metadata: {name: llm-canary}, spec: {ports: [{port: 80}]}}")
	s.Create(foreign)
	s.Edit(server, func() {
		server.Spec.Rollout.Canary.Checks, server.Spec.Rollout.CollisionProtection, mainContainer(server).Image = nil, v1alpha1.CollisionNone, "v2"
	})
	s.AwaitBlocked(server, v1alpha1.ReasonObjectCollision, `Service "llm-canary"`, "the canary needs that name")
	assertUnchanged(s, foreign)
}

func TestTheLastPodStaysWhileTheActivatorCannotStart(t *testing.T) {
	s := newSpace(t)
	server := newServer(s)
	server.Spec.Proxy.Enabled, server.Spec.Proxy.Activator.Enabled = new(true), true
	server.Spec.Addons = []v1alpha1.Addon{{Name: "pdb"}}
	pod := s.Pod(serve(s, server))
	quota := kube.Parse[corev1.ResourceQuota](t, "{metadata: {name: pods}, spec: {hard: {pods: 1}}}")
	s.Create(quota)
	s.AwaitObject(quota, func(c *assert.CollectT) { assert.EqualValues(c, 1, quota.Status.Used.Pods().Value()) })
	s.Scale(server, 0)
	s.AwaitBlocked(server, v1alpha1.ReasonQuotaNotGranted, "the activator: ")
	assert.Equal(t, pod.UID, s.Pod(server).UID)

	s.Delete(quota)
	s.AwaitCondition(server, v1alpha1.ConditionReady, metav1.ConditionTrue, v1alpha1.ReasonScaledToZero)
	activator, budget := s.Pod(server), &policyv1.PodDisruptionBudget{ObjectMeta: kube.Named("llm")}
	require.NoError(t, s.Refresh(budget))
	covered, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
	require.NoError(t, err)
	assert.Equal(t, []bool{true, false}, []bool{covered.Matches(labels.Set(pod.Labels)), covered.Matches(labels.Set(activator.Labels))})
	assertAtRest(s, server)

	s.Edit(server, func() { server.Spec.Proxy.Activator.Enabled = false })
	s.AwaitGone(activator)
	s.AwaitGone(service("llm-direct"))
}

func TestAServersOwnHookIsKeptWithAWarning(t *testing.T) {
	s := newSpace(t)
	server := newServer(s)
	mainContainer(server).Lifecycle = kube.Parse[corev1.Lifecycle](t, "preStop: {exec: {command: [flush]}}")
	serve(s, server)
	s.AwaitEvent(v1alpha1.WarningDrainDisabled, "remove the hook")
}
