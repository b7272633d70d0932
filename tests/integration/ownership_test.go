//go:build integration

package integration

import (
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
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
	s.AwaitBlocked(server, v1alpha1.ReasonObjectCollision, `Service "llm"`, "IfNoController", "it loses port 9000, unless")
	assert.Empty(t, server.Status.URL)

	setProtection(s, server, v1alpha1.CollisionIfNoController)
	s.AwaitBlocked(server, v1alpha1.ReasonInstancesProvisioning)
	assertUnchanged(s, old)

	require.NoError(t, setPodStatus(t.Context(), s.Pod(server), running(true)))
	s.AwaitReady(server)
	require.NoError(t, s.Refresh(old))
	assert.Equal(t, address, old.Spec.ClusterIP)
	assert.Equal(t, map[string]string{v1alpha1.LabelServer: "llm", v1alpha1.LabelServiceBackend: "true"}, old.Spec.Selector)
	assert.Equal(t, "true", old.Annotations["cloud/internal"])
	require.Len(t, old.Spec.Ports, 1)
	assert.Equal(t, "web", old.Spec.Ports[0].Name, "a rename would refuse connections for a moment")
	s.AwaitEvent("ServiceNarrowed", "has lost port 9000")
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

// A new server writes its Deployment without asking for it first, and in another way if the template repeats a key.
func TestADeploymentThatHasTheNameOfANewServersIsLeftAlone(t *testing.T) {
	t.Parallel()
	for name, env := range map[string][]corev1.EnvVar{"applied": nil, "overwritten": {{Name: "A"}, {Name: "A"}}} {
		t.Run(name, func(t *testing.T) {
			s := newSpace(t)
			foreign, server := kube.Parse[appsv1.Deployment](s, `
metadata: {name: llm-default-73dcf5c4}
spec: {replicas: 0, selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}}, spec: {containers: [{name: a, image: a}]}}}`), newServer(s)
			mainContainer(server).Env = env
			s.Create(foreign, server)
			spec := foreign.Spec.DeepCopy()
			s.AwaitBlocked(server, v1alpha1.ReasonObjectCollision, foreign.Name)
			require.NoError(t, s.Refresh(foreign))
			assert.Equal(t, spec, &foreign.Spec)
			assert.Empty(t, foreign.OwnerReferences)

			s.Delete(foreign)
			s.AwaitReady(server)
		})
	}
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

func TestARenamedServiceSaysWhoHasItsNodePort(t *testing.T) {
	s := newSpace(t)
	server := newServer(s)
	server.Spec.Service = v1alpha1.Service{Type: v1alpha1.ServiceNodePort, Ports: []v1alpha1.ServicePort{{Port: 80, NodePort: 30001}}}
	serve(s, server)
	s.Edit(server, func() { server.Spec.Service.Name = "renamed" })
	s.AwaitBlocked(server, v1alpha1.ReasonApplyFailed, `earlier Service "llm" still has the node port 30001`)
	s.Delete(service("llm"))
	s.AwaitReady(server)
}

// A backup is taken, the namespace lost, and all restored elsewhere by a tool that drops statuses and owners.
func TestARestoreFromBackupIsAdoptedWholeAndMakesNoRevision(t *testing.T) {
	s := newSpace(t)
	server := configured(s, "one")
	server.Spec.Addons = []v1alpha1.Addon{{Name: "pdb"}}
	serve(s, server)
	configure(s, "two")
	awaitHistory(s, "1", "2*")
	s.AwaitReady(server)

	restored := kube.NewSpace(t, admin, nil)
	restored.Create(&rbacv1.RoleBinding{
		ObjectMeta: kube.Named("velero"), RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects: []rbacv1.Subject{{Kind: "User", Name: "velero"}},
	})
	velero := as(restored, "velero")
	var objects []client.Object
	for _, kind := range []string{"v1 ConfigMap", "v1 Service", "apps/v1 Deployment", kindBudget, kindRevision, "modelkeel.dev/v1alpha1 ModelServer"} {
		for _, object := range listKind(s, kind) {
			metadata := map[string]any{"name": object.GetName()}
			labels, annotations := object.GetLabels(), object.GetAnnotations()
			object.Object["metadata"] = metadata
			object.SetLabels(labels)
			object.SetAnnotations(annotations)
			for _, field := range [][]string{{"status"}, {"spec", "clusterIP"}, {"spec", "clusterIPs"}} {
				unstructured.RemoveNestedField(object.Object, field...)
			}
			velero.Await("the restore", func(c *assert.CollectT) { assert.NoError(c, velero.Client.Create(t.Context(), &object)) })
			objects = append(objects, &object)
		}
	}
	restored.AwaitReady(server)
	awaitHistory(restored, "1", "2*")
	assert.Equal(t, s.Pod(server).Labels, restored.Pod(server).Labels, "the same template")
	for _, object := range objects {
		if object.GetLabels()[v1alpha1.LabelServer] != "" {
			restored.Await("the adoption of "+object.GetName(), func(c *assert.CollectT) {
				require.NoError(c, restored.Client.Get(t.Context(), client.ObjectKeyFromObject(object), object))
				assert.True(c, metav1.IsControlledBy(object, server))
			})
		}
	}
	assertAtRest(restored, server)
}

func TestAForegroundDeletionEndsOnlyWhenThePodsAndTheServiceAreGone(t *testing.T) {
	s := newSpace(t)
	server := serve(s, newServer(s))
	slow := []client.Object{s.Pod(server), service("llm")}
	for _, object := range slow {
		s.Edit(object, func() { object.SetFinalizers([]string{"example.com/slow"}) })
	}
	d := deployment(s)
	s.Delete(server, client.PropagationPolicy(metav1.DeletePropagationForeground))
	for _, object := range slow {
		s.AwaitObject(object, func(c *assert.CollectT) { assert.NotNil(c, object.GetDeletionTimestamp()) })
		assert.Never(t, func() bool { return s.Refresh(server.DeepCopy()) != nil }, time.Second, 100*time.Millisecond, "the server went before its %T", object)
		s.Edit(object, func() { object.SetFinalizers(nil) })
	}
	s.AwaitGone(server)
	for _, object := range append(slow, d) {
		assert.True(t, apierrors.IsNotFound(s.Refresh(object)), "%T", object)
	}
}
