//go:build integration

package integration

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// failRequests answers the controller's requests of a method, whose path has the part, with the status. It counts them.
func failRequests(s *kube.Space, method, part string, status int) *atomic.Int32 {
	var failed atomic.Int32
	operator.setHook(s, func(r *http.Request) int {
		if r.Method != method || !strings.Contains(r.URL.Path, part) {
			return 0
		}
		failed.Add(1)
		return status
	})
	return &failed
}

// touchConfig makes the controller read the ConfigMap of [configured] again.
func touchConfig(s *kube.Space) {
	s.Helper()
	config := &corev1.ConfigMap{ObjectMeta: kube.Named("config")}
	s.Edit(config, func() { config.Labels = map[string]string{"read": "again"} })
}

func TestAnImportThatCannotBeReplacedIsABlockerAndEverythingElseGoesOn(t *testing.T) {
	s, platform := newSpace(t), kube.NewSpace(t, admin, nil)
	share := func(value string, kind corev1.SecretType) {
		source := token(value)
		source.Type, source.Annotations = kind, map[string]string{v1alpha1.AnnotationShareWith: "*"}
		platform.Create(source)
	}
	share("first", corev1.SecretTypeOpaque)
	server, pod, say := serveWithAgent(s)
	say(`"ready": true, ` + verified("1"))
	require.NoError(t, setPodStatus(t.Context(), pod, withAgent(running(true), true)))
	s.Edit(server, func() {
		server.Spec.Imports = []v1alpha1.Import{{Kind: "Secret", Namespace: platform.Namespace, Name: "token"}}
	})
	s.AwaitReady(server)
	copied := token("")
	s.Edit(copied, func() { copied.Finalizers = []string{"example.com/backup"} })
	platform.Delete(token(""))
	share("second", "example.com/token")
	s.AwaitBlocked(server, v1alpha1.ReasonApplyFailed, `Secret "token"`, "example.com/backup")
	assertAtRest(s, server)

	s.Scale(server, 2)
	s.Await("a second pod", func(c *assert.CollectT) { assert.Len(c, s.Pods(server), 2) })
	const tampered = `"models": [{"path": "/models", "fault": "tampered", "message": "a file differs"}]`
	say(tampered)
	require.NoError(t, setPodStatus(t.Context(), pod, withAgent(running(false), false)))
	s.AwaitCondition(server, v1alpha1.ConditionModelVerified, metav1.ConditionFalse, v1alpha1.ReasonModelTampered)
	say(`"spoiled": true, ` + tampered)
	s.AwaitGone(pod.DeepCopy())

	s.Edit(copied, func() { copied.Finalizers = nil })
	s.AwaitObject(copied, func(c *assert.CollectT) { assert.EqualValues(c, "example.com/token", copied.Type) })
	assert.Equal(t, "second", string(copied.Data["token"]))
}

func TestAConflictThatNeverEndsIsReported(t *testing.T) {
	s := newSpace(t)
	server := serve(s, newServer(s))
	failRequests(s, http.MethodPatch, "/services/", http.StatusConflict)
	s.Edit(server, func() { server.Spec.Service.Labels, server.Spec.Replicas = map[string]string{"a": "b"}, new(int32(2)) })
	s.AwaitBlocked(server, v1alpha1.ReasonApplyFailed, `applying Service "llm"`)
	s.AwaitObject(server, func(c *assert.CollectT) { assert.Equal(c, "2/2", server.Status.ReplicaSummary) })
	operator.setHook(s, nil)
	s.AwaitReady(server)
}

func TestASourceThatStaysUnreadableIsReported(t *testing.T) {
	s := newSpace(t)
	server := serve(s, configured(s, "one"))
	failRequests(s, http.MethodGet, "/configmaps/config", http.StatusInternalServerError)
	touchConfig(s)
	awaitData(s, server, v1alpha1.ReasonReferencedDataNotReady, `reading ConfigMap "config"`)
	operator.setHook(s, nil)
	s.AwaitReady(server)
	awaitHistory(s, "1*")
}

