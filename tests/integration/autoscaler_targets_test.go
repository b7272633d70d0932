//go:build integration

package integration

import (
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

func TestAnAutoscalerWaitsForItsModelServerAndLeavesThatServersDeploymentAlone(t *testing.T) {
	s := newSpace(t)
	a := newAutoscaler(s, "scaleTargetRef: {apiVersion: modelkeel.dev/v1alpha1, kind: ModelServer, name: llm}, policy: "+fixedAt(2))
	s.Create(a)
	assertHealth(s, a, kstatus.InProgressStatus)
	s.AwaitAutoscaler(a, "Ready=False TargetNotFound", `ModelServer "llm"`)
	assertHealth(s, a, kstatus.InProgressStatus)

	server := newServer(s)
	s.Create(server)
	s.AwaitObject(a, func(c *assert.CollectT) { assert.EqualValues(c, 2, a.Status.CurrentReplicas) })
	assertHealth(s, a, kstatus.CurrentStatus)
	assert.Len(t, s.Pods(server), 2)

	s.Edit(a, func() {
		a.Spec.ScaleTargetRef = v1alpha1.ScaleTargetRef{APIVersion: "apps/v1", Kind: "Deployment", Name: deployment(s).Name}
	})
	s.AwaitAutoscaler(a, "Ready=False TargetConflict", `scaled by ModelServer "llm"`)
}

func TestAnAutoscalerScalesOnlyTheKindsThatTheChartNames(t *testing.T) {
	s := newSpace(t)
	old := kube.Parse[corev1.ReplicationController](t, "{metadata: {name: llm}, spec: {template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}}}")
	a := newAutoscaler(s, "scaleTargetRef: {apiVersion: apps/v1, kind: ReplicaSet, name: llm}, policy: "+fixedAt(3))
	s.Create(old, a)
	s.AwaitAutoscaler(a, "Ready=False InvalidSpec", "ReplicaSet.apps", "autoscaler.extraTargets")
	s.Edit(a, func() { a.Spec.ScaleTargetRef.APIVersion, a.Spec.ScaleTargetRef.Kind = "v1", "ReplicationController" })
	s.AwaitObject(old, func(c *assert.CollectT) { assert.EqualValues(c, 3, *old.Spec.Replicas) })
}

func TestAnInvalidAutoscalerHoldsTheCount(t *testing.T) {
	s := newSpace(t)
	workload, a := autoscale(s, 4, "policy: {type: Chain, chain: ["+fixedAt(2)+
		`, {type: Schedule, schedule: {activePeriod: {startCron: "0 0 30 2 *", duration: 1h}, policy: `+fixedAt(3)+"}}]}")
	s.AwaitAutoscaler(a, "Ready=False InvalidSpec", "spec.policy.chain[1].schedule.activePeriod.startCron")
	assertHealth(s, a, kstatus.FailedStatus)
	assertCount(s, workload, 4)
	s.Edit(a, func() { a.Spec.Policy.Chain[1].Schedule.ActivePeriod.StartCron = "0 0 29 2 *" })
	s.AwaitPolicies(a, 2, "0=Applied", "1=NotReached")
	assertHealth(s, a, kstatus.CurrentStatus)
}

func TestAnAutoscalerStandsBackForAnHPAOrAnOlderOne(t *testing.T) {
	s := newSpace(t)
	workload, first := autoscale(s, 1, "policy: "+fixedAt(2))
	second := newAutoscaler(s, "policy: "+fixedAt(5))
	second.Name = "second"
	s.Create(second)
	s.AwaitAutoscaler(second, "Ready=False TargetConflict", `the older Autoscaler "llm"`)
	s.AwaitPolicies(first, 2, "0=Applied")

	hpa := kube.Parse[autoscalingv1.HorizontalPodAutoscaler](t, "{metadata: {name: cpu}, spec: {maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: StatefulSet, name: llm}}}")
	s.Create(hpa)
	s.AwaitAutoscaler(first, "Ready=False TargetConflict", `HorizontalPodAutoscaler "cpu"`)
	s.Delete(first)
	s.AwaitAutoscaler(second, "Ready=False TargetConflict", `HorizontalPodAutoscaler "cpu"`)
	assertCount(s, workload, 2)
	assert.EqualValues(t, 2, second.Status.DesiredReplicas, "the count that another has set")

	s.Delete(hpa)
	s.AwaitPolicies(second, 5, "0=Applied")
	assertCount(s, workload, 5)
}

func TestAnAutoscalerLeavesAZeroThatWasSetByHandEvenInTheMiddleOfARound(t *testing.T) {
	s := newSpace(t)
	workload := newWorkload(s, "llm", 1)
	s.Create(workload)
	theirs := workload.DeepCopy()
	zero := sync.OnceFunc(func() { assert.NoError(t, s.TryEdit(theirs, func() { theirs.Spec.Replicas = new(int32(0)) })) })
	url := mockScaler(s, func(fleetRequest) int32 {
		zero()
		return 3
	})
	a := newAutoscaler(s, `policy: {type: Webhook, webhook: {url: "`+url+`"}}`)
	s.Create(a)
	s.AwaitAutoscaler(a, "Ready=False ScalingDisabled")
	awaitRounds(s, 4)
	assertCount(s, workload, 0)
	s.Edit(workload, func() { workload.Spec.Replicas = new(int32(1)) })
	s.AwaitPolicies(a, 3, "0=Applied")
}

func TestAnAutoscalerWithAMinimumOfZeroStartsFromNoPodAndLeavesItsOwnZero(t *testing.T) {
	s := newSpace(t)
	workload, a := autoscale(s, 0, loadField+", minReplicas: 0, policy: {type: Counter, counter: {bufferSize: 5}}")
	s.AwaitAutoscaler(a, "WaitingForFirstPod=True ScaledFromZero")
	assertCount(s, workload, 1)

	s.Edit(a, func() { a.Spec.Policy = *kube.Parse[v1alpha1.Policy](t, fixedAt(0)) })
	s.AwaitPolicies(a, 0, "0=Applied")

	// Neither a refused write nor an unreadable target makes it someone else's zero.
	refuse := func(method string) {
		operator.setHook(s, func(r *http.Request) int {
			return map[bool]int{true: http.StatusForbidden}[r.Method == method && strings.HasSuffix(r.URL.Path, "/scale")]
		})
	}
	refuse(http.MethodPut)
	s.Edit(a, func() { a.Spec.MinReplicas = new(int32(2)) })
	s.AwaitAutoscaler(a, "Ready=False ApplyFailed")
	refuse(http.MethodGet)
	s.AwaitAutoscaler(a, "Ready=False TargetNotFound")
	operator.setHook(s, nil)
	s.AwaitAutoscaler(a, "ScalingLimited=True TooFewReplicas")
	assertCount(s, workload, 2)
}

func TestAnAutoscalerSaysWhenItsWriteIsRefusedAndScalesThoughItsStatusIs(t *testing.T) {
	s := newSpace(t)
	refuse := func(suffix string) {
		operator.setHook(s, func(r *http.Request) int {
			if r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, suffix) {
				return http.StatusForbidden
			}
			return 0
		})
	}
	refuse("/scale")
	url, tell := steeredScaler(s, 2)
	workload, a := autoscale(s, 1, `policy: {type: Webhook, webhook: {url: "`+url+`"}}`)
	s.AwaitAutoscaler(a, "Ready=False ApplyFailed", `setting the count of StatefulSet "llm"`)
	assert.Nil(t, a.Status.LastScaleTime)

	refuse("/status")
	for _, count := range []int32{2, 3} {
		tell(count)
		s.AwaitObject(workload, func(c *assert.CollectT) { assert.Equal(c, count, *workload.Spec.Replicas) })
	}
	operator.setHook(s, nil)
	s.AwaitAutoscaler(a, "Ready=True PolicyApplied")
	assert.NotNil(t, a.Status.LastScaleTime)
}

func TestWithTheAutoscalerOffCountsStayAndEachSaysSo(t *testing.T) {
	s := kube.NewSpace(t, admin, nil)
	operator.restart(t, "--autoscaler=false")
	workload, a := autoscale(s, 4, "policy: "+fixedAt(2))
	s.AwaitAutoscaler(a, "Ready=False FeatureDisabled", "autoscaler.enabled")
	assertCount(s, workload, 4)
	require.NoError(t, operator.crash())
	s.AwaitPolicies(a, 2, "0=Applied")
}
