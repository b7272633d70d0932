//go:build integration

package integration

import (
	"context"
	"net/http"
	"strings"
	"sync"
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
	assert.Len(t, listKind(s, kindBudget), 1)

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

func TestThePluginExitsWith1AndWithdrawsARollbackThatTheControllerRefuses(t *testing.T) {
	for says, makeImpossible := range map[string]func(*kube.Space, *v1alpha1.ModelServer){
		"a snapshot that has been deleted": func(s *kube.Space, server *v1alpha1.ModelServer) {
			snapshot := snapshots(s)[0]
			s.Edit(server, func() { mainContainer(server).Image, mainContainer(server).EnvFrom = stuckImage, nil })
			awaitHistory(s, "1*", "2*")
			s.Delete(&snapshot)
		},
		"requires verification": func(s *kube.Space, server *v1alpha1.ModelServer) {
			s.Edit(server, func() {
				server.Spec.Models = []v1alpha1.Model{{Path: "/models", Signer: v1alpha1.Signer{Name: "release"}}}
			})
			awaitHistory(s, "1", "2*")
			namespace := &corev1.Namespace{ObjectMeta: kube.Named(s.Namespace)}
			s.Edit(namespace, func() { namespace.Labels[v1alpha1.LabelVerification] = v1alpha1.VerificationRequired })
		},
	} {
		t.Run(says, func(t *testing.T) {
			s := newSpace(t)
			server := serveWithRollback(s, configured(s, "one"))
			makeImpossible(s, server)
			assertAtRest(s, server)

			code, out := plugin(s, "rollback", "llm")
			assert.Equal(t, 1, code, out)
			assert.Contains(t, out, says)
			s.AwaitObject(server, func(c *assert.CollectT) { assert.NotContains(c, kube.Reasons(server), v1alpha1.ReasonInvalidSpec) })
			assert.Empty(t, server.Annotations)
			assert.EqualValues(t, 2, server.Status.LatestRevision)
		})
	}
}

func TestThePluginRollsBackDespiteAnEarlierAnnotation(t *testing.T) {
	for name, annotation := range map[string]string{"a leftover with the same value": "1@2", "one that was refused": "malformed"} {
		t.Run(name, func(t *testing.T) {
			s := newSpace(t)
			server := serve(s, newServer(s))
			s.Edit(server, func() {
				server.Annotations, mainContainer(server).Image = map[string]string{v1alpha1.AnnotationRollbackTo: annotation}, "v2"
			})
			awaitHistory(s, "1", "2*")
			assertAtRest(s, server)
			mustPlugin(s, "rollback", "llm")
			s.AwaitBlocked(server, v1alpha1.ReasonRolledBack, "from revision 2 to 1")
		})
	}
}

// It is not parallel, since it stops the controller.
func TestThePluginSaysIfARollbackGetsNoAnswerOrIsOvertaken(t *testing.T) {
	s := kube.NewSpace(t, admin, nil)
	server := serve(s, newServer(s))
	setImage(s, server, "v2")
	s.AwaitReady(server)
	require.NoError(t, operator.whileDown(func() {
		mustPlugin(s, "rollback", "llm", "--wait", "0")
		code, out := plugin(s, "rollback", "llm", "--wait", "1s")
		assert.Equal(t, 2, code)
		assert.Contains(t, out, "may still happen")
	}))
	s.AwaitBlocked(server, v1alpha1.ReasonRolledBack)

	// The controller is about to create revision 4 when the plugin, which still sees revision 3, asks.
	creating, requested := make(chan struct{}), make(chan struct{})
	announce := sync.OnceFunc(func() { close(creating) })
	operator.setHook(s, func(r *http.Request) int {
		if r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/modelserverrevisions") {
			announce()
			<-requested
		}
		return 0
	})
	setImage(s, server, "v3")
	<-creating
	var command sync.WaitGroup
	command.Go(func() {
		code, out := plugin(s, "rollback", "llm", "--to", "2", "--wait", kube.Patience.String())
		assert.Equal(t, 1, code)
		assert.Contains(t, out, "another change made revision 4 first")
	})
	defer command.Wait()
	defer close(requested)
	s.AwaitObject(server, func(c *assert.CollectT) { assert.Equal(c, "2@3", server.Annotations[v1alpha1.AnnotationRollbackTo]) })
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
	assert.Regexp(t, `^REVISION +STATE +SUCCEEDED +AGE +IMAGES +MODELS +CHANGE
1 +Archived +true +\w+ +v1 +- +-
2 +Archived +true +\w+ +v1 +- +-
3 +Archived +true +\w+ +v1 +- +rollback to 1
4 +Active +true +\w+ +v2 +- +try \^\[\[2Jv2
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

// The servers are stored under a schema that lacks some of today's defaults, which then arrive as with an upgrade.
// The fingerprint's own tests cover Go types that serialize differently.
func TestANewDefaultInTheSchemaMakesNoRevisionAndARollbackStillHolds(t *testing.T) {
	held, ready := kube.NewSpace(t, admin, nil), kube.NewSpace(t, admin, nil)
	const validation = specSchema + "/continuousValidation/properties"
	addDefaults := func() {
		patchSchema(t, `{"op": "add", "path": "`+validation+`/recovery/default", "value": "Replace"}, {"op": "add", "path": "`+validation+`/watch/default", "value": true}`)
	}
	t.Cleanup(addDefaults)
	patchSchema(t, `{"op": "remove", "path": "`+validation+`/recovery/default"}, {"op": "remove", "path": "`+validation+`/watch/default"}`)
	ready.Await("the earlier schema", func(c *assert.CollectT) {
		server := newServer(ready)
		require.NoError(c, ready.Client.Create(t.Context(), server, client.DryRunAll))
		assert.Empty(c, server.Spec.ContinuousValidation.Recovery)
	})
	servers := map[*kube.Space]*v1alpha1.ModelServer{held: rolledBack(held), ready: serve(ready, configured(ready, "one"))}
	pods := map[*kube.Space][]string{}
	for s, server := range servers {
		assertAtRest(s, server)
		require.Nil(t, server.Spec.ContinuousValidation.Watch)
		pods[s] = s.PodNames(server)
	}

	addDefaults()
	for s, server := range servers {
		s.AwaitObject(server, func(c *assert.CollectT) {
			assert.Equal(c, v1alpha1.RecoveryReplace, server.Spec.ContinuousValidation.Recovery)
		})
	}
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
