//go:build integration

package integration

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// rolledBack returns a server whose spec and ConfigMap say "two", and that is held at "one" in revision 3.
func rolledBack(s *kube.Space) *v1alpha1.ModelServer {
	s.Helper()
	server := configured(s, "a\none\nb")
	server.Spec.Addons = []v1alpha1.Addon{{Name: "pdb"}}
	serve(s, server)
	configure(s, "a\ntwo\nb")
	awaitHistory(s, "1", "2*")
	assert.Equal(s, "modelserver/llm is going back from revision 2 to 1\n", mustPlugin(s, "rollback", "llm"))
	awaitHistory(s, "1", "2", "3*")
	s.AwaitBlocked(server, v1alpha1.ReasonRolledBack, "from revision 2 to 1")
	return server
}

func TestARollbackBringsBackTheConfigurationAndHoldsUntilTheInputsChange(t *testing.T) {
	s := newSpace(t)
	server := rolledBack(s)
	assert.Equal(t, "a\none\nb", configOf(s, s.Pod(server)))
	assert.Equal(t, metav1.ConditionTrue, kube.Condition(server, v1alpha1.ConditionStalled).Status)
	assert.Equal(t, metav1.ConditionTrue, kube.Condition(server, v1alpha1.ConditionAvailable).Status)
	assert.EqualValues(t, 1, server.Status.Rollback.To)

	s.Edit(server, func() { server.Spec.Replicas, server.Annotations = new(int32(3)), nil })
	s.AwaitObject(server, func(c *assert.CollectT) { assert.Equal(c, "3/3", server.Status.ReplicaSummary) })
	code, out := plugin(s, "restart", "llm")
	assert.Equal(t, 1, code)
	assert.Contains(t, out, "would end the rollback")
	assertAtRest(s, server)
	awaitHistory(s, "1", "2", "3*")

	// The annotation comes back, as from Git, and does nothing.
	s.Edit(server, func() { server.Annotations = map[string]string{v1alpha1.AnnotationRollbackTo: "1@2"} })
	configure(s, "three")
	awaitHistory(s, "1", "2", "3", "4*")
	s.AwaitReady(server)
	assert.Nil(t, server.Status.Rollback)
}

func TestARollbackNeedsOnlyTheSnapshotAndNotItsSource(t *testing.T) {
	s := newSpace(t)
	server := serve(s, configured(s, "good"))
	configure(s, "bad")
	awaitHistory(s, "1", "2*")
	s.Delete(&corev1.ConfigMap{ObjectMeta: kube.Named("config")})
	awaitData(s, server, v1alpha1.ReasonSourceNotFound)

	mustPlugin(s, "rollback", "msrv/llm")
	awaitHistory(s, "1", "2", "3*")
	s.AwaitBlocked(server, v1alpha1.ReasonRolledBack)
	assert.Equal(t, "good", configOf(s, s.Pod(server)))
	code, out := plugin(s, "rollback", "llm")
	assert.Equal(t, 1, code)
	assert.Contains(t, out, "holds already")

	configured(s, "bad")
	assertAtRest(s, server)
	awaitHistory(s, "1", "2", "3*")
}

func TestGoingBackToWhatTheSpecSaysEndsARollback(t *testing.T) {
	s := newSpace(t)
	server := rolledBack(s)
	mustPlugin(s, "rollback", "llm", "--to", "2")
	s.AwaitReady(server)
	assert.Equal(t, "a\ntwo\nb", configOf(s, s.Pod(server)))
}

func TestARollbackHoldsThoughItsRevisionsAreDeleted(t *testing.T) {
	s := newSpace(t)
	server := rolledBack(s)
	pods := s.PodNames(server)
	s.Delete(revision(3))
	awaitHistory(s, "1", "2", "4*")

	for _, number := range []int64{1, 2, 4} {
		s.Delete(revision(number))
	}
	awaitHistory(s, "5*")
	s.AwaitObject(server, func(c *assert.CollectT) { assert.EqualValues(c, 5, server.Status.CurrentRevision) })
	s.AwaitBlocked(server, v1alpha1.ReasonRolledBack)
	assert.Equal(t, pods, s.PodNames(server))
	assert.Equal(t, "a\none\nb", configOf(s, s.Pod(server)))
	assert.Len(t, listKind(s, "policy/v1 PodDisruptionBudget"), 1)

	s.Delete(service("llm"))
	s.AwaitObject(service("llm"), func(*assert.CollectT) {})
	assertAtRest(s, server)
}

