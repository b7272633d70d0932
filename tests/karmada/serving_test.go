//go:build e2e

package karmada

import (
	"maps"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/node"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

func TestReplicasAreDividedAndTheHubIsReadyOnlyWhenBothMembersAre(t *testing.T) {
	t.Parallel()
	s := newTeam(t)
	s.Create(s.needToken(), s.policy(), s.server)
	s.kubectl("wait", "--for=condition=Ready", "modelserver/"+serverName, "--timeout=150s")
	require.NoError(t, s.Refresh(s.server))
	assert.Equal(t, []string{"member1 2/2 RolledOut", "member2 1/1 RolledOut"}, kube.Clusters(s.server))
	s.one.awaitAnswer(model.Answer)
	s.two.awaitAnswer(model.Answer)
	s.AwaitCondition(s.server, v1alpha1.ConditionModelVerified, metav1.ConditionTrue, v1alpha1.ReasonVerified)
	s.record("serving")

	why, ok := s.plugin("why", serverName)
	assert.True(t, ok)
	assert.Equal(t, "✓ modelserver/vllm  RolledOut, 3/3 ready\n├─ ✓ cluster/member1  2/2 ready\n└─ ✓ cluster/member2  1/1 ready\n", why)
	models, _ := s.plugin("models")
	assert.Regexp(t, `vllm +member1,member2 +/models/llm +sha256:\w+ +key \w+ +3\n`, models)
	for _, command := range []string{"history", "rollback"} {
		out, ok := s.plugin(command, serverName)
		assert.False(t, ok)
		assert.Contains(t, out, "revisions belong to its member clusters")
	}

	s.kubectl("scale", "modelserver/"+serverName, "--replicas=6")
	s.kubectl("wait", "--for=condition=Ready", "modelserver/"+serverName, "--timeout=150s")
	require.NoError(t, s.Refresh(s.server))
	assert.Equal(t, []string{"member1 4/4 RolledOut", "member2 2/2 RolledOut"}, kube.Clusters(s.server))
	s.kubectl("scale", "modelserver/"+serverName, "--replicas=3")
	s.awaitClusters("member1 2/2 RolledOut", "member2 1/1 RolledOut")

	t.Log("an edit that member2 cannot roll out yet")
	quota := s.two.refusePods()
	s.Edit(s.server, func() { node.Main(s.server).Env[0] = corev1.EnvVar{Name: "SUFFIX", Value: " two"} })
	stop := s.Record(hub, s.server)
	s.awaitClusters("member1 2/2 RolledOut", "member2 1/1 QuotaNotGranted")
	s.one.awaitAnswer(model.Answer + " two")
	assert.NotContains(t, stop(), "Ready=True RolledOut")
	s.two.Delete(quota)
	s.AwaitReady(s.server)
	s.two.awaitAnswer(model.Answer + " two")

	s.kubectl("scale", "modelserver/"+serverName, "--replicas=0")
	s.AwaitCondition(s.server, v1alpha1.ConditionReady, metav1.ConditionTrue, v1alpha1.ReasonScaledToZero)
	s.one.AwaitGone(s.one.copy())
	s.two.AwaitGone(s.two.copy())
	s.kubectl("scale", "modelserver/"+serverName, "--replicas=3")
	s.awaitClusters("member1 2/2 RolledOut", "member2 1/1 RolledOut")
}

func TestASuspendedServerKeepsItsCopiesAndStopsTheirPods(t *testing.T) {
	t.Parallel()
	s := newTeam(t)
	s.serve()
	s.Edit(s.server, func() { s.server.Spec.Suspend = true })
	s.AwaitCondition(s.server, v1alpha1.ConditionReady, metav1.ConditionTrue, v1alpha1.ReasonSuspended)
	s.awaitClusters("member1 0/0 Suspended", "member2 0/0 Suspended")
	for _, member := range []memberSpace{s.one, s.two} {
		s.Await("a 503", func(c *assert.CollectT) {
			_, err := member.ask(c)
			assert.ErrorContains(c, err, "returned error: 503")
		})
	}

	s.Edit(s.server, func() { s.server.Spec.Suspend = false })
	s.awaitClusters("member1 2/2 RolledOut", "member2 1/1 RolledOut")
	s.two.awaitAnswer(model.Answer)
}

func TestGroupsAreDividedAndAMemberWithoutLeaderWorkerSetIsNamed(t *testing.T) {
	t.Parallel()
	s := newTeam(t)
	s.server.Spec.Group = &v1alpha1.Group{Size: 2}
	s.one.InstallLeaderWorkerSet(*helmPath, member1.kubeconfig)
	s.Create(s.policy(), s.server)
	s.awaitClusters("member1 2/2 RolledOut", "member2 0/1 ApplyFailed")
	s.AwaitBlocked(s.server, v1alpha1.ReasonApplyFailed, `cluster "member2"`, "install LeaderWorkerSet")

	s.two.InstallLeaderWorkerSet(*helmPath, member2.kubeconfig)
	s.awaitClusters("member1 2/2 RolledOut", "member2 1/1 RolledOut")
	assert.Equal(t, "3/3", s.server.Status.ReplicaSummary)
	assert.Len(t, s.one.Pods(s.server), 4)
	assert.Len(t, s.two.Pods(s.server), 2)
	s.two.awaitAnswer(model.Answer)

	s.two.flipWeights()
	s.awaitClusters("member1 2/2 RolledOut", "member2 0/1 ModelTampered")
	s.two.awaitRefusal()
	s.one.awaitAnswer(model.Answer)
}

func TestTamperingInOneMemberShowsOnTheHubWhileTheOtherServes(t *testing.T) {
	t.Parallel()
	s := newTeam(t)
	s.serve()
	s.two.flipWeights()
	s.AwaitBlocked(s.server, v1alpha1.ReasonModelTampered, `cluster "member2"`, `"/models/llm/weights.bin"`)
	s.AwaitCondition(s.server, v1alpha1.ConditionModelVerified, metav1.ConditionFalse, v1alpha1.ReasonModelTampered, `cluster "member2"`)
	s.awaitClusters("member1 2/2 RolledOut", "member2 0/1 ModelTampered")
	assert.Equal(t, metav1.ConditionTrue, kube.Condition(s.server, v1alpha1.ConditionAvailable).Status)
	s.two.awaitRefusal()
	s.one.awaitAnswer(model.Answer)
	s.AwaitEvent(v1alpha1.ReasonModelTampered, "member2")
	s.record("tampered")
	s.Await("the cause in the revoked pod's successor", func(c *assert.CollectT) {
		why, ok := s.plugin("why", serverName)
		assert.False(c, ok)
		assert.Regexp(c, `✗ cluster/member2  0/1 ready\n +└─ ✗ ModelTampered .*weights.bin`, why)
	})

	s.two.flipWeights()
	s.AwaitReady(s.server)
	s.two.awaitAnswer(model.Answer)
}

func TestTheHubWarnsWhileItsMembersServeDifferentModels(t *testing.T) {
	t.Parallel()
	s := newTeam(t)
	other := model.Of(t, s.two.dir+"/other", map[string]string{model.Weights: "other weights"})
	other.Key = s.signed.Key
	other.Sign()
	require.NoError(t, os.Rename(s.two.dir+"/llm", s.two.dir+"/same"))
	require.NoError(t, os.Symlink("other", s.two.dir+"/llm"))
	s.serve()
	differs := func(w v1alpha1.Warning) bool { return w.Reason == v1alpha1.WarningDigestsDiffer }
	s.AwaitObject(s.server, func(c *assert.CollectT) {
		i := slices.IndexFunc(s.server.Status.Warnings, differs)
		require.GreaterOrEqual(c, i, 0)
		assert.Regexp(c, "member1.*member2|member2.*member1", s.server.Status.Warnings[i].Message)
	})

	require.NoError(t, os.Symlink("same", s.two.dir+"/next"))
	require.NoError(t, os.Rename(s.two.dir+"/next", s.two.dir+"/llm"))
	s.Edit(s.server, func() { node.Main(s.server).Env = []corev1.EnvVar{{Name: "RESTART", Value: "1"}} })
	s.AwaitReady(s.server)
	s.AwaitObject(s.server, func(c *assert.CollectT) { assert.False(c, slices.ContainsFunc(s.server.Status.Warnings, differs)) })
}

func TestAServerSaysWhyKarmadaSendsItNowhere(t *testing.T) {
	t.Parallel()
	s := newTeam(t)
	s.Create(s.server)
	s.AwaitBlocked(s.server, v1alpha1.ReasonNotPropagated, "PropagationPolicy")

	nowhere := s.policy("clusterNames: [member1, member2]", "clusterNames: [member3]")
	s.Create(nowhere)
	s.AwaitBlocked(s.server, v1alpha1.ReasonNoClusterFits, "0/2 clusters are available")
	s.record("no-cluster-fits")
	s.kubectl("apply", "--filename=examples/karmada/propagation-policy.yaml")
	s.AwaitReady(s.server)

	t.Log("without its policy the server goes on serving, but an edit reaches no member")
	s.Delete(nowhere)
	s.AwaitObject(s.server, func(c *assert.CollectT) {
		assert.NotContains(c, s.server.Annotations, "propagationpolicy.karmada.io/name")
	})
	s.Edit(s.server, func() { s.server.Spec.Replicas = new(int32(4)) })
	s.AwaitBlocked(s.server, v1alpha1.ReasonNotPropagated)
	assert.Equal(t, metav1.ConditionTrue, kube.Condition(s.server, v1alpha1.ConditionAvailable).Status)
}

// Karmada leaves the binding's condition Scheduled false in this case.
func TestAScaleUpThatDoesNotFitEndsWhenItIsSetBack(t *testing.T) {
	t.Parallel()
	s := newTeam(t)
	s.Create(kube.Parse[unstructured.Unstructured](t, `{apiVersion: policy.karmada.io/v1alpha1, kind: PropagationPolicy, metadata: {name: vllm}, spec: {
		resourceSelectors: [{apiVersion: modelkeel.dev/v1alpha1, kind: ModelServer}],
		placement: {replicaScheduling: {replicaSchedulingType: Divided, replicaDivisionPreference: Aggregated}}}}`), s.server)
	s.AwaitReady(s.server)
	s.kubectl("scale", "modelserver/"+serverName, "--replicas=100000")
	s.AwaitBlocked(s.server, v1alpha1.ReasonNoClusterFits)
	s.kubectl("scale", "modelserver/"+serverName, "--replicas=3")
	s.AwaitReady(s.server)
}

func TestASourcesSecretGoesWithTheServer(t *testing.T) {
	t.Parallel()
	s := newTeam(t)
	s.server.Spec.Models[0].Path = "/fetched"
	// The fetcher stops at its settings, and so dials nothing.
	s.server.Spec.Models[0].Source = &v1alpha1.Source{URI: "hf://example/llm", SecretName: "source"}
	s.Create(s.policy(), s.server)
	s.AwaitBlocked(s.server, v1alpha1.ReasonSourceNotFound, `on the hub, Secret "source" does not exist (source.secretName`)
	s.Create(&corev1.Secret{ObjectMeta: kube.Named("source"), StringData: map[string]string{"HF_ENDPOINT": "no address"}})
	s.awaitClusters("member1 0/2 ModelFetchFailed", "member2 0/1 ModelFetchFailed")
	s.AwaitBlocked(s.server, v1alpha1.ReasonModelFetchFailed, "HF_ENDPOINT is not a URL")
}

func TestTheExampleOverrideGivesOneMemberOtherGPUs(t *testing.T) {
	t.Parallel()
	s := newTeam(t)
	server := s.example("vllm.yaml")
	require.NoError(t, unstructured.SetNestedField(server.Object, int64(3), "spec", "replicas"))
	s.Create(s.example("karmada/override-policy.yaml"), s.policy(), server)
	for gpu, m := range map[corev1.ResourceName]memberSpace{"nvidia.com/gpu": s.one, "amd.com/gpu": s.two} {
		inMember := m.copy()
		m.AwaitObject(inMember, func(c *assert.CollectT) {
			assert.ElementsMatch(c, []corev1.ResourceName{corev1.ResourceMemory, gpu}, slices.Collect(maps.Keys(node.Main(inMember).Resources.Limits)))
		})
		// Lua cannot tell an empty object from an empty list, and must not lose one.
		require.NoError(t, s.Refresh(s.server))
		assert.Equal(t, s.server.Spec.Template.Spec.Volumes, inMember.Spec.Template.Spec.Volumes)
	}
	needs := s.kubectl("get", "resourcebinding", serverName+"-modelserver", "--output=jsonpath={.spec.replicaRequirements.resourceRequest}")
	assert.JSONEq(t, `{"cpu": "4", "memory": "24Gi", "nvidia.com/gpu": "1"}`, needs)
}

func TestAMembersAutoscalerKeepsItsCountWithTheLabel(t *testing.T) {
	t.Parallel()
	s := newTeam(t)
	s.server.Labels = map[string]string{"resourcetemplate.karmada.io/retain-replicas": "true"}
	s.serve()
	s.two.Create(kube.Parse[v1alpha1.Autoscaler](t, `{metadata: {name: two}, spec: {
		scaleTargetRef: {apiVersion: modelkeel.dev/v1alpha1, kind: ModelServer, name: vllm}, maxReplicas: 2, policy: {type: Fixed, fixed: {replicas: 2}}}}`))
	s.awaitClusters("member1 2/2 RolledOut", "member2 2/2 RolledOut")

	inMember := s.two.copy()
	require.NoError(t, s.two.Refresh(inMember))
	before := inMember.Generation
	s.Edit(s.server, func() { s.server.Spec.MinReadySeconds = 1 })
	s.AwaitReady(s.server)
	assert.Equal(t, "4/4", s.server.Status.ReplicaSummary)
	require.NoError(t, s.two.Refresh(inMember))
	assert.Equal(t, before+1, inMember.Generation, "the count was never set back")
}
