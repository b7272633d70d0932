package node

import (
	"context"
	"fmt"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// Leader waits for a controller's pod to hold the lease, and returns it.
func (s *Space) Leader() *corev1.Pod {
	s.Helper()
	pod := &corev1.Pod{}
	s.Await("a leader", func(c *assert.CollectT) {
		var lease coordinationv1.Lease
		require.NoError(c, s.Cluster.Get(s.Context(), client.ObjectKey{Namespace: "modelkeel", Name: "modelkeel"}, &lease))
		name, _, _ := strings.Cut(ptr.Deref(lease.Spec.HolderIdentity, ""), "_")
		require.NoError(c, s.Cluster.Get(s.Context(), client.ObjectKey{Namespace: "modelkeel", Name: name}, pod))
		assert.Nil(c, pod.DeletionTimestamp)
	})
	return pod
}

// StopController is for tests that do not run in parallel.
func (s *Space) StopController() (resume func()) {
	s.Helper()
	scale := func(replicas int) {
		controller := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "modelkeel", Name: "modelkeel"}}
		patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec": {"replicas": %d}}`, replicas))
		require.NoError(s, s.Cluster.Patch(context.WithoutCancel(s.Context()), controller, patch, client.FieldOwner("helm")))
	}
	s.Cleanup(func() { scale(1) })
	scale(0)
	s.AwaitNoController()
	return func() { scale(1) }
}

// AwaitNoController waits until the controller has no pod.
func (s *Space) AwaitNoController() {
	s.Helper()
	s.Await("the controller to go", func(c *assert.CollectT) {
		var pods corev1.PodList
		require.NoError(c, s.Cluster.List(s.Context(), &pods, client.InNamespace("modelkeel")))
		assert.Empty(c, pods.Items)
	})
}

// AwaitOwnerMapping waits until the API server lets the controller set blockOwnerDeletion. Its admission plugin learns
// of a new CRD only every 30 s, so this is for tests that run just after the install and allow no ApplyFailed.
func (s *Space) AwaitOwnerMapping() {
	s.Helper()
	controller := s.AsController()
	s.Await("the API server to know our kind as an owner", func(c *assert.CollectT) {
		owner := metav1.NewControllerRef(&metav1.ObjectMeta{Name: "any", UID: "any"}, v1alpha1.GroupVersion.WithKind(v1alpha1.KindModelServer))
		owned := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "owned", OwnerReferences: []metav1.OwnerReference{*owner}}}
		assert.NoError(c, controller.Create(s.Context(), owned, client.DryRunAll))
	})
}

// AsController returns a client for the namespace that has the controller's rights.
func (s *Space) AsController() client.Client {
	s.Helper()
	c, err := connectAs(kube.ControllerUser)
	require.NoError(s, err)
	return client.NewNamespacedClient(c, s.Namespace)
}