func TestARollbackThatCannotBeMetIsRefusedWithTheNumbersThatExist(t *testing.T) {
	s := newSpace(t)
	server := newServer(s)
	server.Annotations = map[string]string{v1alpha1.AnnotationRollbackTo: "1@2"} // left in Git by an earlier server of this name
	serve(s, server)
	code, out := plugin(s, "rollback", "llm")
	assert.Equal(t, 1, code)
	assert.Contains(t, out, "no earlier revision")
	setImage(s, server, "v2")
	s.AwaitReady(server)
	awaitHistory(s, "1", "2*")

	code, out = plugin(s, "rollback", "llm", "--to", "7")
	assert.Equal(t, 1, code)
	assert.Contains(t, out, "revision 7 does not exist; these do: [1 2]")
	for text, says := range map[string]string{"7@2": "these do: [1 2]", "2@2": "is the latest already", "1": `is not "<revision>@<latest revision>"`} {
		s.Edit(server, func() { server.Annotations[v1alpha1.AnnotationRollbackTo] = text })
		s.AwaitBlocked(server, v1alpha1.ReasonInvalidSpec, says)
	}
	awaitHistory(s, "1", "2*")
}

func TestHistoryDiffAndRestart(t *testing.T) {
	s := newSpace(t)
	server := rolledBack(s)
	assert.Equal(t, `--- ConfigMap/config/VALUE (revision 2)
+++ ConfigMap/config/VALUE (revision 3)
@@ -1,3 +1,3 @@
 a
-two
+one
 b
`, mustPlugin(s, "diff", "llm"))
	assert.Equal(t, "revisions 1 and 3 have the same content\n", mustPlugin(s, "diff", "llm", "1", "3"))

	s.Edit(server, func() {
		server.Annotations[v1alpha1.AnnotationChangeCause], mainContainer(server).Image = "try\n\x1b[2Jv2", "v2"
	})
	s.AwaitReady(server)
	awaitHistory(s, "1", "2", "3", "4*")
	assert.Regexp(t, `(?m)^- +image: v1\n\+ +image: v2$`, mustPlugin(s, "diff", "llm", "2", "4"))
	assert.Regexp(t, `^REVISION +STATE +SUCCEEDED +AGE +IMAGES +CHANGE
1 +Archived +true +\w+ +v1 +-
2 +Archived +true +\w+ +v1 +-
3 +Archived +true +\w+ +v1 +rollback to 1
4 +Active +true +\w+ +v2 +try \^\[\[2Jv2
$`, mustPlugin(s, "history", "llm"))
	assert.Contains(t, mustPlugin(s, "history", "llm", "-o", "json"), `"rollbackOf": 1`)

	before := s.Pod(server).Name
	mustPlugin(s, "restart", "llm")
	awaitHistory(s, "1", "2", "3", "4", "5*")
	assert.NotEqual(t, before, s.Pod(server).Name)

	for says, args := range map[string][]string{"these do: [1 2 3 4 5]": {"diff", "llm", "1", "x"}, `"gone" not found`: {"history", "gone"}} {
		code, out := plugin(s, args...)
		assert.Equal(t, 2, code)
		assert.Contains(t, out, says)
	}
}

// The fingerprint's own tests cover Go types that serialize differently.
func TestANewDefaultInTheSchemaMakesNoRevisionAndARollbackStillHolds(t *testing.T) {
	held, ready := kube.NewSpace(t, admin, nil), kube.NewSpace(t, admin, nil)
	servers := map[*kube.Space]*v1alpha1.ModelServer{held: rolledBack(held), ready: serve(ready, configured(ready, "one"))}
	pods := map[*kube.Space][]string{}
	for s, server := range servers {
		assertAtRest(s, server)
		pods[s] = s.PodNames(server)
	}

	patchSchema(t, `{"op": "add", "path": "`+specSchema+`/addedLater", "value": {"type": "integer", "default": 3}}`)
	t.Cleanup(func() { patchSchema(t, `{"op": "remove", "path": "`+specSchema+`/addedLater"}`) })
	ready.Await("the new default", func(c *assert.CollectT) {
		assert.Contains(c, listKind(ready, "modelkeel.dev/v1alpha1 ModelServer")[0].Object["spec"], "addedLater")
	})
	operator.restart(t, "--agent-image", "example.com/modelkeel:2")
	for s, server := range servers {
		s.Edit(server, func() { server.Spec.RevisionHistoryLimit = new(int32(6)) })
	}
	held.AwaitBlocked(servers[held], v1alpha1.ReasonRolledBack)
	ready.AwaitReady(servers[ready])
	awaitHistory(held, "1", "2", "3*")
	awaitHistory(ready, "1*")
	for s, server := range servers {
		assert.Equal(t, pods[s], s.PodNames(server))
	}
}

const specSchema = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties"

func patchSchema(t *testing.T, operation string) {
	t.Helper()
	crd := fromYAML(&kube.Space{TB: t}, "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: modelservers.modelkeel.dev}}")
	require.NoError(t, admin.Patch(context.WithoutCancel(t.Context()), crd, client.RawPatch(types.JSONPatchType, []byte("["+operation+"]"))))
}
