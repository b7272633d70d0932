//go:build integration

package hub

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

func TestEachRecordedBindingGivesItsStatus(t *testing.T) {
	startController(t)
	const serving = "member1 2/2 RolledOut"
	for name, want := range map[string]struct {
		reason, message, replicas string
		clusters                  []string
	}{
		"serving":         {"RolledOut", "every chosen cluster", "3/3", []string{serving, "member2 1/1 RolledOut"}},
		"released-chart":  {"RolledOut", "every chosen cluster", "3/3", []string{serving, "member2 1/1 RolledOut"}},
		"tampered":        {"ModelTampered", `cluster "member2": .*weights.bin`, "2/3", []string{serving, "member2 0/1 ModelTampered"}},
		"unreachable":     {"ClusterUnreachable", `cluster "member2"`, "2/3", []string{serving, "member2 0/1 ClusterUnreachable"}},
		"no-chart":        {"ApplyFailed", `cluster "member2": .*install the chart`, "2/3", []string{serving, "member2 0/1 ApplyFailed"}},
		"missing-secret":  {"SourceNotFound", `cluster "member1": on the hub, Secret "token"`, "0/3", []string{"member1 0/2 SourceNotFound", "member2 0/1 SourceNotFound"}},
		"no-cluster-fits": {"NoClusterFits", "0/2 clusters are available", "0/3", nil},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSpace(t, "")
			server := load(t, name).replay(s)
			s.AwaitObject(server, func(c *assert.CollectT) {
				ready := kube.Condition(server, v1alpha1.ConditionReady)
				assert.Equal(c, want.reason, ready.Reason)
				assert.Regexp(c, want.message, ready.Message)
				assert.Equal(c, want.replicas, server.Status.ReplicaSummary)
				assert.Equal(c, want.clusters, kube.Clusters(server))
			})
			s.AwaitEvent(want.reason, "")
			code, why := plugin(s, "why", server.Name)
			assert.Equal(t, want.reason == "RolledOut", code == 0)
			assert.Equal(t, len(want.clusters), strings.Count(why, " cluster/member"), why)
			assert.NotContains(t, strings.SplitN(why, "\n", 2)[0], "revision")
		})
	}
}

func TestTheStatusFollowsClustersAndEditsAndIsNotWrittenAtRest(t *testing.T) {
	stop := startController(t)
	s, serving := newSpace(t, ""), load(t, "serving")
	server := serving.replay(s)
	s.AwaitReady(server)
	_, models := plugin(s, "models")
	assert.Regexp(t, `CLUSTERS .*\nvllm +member1,member2 +/models/llm .* 3\n$`, models)
	for _, args := range [][]string{{"history", "vllm"}, {"diff", "vllm"}, {"rollback", "vllm"}, {"models", "--at", "2026-01-01T00:00:00Z"}} {
		code, out := plugin(s, args...)
		assert.Equal(t, 1, code, args)
		assert.Contains(t, out, "revisions belong to its member clusters", args)
	}

	load(t, "unreachable").setClusters(s)
	s.AwaitBlocked(server, v1alpha1.ReasonClusterUnreachable)
	_, models = plugin(s, "models")
	assert.Regexp(t, `vllm +member1 +/models/llm .* 2\n(?s:.*)does not know what the cluster "member2" serves`, models)
	serving.setClusters(s)
	s.AwaitReady(server)

	t.Log("a new leader handles a later server, and leaves this one as it is")
	before := server.ResourceVersion
	stop()
	startController(t)
	later := newSpace(t, "")
	unselected := load(t, "serving")
	unselected.Server.Annotations = nil
	later.AwaitBlocked(unselected.createServer(later), v1alpha1.ReasonNotPropagated)
	require.NoError(t, s.Refresh(server))
	assert.Equal(t, before, server.ResourceVersion)

	s.Edit(server, func() { server.Spec.MinReadySeconds++ })
	s.AwaitBlocked(server, v1alpha1.ReasonPropagating, `cluster "member1"`, fmt.Sprint("generation ", server.Generation))
	assert.Equal(t, metav1.ConditionTrue, kube.Condition(server, v1alpha1.ConditionAvailable).Status)
}

