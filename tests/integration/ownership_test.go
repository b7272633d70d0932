//go:build integration

package integration

import (
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

func foreignService(s *kube.Space) *corev1.Service {
	return kube.Parse[corev1.Service](s, `
metadata: {name: llm, annotations: {cloud/internal: "true"}}
spec: {selector: {app: old}, ports: [{name: web, port: 8000}, {name: admin, port: 9000}]}`)
}

func setProtection(s *kube.Space, server *v1alpha1.ModelServer, mode v1alpha1.CollisionProtection) {
	s.Helper()
	s.Edit(server, func() { server.Spec.Rollout.CollisionProtection = mode })
}

func assertUnchanged(s *kube.Space, object client.Object) {
	s.Helper()
	before := object.GetResourceVersion()
	require.NoError(s, s.Refresh(object))
	assert.Equal(s, before, object.GetResourceVersion())
}

func TestAnExistingServiceIsTakenOverOnlyOnRequestAndOnceAPodServes(t *testing.T) {
	s := newSpace(t)
	old, server := foreignService(s), newServer(s)
	mainContainer(server).Image = stuckImage
	s.Create(old, server)
	address := old.Spec.ClusterIP
	s.AwaitBlocked(server, v1alpha1.ReasonObjectCollision, `Service "llm"`, "IfNoController")
	assert.Empty(t, server.Status.URL)

	setProtection(s, server, v1alpha1.CollisionIfNoController)
	s.AwaitBlocked(server, v1alpha1.ReasonInstancesProvisioning)
	assertUnchanged(s, old)

	require.NoError(t, setPodStatus(t.Context(), s.Pod(server), running(true)))
	s.AwaitReady(server)
	require.NoError(t, s.Refresh(old))
	assert.Equal(t, address, old.Spec.ClusterIP)
	assert.Equal(t, map[string]string{v1alpha1.LabelServer: "llm"}, old.Spec.Selector)
	assert.Equal(t, "true", old.Annotations["cloud/internal"])
	assert.Len(t, old.Spec.Ports, 1)
	assertAtRest(s, server)

	// Nothing of its earlier owner holds on to a port.
	s.Edit(server, func() { server.Spec.Service.Ports = []v1alpha1.ServicePort{{Port: 80}} })
	s.AwaitReady(server)
	require.NoError(t, s.Refresh(old))
	require.Len(t, old.Spec.Ports, 1)
	assert.EqualValues(t, 80, old.Spec.Ports[0].Port)
}

func TestOnlyNoneTakesAServiceThatSomethingControls(t *testing.T) {
	s := newSpace(t)
	first, second := serve(s, newServer(s)), newServer(s)
	second.Name, second.Spec.Service.Name, second.Spec.Rollout.CollisionProtection = "second", "llm", v1alpha1.CollisionIfNoController
	s.Create(second)
	s.AwaitBlocked(second, v1alpha1.ReasonObjectCollision, `controlled by ModelServer "llm"`)

	setProtection(s, second, v1alpha1.CollisionNone)
	s.AwaitReady(second)
	s.AwaitBlocked(first, v1alpha1.ReasonObjectCollision, `controlled by ModelServer "second"`)

	setProtection(s, first, v1alpha1.CollisionNone)
	s.AwaitBlocked(first, v1alpha1.ReasonObjectCollision, "would take it straight back")
	assertAtRest(s, first)
}

func TestAServiceThatAppearsJustBeforeOursIsLeftAlone(t *testing.T) {
	s := newSpace(t)
	foreign := foreignService(s)
	appear := sync.OnceFunc(func() { assert.NoError(t, s.Client.Create(t.Context(), foreignService(s))) })
	operator.setHook(s, func(r *http.Request) int {
		if r.Method == http.MethodPatch && strings.Contains(r.URL.Path, "/services/") {
			appear()
		}
		return 0
	})
	server := newServer(s)
	s.Create(server)
	s.AwaitBlocked(server, v1alpha1.ReasonObjectCollision)
	require.NoError(t, s.Refresh(foreign))
	assert.Empty(t, foreign.OwnerReferences)

	s.Delete(foreign)
	s.AwaitReady(server)
}

func TestDriftIsRepairedAndOthersFieldsStay(t *testing.T) {
	s := newSpace(t)
	server := serve(s, newServer(s))
	d, svc := deployment(s), service("llm")
	s.Edit(d, func() {
		d.Spec.Replicas, d.Spec.Template.Spec.Containers[0].Image, d.Labels = new(int32(4)), "drifted", map[string]string{"team": "ml"}
	})
	s.AwaitObject(d, func(c *assert.CollectT) {
		assert.EqualValues(c, 1, *d.Spec.Replicas)
		assert.Equal(c, "v1", d.Spec.Template.Spec.Containers[0].Image)
		assert.Equal(c, map[string]string{"team": "ml", v1alpha1.LabelServer: "llm", v1alpha1.LabelPlacement: "default"}, d.Labels)
	})
	s.Delete(svc)
	s.AwaitObject(svc, func(c *assert.CollectT) { assert.True(c, metav1.IsControlledBy(svc, server)) })
	s.AwaitReady(server)
	assertAtRest(s, server)
}

func TestAServerThatIsMadeAgainTakesBackWhatItLeft(t *testing.T) {
	s := newSpace(t)
	server := serve(s, newServer(s))
	setImage(s, server, "v2")
	s.AwaitReady(server)
	pods := s.PodNames(server)
	s.Delete(server, client.PropagationPolicy(metav1.DeletePropagationOrphan))
	s.AwaitGone(server)

	server = newServer(s)
	mainContainer(server).Image = "v2"
	serve(s, server)
	assert.Equal(t, pods, s.PodNames(server))
	awaitHistory(s, "1", "2*")
	for _, object := range []client.Object{deployment(s), service("llm"), revision(1), revision(2)} {
		require.NoError(t, s.Refresh(object))
		assert.True(t, metav1.IsControlledBy(object, server), object.GetName())
	}
}
