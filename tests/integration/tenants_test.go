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
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// withRole returns the namespace as seen by a user who has a built-in role there, and is named after that.
func withRole(s *kube.Space, role string) *kube.Space {
	s.Helper()
	s.Create(&rbacv1.RoleBinding{
		ObjectMeta: kube.Named(role), RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: role}, Subjects: []rbacv1.Subject{{Kind: "User", Name: role}},
	})
	user := as(s, role)
	user.Await("the user's rights", func(c *assert.CollectT) {
		assert.NoError(c, user.Client.List(s.Context(), &v1alpha1.ModelServerList{}))
		if role != "view" {
			assert.NoError(c, user.Client.Create(s.Context(), newAutoscaler(s, "policy: "+fixedAt(1)), client.DryRunAll))
		}
	})
	return user
}

func tenant(s *kube.Space) *kube.Space { return withRole(s, "edit") }

func TestEditAndAdminDoTheWholeJobAndViewOnlyLooks(t *testing.T) {
	for _, role := range []string{"edit", "admin"} {
		t.Run(role, func(t *testing.T) {
			space := newSpace(t)
			s, viewer := withRole(space, role), withRole(space, "view")
			server := configured(s, "1")
			addModel(s, server)
			server.Spec.Addons = []v1alpha1.Addon{{Name: "pdb"}}
			serve(s, server)
			configure(s, "2")
			awaitHistory(s, "1", "2*")
			for _, command := range []string{"why llm --wait 2m", "history llm", "diff llm"} {
				mustPlugin(s, append(strings.Fields(command), "--as", "view")...)
			}
			code, out := plugin(s, "restart", "llm", "--as", "view")
			assert.Equal(t, 2, code)
			assert.Contains(t, out, "forbidden")
			assert.True(t, apierrors.IsForbidden(viewer.Client.Delete(t.Context(), revision(1))))
			assert.NoError(t, viewer.Client.List(t.Context(), &v1alpha1.AutoscalerList{}))

			for _, command := range []string{"restart llm", "why llm --wait 2m", "probe set llm readiness --http-path /health", "why llm --wait 2m", "rollback llm"} {
				mustPlugin(s, append(strings.Fields(command), "--as", role)...)
				assertRestsWithin(space, server, 40) // A command may have started a whole rollout, which takes about 16.
			}
			s.AwaitBlocked(server, v1alpha1.ReasonRolledBack)
			a := newAutoscaler(s, "scaleTargetRef: {apiVersion: modelkeel.dev/v1alpha1, kind: ModelServer, name: llm}, policy: "+fixedAt(2))
			s.Create(a)
			s.AwaitObject(server, func(c *assert.CollectT) { assert.EqualValues(c, 2, server.Status.ReadyReplicas) })

			assert.True(t, apierrors.IsForbidden(s.Client.Status().Update(t.Context(), server)))
			last := revision(server.Status.LatestRevision)
			assert.True(t, apierrors.IsForbidden(s.TryEdit(last, func() { last.Spec.LifecycleState = v1alpha1.LifecycleArchived })))
			s.Delete(revision(1))
			s.Delete(a)
			s.Delete(server)
		})
	}
}

func TestNothingThatATenantWritesReachesAnotherNamespace(t *testing.T) {
	s, neighbour := tenant(newSpace(t)), kube.NewSpace(t, admin, nil)
	theirs := serve(neighbour, configured(neighbour, "theirs"))
	neighbour.Create(&corev1.Secret{ObjectMeta: kube.Named("token"), StringData: map[string]string{"token": "theirs"}})
	assertAtRest(neighbour, theirs)

	// The same names, and the neighbour's namespace wherever one can be given.
	server := configured(s, "ours")
	server.Spec.Template.Namespace = neighbour.Namespace
	server.Spec.Rollout.CollisionProtection = v1alpha1.CollisionNone
	server.Spec.Addons = []v1alpha1.Addon{{Name: "account", Params: map[string]string{"note": "x\n  namespace: " + neighbour.Namespace}}}
	serve(s, server)
	s.Edit(server, func() {
		server.Spec.Imports = []v1alpha1.Import{{Kind: "Secret", Namespace: neighbour.Namespace, Name: "token"}}
	})
	awaitData(s, server, v1alpha1.ReasonSourceUnauthorized)
	assert.True(t, apierrors.IsNotFound(s.Refresh(&corev1.Secret{ObjectMeta: kube.Named("token")})))

	detour := "../../" + neighbour.Namespace + "/modelservers/llm"
	for _, fields := range []string{
		`scaleTargetRef: {apiVersion: modelkeel.dev/v1alpha1, kind: ModelServer, name: "` + detour + `"}, policy: ` + fixedAt(3),
		`scaleTargetRef: {apiVersion: "modelkeel.dev/v1alpha1/namespaces/` + neighbour.Namespace + `", kind: ModelServer, name: llm}, policy: ` + fixedAt(3),
		`policy: {type: Webhook, webhook: {service: {name: llm.` + neighbour.Namespace + `}}}`,
	} {
		assert.True(t, apierrors.IsInvalid(s.Client.Create(t.Context(), newAutoscaler(s, fields))), fields)
	}
	s.Delete(server)
	s.AwaitGone(service("llm"))

	assert.Empty(t, operator.takeWrites(neighbour))
	neighbour.AwaitReady(theirs)
	assert.Equal(t, "theirs", configOf(neighbour, neighbour.Pod(theirs)))
}

// It is not parallel, since it would stall the other tests if it failed.
func TestATenantWhoseEveryRequestHangsStallsNoOther(t *testing.T) {
	const backlog = 50 // More than the controller has workers.
	space, s := kube.NewSpace(t, admin, nil), kube.NewSpace(t, admin, nil)
	slow, release := tenant(space), make(chan struct{})
	var hanging atomic.Int32
	operator.setHook(slow, func(r *http.Request) int {
		hanging.Add(1)
		select {
		case <-release:
		case <-r.Context().Done():
		}
		return 0
	})
	var servers []*v1alpha1.ModelServer
	for i := range backlog {
		server := newServer(slow)
		server.Name, server.Spec.Replicas = fmt.Sprint("llm-", i), new(int32(0))
		slow.Create(server)
		servers = append(servers, server)
	}
	s.Await("the first to hang", func(c *assert.CollectT) { assert.Positive(c, hanging.Load()) })
	serve(s, newServer(s))
	require.NoError(t, slow.Refresh(servers[0]))
	assert.Empty(t, servers[0].Status.Conditions)

	close(release)
	for _, server := range servers {
		slow.AwaitCondition(server, v1alpha1.ConditionReady, "True", v1alpha1.ReasonScaledToZero)
	}
}