func TestAStatusThatWasStoredWithItsClustersAsAStringOpensAndIsRewritten(t *testing.T) {
	s := newSpace(t, "")
	server := load(t, "serving").replay(s)
	patchSchema := func(step string) {
		const field = "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties/models/items/properties/clusters"
		crd := kube.Parse[unstructured.Unstructured](t, "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: modelservers.modelkeel.dev}}")
		require.NoError(t, admin.Patch(t.Context(), crd, client.RawPatch(types.JSONPatchType, fmt.Appendf(nil, `[{"path": %q, %s}]`, field, step))))
	}
	raw := kube.Parse[unstructured.Unstructured](t, "{apiVersion: modelkeel.dev/v1alpha1, kind: ModelServer, metadata: {name: vllm}}")
	hasString := func() bool { return strings.Contains(fmt.Sprint(raw.Object["status"]), "clusters:member1,member2") }

	patchSchema(`"op": "add", "value": {"type": "string"}`)
	s.Await("the schema to take the string", func(c *assert.CollectT) {
		const status = `{"status": {"models": [{"path": "/models/llm", "digest": "sha256:a", "readyPods": 3, "clusters": "member1,member2"}]}}`
		require.NoError(c, s.Client.Status().Patch(t.Context(), raw, client.RawPatch(types.MergePatchType, []byte(status))))
		assert.True(c, hasString())
	})
	require.NoError(t, s.Refresh(server), "the Go type opens a status that has the string")
	assert.Equal(t, []v1alpha1.ModelStatus{{Path: "/models/llm", Digest: "sha256:a", ReadyPods: 3}}, server.Status.Models)

	patchSchema(`"op": "remove"`)
	s.Await("the schema to drop the string", func(c *assert.CollectT) {
		require.NoError(c, s.Client.Get(t.Context(), client.ObjectKeyFromObject(raw), raw))
		assert.False(c, hasString())
	})
	startController(t)
	s.AwaitReady(server)
	require.Len(t, server.Status.Models, 1)
	assert.Equal(t, []string{"member1", "member2"}, server.Status.Models[0].ClusterNames)
}

func TestAHundredMembersAndOtherKindsBindingsAreNoTrouble(t *testing.T) {
	startController(t)
	s, r := newSpace(t, ""), load(t, "tampered")
	s.Create(kube.Parse[unstructured.Unstructured](t, `{apiVersion: work.karmada.io/v1alpha2, kind: ResourceBinding, metadata: {name: vllm-widget},
		status: {aggregatedStatus: [{clusterName: member1, status: {status: text, generation: [1]}}]}}`))
	reports, _, err := unstructured.NestedSlice(r.Binding.Object, "status", "aggregatedStatus")
	require.NoError(t, err)
	var targets, all []any
	for i := range 100 {
		name := fmt.Sprintf("member-%02d", i)
		report := reports[1].(map[string]any)
		targets = append(targets, map[string]any{"name": name, "replicas": int64(1)})
		all = append(all, map[string]any{"clusterName": name, "applied": true, "status": report["status"]})
		r.ClusterConditions[name] = r.ClusterConditions["member2"]
	}
	require.NoError(t, unstructured.SetNestedSlice(r.Binding.Object, targets, "spec", "clusters"))
	require.NoError(t, unstructured.SetNestedSlice(r.Binding.Object, all, "status", "aggregatedStatus"))
	server := r.replay(s)
	s.AwaitBlocked(server, v1alpha1.ReasonModelTampered, `cluster "member-00"`)
	assert.Len(t, server.Status.Clusters, 100)
	_, why := plugin(s, "why", server.Name)
	assert.Equal(t, 100, strings.Count(why, "✗ ModelTampered"), "every cluster shows its cause, though the status has only 20 blockers")
}

func TestTheAnnotationFollowsTheHubsSecretsOnlyInAListedNamespace(t *testing.T) {
	startController(t)
	r := load(t, "missing-secret")
	recorded := r.Server.Annotations[v1alpha1.AnnotationHubReferences]
	await := func(s *kube.Space, server *v1alpha1.ModelServer, pattern string) {
		s.AwaitObject(server, func(c *assert.CollectT) {
			assert.Regexp(c, pattern, server.Annotations[v1alpha1.AnnotationHubReferences])
		})
	}
	elsewhere := newSpace(t, "")
	await(elsewhere, r.createServer(elsewhere), `^$`)

	s := newSpace(t, listed)
	r.Server.Annotations[v1alpha1.AnnotationHubReferences] = "damaged"
	server := r.createServer(s)
	await(s, server, "SourceNotFound")
	assert.JSONEq(t, recorded, server.Annotations[v1alpha1.AnnotationHubReferences])
	token := &corev1.Secret{ObjectMeta: kube.Named("token")}
	s.Create(token)
	await(s, server, "SourceKeyNotFound")
	s.Edit(token, func() { token.StringData = map[string]string{"token": "open sesame"} })
	await(s, server, `^\{"faults":\[\]\}$`)
	s.Delete(token)
	await(s, server, "SourceNotFound")
}