func TestAFailedReadOfASourceScalesNoPlacementDown(t *testing.T) {
	s := newSpace(t)
	server := configured(s, "one")
	server.Spec.Strategy = *kube.Parse[appsv1.DeploymentStrategy](t, "rollingUpdate: {maxSurge: 0, maxUnavailable: 1}")
	serve(s, server)
	old := deployment(s)
	s.Edit(server, func() {
		needToken(s, server)
		mainContainer(server).Image, server.Spec.Placements = stuckImage, []v1alpha1.Placement{{Name: "renamed"}}
	})
	awaitShares(s, server, "default=1 renamed=1")

	failed := failRequests(s, http.MethodGet, "/configmaps/config", http.StatusInternalServerError)
	touchConfig(s)
	s.Await("the end of a reconcile with a failed read", func(c *assert.CollectT) { assert.Greater(c, failed.Load(), int32(1)) })
	generation := old.Generation
	require.NoError(t, s.Refresh(old))
	assert.Equal(t, generation, old.Generation, "its count is now %d", *old.Spec.Replicas)
}

func TestARefusedWriteStallsOnlyAfterAMinute(t *testing.T) {
	s := newSpace(t)
	server := serve(s, newServer(s))
	failRequests(s, http.MethodPatch, "/services/", http.StatusForbidden)
	s.Edit(server, func() { server.Spec.Service.Labels = map[string]string{"a": "b"} })
	s.AwaitBlocked(server, v1alpha1.ReasonApplyFailed)
	require.Equal(t, metav1.ConditionFalse, kube.Condition(server, v1alpha1.ConditionStalled).Status)

	ageBlockers(s, server, v1alpha1.ReasonApplyFailed)
	s.AwaitCondition(server, v1alpha1.ConditionStalled, metav1.ConditionTrue, v1alpha1.ReasonApplyFailed)
	operator.setHook(s, nil)
	s.AwaitReady(server)
}

func TestARestartWritesNothingButRepairsWhatDriftedMeanwhile(t *testing.T) {
	s, drifted := kube.NewSpace(t, admin, nil), kube.NewSpace(t, admin, nil)
	plain, repeatedKey := configured(s, "one"), newServer(s)
	plain.Spec.Addons = []v1alpha1.Addon{{Name: "pdb"}, {Name: "account"}}
	addModel(s, plain)
	repeatedKey.Name, mainContainer(repeatedKey).Env = "repeated", []corev1.EnvVar{{Name: "A"}, {Name: "A"}}
	servers := []*v1alpha1.ModelServer{plain, repeatedKey}
	for _, server := range servers {
		assertAtRest(s, serve(s, server))
	}
	// A longer selector still holds all that we applied, so a comparison of values alone would miss it.
	serve(drifted, newServer(drifted))
	failRequests(drifted, http.MethodPatch, "/services/", http.StatusForbidden)
	svc := service("llm")
	drifted.Edit(svc, func() { svc.Spec.Selector["added"] = "by-hand" })

	failRequests(s, http.MethodPatch, "/services/", http.StatusForbidden)
	operator.restart(t)
	operator.setHook(drifted, nil)
	drifted.AwaitObject(svc, func(c *assert.CollectT) { assert.NotContains(c, svc.Spec.Selector, "added") })
	// A new generation in the status shows that the new controller has reconciled the server.
	for _, server := range servers {
		s.Edit(server, func() { server.Spec.RevisionHistoryLimit = new(int32(7)) })
		s.AwaitObject(server, func(c *assert.CollectT) { assert.Equal(c, server.Generation, server.Status.ObservedGeneration) })
		assert.Equal(t, metav1.ConditionTrue, kube.Condition(server, v1alpha1.ConditionReady).Status)
	}
	for _, write := range operator.takeWrites(s) {
		assert.Regexp(t, `/modelservers/\w+/status$`, write)
	}
}

func TestAPodThatNeedsReplacementSoonAfterAnotherWaits(t *testing.T) {
	s := newSpace(t)
	server, first, say := serveWithAgent(s)
	say(`"spoiled": true, ` + verified("1"))
	require.NoError(t, setPodStatus(t.Context(), first, withAgent(running(false), false)))
	s.AwaitGone(first.DeepCopy())

	second := s.Pod(server)
	say(fmt.Sprintf(`"podUID": %q, "spoiled": true, %s`, second.UID, verified("1"))) // The later podUID counts.
	require.NoError(t, setPodStatus(t.Context(), second, withAgent(running(false), false)))
	s.AwaitBlocked(server, v1alpha1.ReasonModelTampered, "keep changing", "not replaced before")
	assert.Equal(t, second.UID, s.Pod(server).UID)
	s.AwaitGone(second)
}
