//go:build integration

package integration

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

func TestAServerBecomesADeploymentAndAServiceThroughARevision(t *testing.T) {
	s := newSpace(t)
	server := newServer(s)
	s.Create(server)
	assertHealth(s, server, kstatus.InProgressStatus)
	s.AwaitReady(server)
	assertHealth(s, server, kstatus.CurrentStatus)

	status := server.Status
	require.Len(t, status.Warnings, 1)
	assert.Equal(t, v1alpha1.WarningDefaultProbe, status.Warnings[0].Reason)
	require.Len(t, status.Record, 1)
	assert.Equal(t, v1alpha1.RecordEntry{Unverified: true, From: status.Record[0].From}, status.Record[0], "nothing verifies a server without models")
	assert.Equal(t, &server.CreationTimestamp, status.RecordedSince)
	status.Conditions, status.Warnings, status.Record, status.RecordedSince = nil, nil, nil, nil
	assert.Equal(t, v1alpha1.ModelServerStatus{
		ObservedGeneration: 1, Replicas: 1, ReadyReplicas: 1, ReplicaSummary: "1/1", LatestRevision: 1, CurrentRevision: 1,
		Placements: []v1alpha1.PlacementStatus{{Name: "default", Replicas: 1, ReadyReplicas: 1, Available: true, Reason: "StableInstanceFound"}},
		Selector:   "modelkeel.dev/server=llm", URL: "http://llm." + s.Namespace + ".svc:8000",
	}, status)
	assert.Empty(t, kube.Condition(server, v1alpha1.ConditionModelVerified), "it has no models")
	assert.Equal(t, "default", s.Pod(server).Labels[v1alpha1.LabelPlacement])
	s.AwaitEvent("DefaultProbe", "may not see that a model is still loading")

	made := []client.Object{deployment(s), service("llm"), revision(1)}
	assert.Regexp(t, `^llm-default-[0-9a-f]{8}$`, made[0].GetName())
	for _, object := range made {
		require.NoError(t, s.Refresh(object))
		assert.True(t, metav1.IsControlledBy(object, server))
		assert.Equal(t, "llm", object.GetLabels()[v1alpha1.LabelServer])
	}
	assertAtRest(s, server)

	s.Delete(server, client.PropagationPolicy(metav1.DeletePropagationForeground))
	for _, object := range append(made, server) {
		s.AwaitGone(object)
	}
}

func TestAnInvalidSpecMakesNoRevisionAndLeavesThePodsAlone(t *testing.T) {
	s := newSpace(t)
	server := serve(s, newServer(s))
	pods := s.PodNames(server)

	s.Edit(server, func() {
		mainContainer(server).Image = "v2"
		server.Spec.Models = []v1alpha1.Model{{Path: "/elsewhere", Signer: v1alpha1.Signer{PublicKey: "not a key"}}}
	})
	s.AwaitCondition(server, v1alpha1.ConditionStalled, metav1.ConditionTrue, v1alpha1.ReasonInvalidSpec)
	assert.Len(t, server.Status.Blockers, 2)
	assert.Equal(t, metav1.ConditionTrue, kube.Condition(server, v1alpha1.ConditionAvailable).Status)
	assertHealth(s, server, kstatus.FailedStatus)
	assertAtRest(s, server)

	s.Edit(server, func() { mainContainer(server).Image, server.Spec.Models = "v1", nil })
	s.AwaitReady(server)
	awaitHistory(s, "1*")
	assert.Equal(t, pods, s.PodNames(server))
}

func TestAFieldThatTheClusterDoesNotKnowIsInvalid(t *testing.T) {
	s := newSpace(t)
	server := newServer(s)
	server.Spec.Template.Spec.SchedulingGroup = &corev1.PodSchedulingGroup{PodGroupName: new("gang")}
	s.Create(server)
	s.AwaitBlocked(server, v1alpha1.ReasonInvalidSpec, "schedulingGroup", "does not know")
}

func TestAHugeApplyErrorIsCutAndScalingStillWorks(t *testing.T) {
	s := newSpace(t)
	server := newServer(s)
	server.Spec.Placements = []v1alpha1.Placement{{Name: "a"}, {Name: "b"}, {Name: "c"}}
	serve(s, server)
	s.Edit(server, func() {
		for i := range 400 {
			mainContainer(server).Env = append(mainContainer(server).Env, corev1.EnvVar{Name: fmt.Sprint(strings.Repeat("模", 20), "=", i)})
		}
	})
	s.AwaitBlocked(server, v1alpha1.ReasonApplyFailed, `applying Deployment "llm-a-`, "env[0].name")
	assert.Len(t, server.Status.Blockers, 3)
	message := server.Status.Blockers[0].Message
	assert.True(t, len(message) <= 1024 && utf8.ValidString(message) && !strings.ContainsRune(message, utf8.RuneError), message)

	s.Scale(server, 3)
	s.AwaitObject(server, func(c *assert.CollectT) { assert.Equal(c, "3/3", server.Status.ReplicaSummary) })

	s.Edit(server, func() { mainContainer(server).Env, server.Spec.Replicas = nil, new(int32(2)) })
	s.AwaitReady(server)
	assert.Equal(t, "2/2", server.Status.ReplicaSummary)
}

func TestARolloutWithoutProgressStallsAtItsDeadline(t *testing.T) {
	s := newSpace(t)
	server := newServer(s)
	mainContainer(server).Image = stuckImage
	s.Create(server)
	s.AwaitCondition(server, v1alpha1.ConditionReconciling, metav1.ConditionTrue, v1alpha1.ReasonInstancesProvisioning)
	s.Edit(server, func() { server.Spec.ProgressDeadlineSeconds = new(int32(1)) })
	s.AwaitCondition(server, v1alpha1.ConditionStalled, metav1.ConditionTrue, v1alpha1.ReasonProgressDeadlineExceeded)
	awaitHistory(s, "1*")
}

func TestTheStrategyAndTheServiceTypeChangeBothWays(t *testing.T) {
	s := newSpace(t)
	server := serve(s, newServer(s))
	for _, step := range []struct {
		strategy appsv1.DeploymentStrategyType
		service  v1alpha1.Service
	}{
		{"Recreate", v1alpha1.Service{Type: "LoadBalancer", ExternalTrafficPolicy: "Local", SessionAffinity: "ClientIP", LoadBalancerSourceRanges: []string{"192.0.2.0/24"}}},
		{"RollingUpdate", v1alpha1.Service{Type: "NodePort", Annotations: map[string]string{"a": "b"}}},
		{"Recreate", v1alpha1.Service{Type: "ClusterIP"}},
	} {
		s.Edit(server, func() { server.Spec.Strategy.Type, server.Spec.Service = step.strategy, step.service })
		s.AwaitReady(server)
		assert.Equal(t, step.strategy, deployment(s).Spec.Strategy.Type)
		live := service("llm")
		require.NoError(t, s.Refresh(live))
		assert.EqualValues(t, step.service.Type, live.Spec.Type)
		assert.Equal(t, step.service.Annotations["a"], live.Annotations["a"])
		assert.Equal(t, step.service.LoadBalancerSourceRanges, live.Spec.LoadBalancerSourceRanges)
	}
	s.Edit(server, func() { server.Spec.Service.Type = v1alpha1.ServiceNone })
	s.AwaitReady(server)
	s.AwaitGone(service("llm"))
	assert.Empty(t, server.Status.URL)
}
