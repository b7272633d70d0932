package target

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/kube"
)

// ownerChain is a cluster with one pod. Each entry, like "apps/v1 ReplicaSet a", controls the one before it, and the first controls the pod.
type ownerChain struct {
	owners []string
	gets   int
}

func (c *ownerChain) references(i int) []metav1.OwnerReference {
	if i == len(c.owners) {
		return nil
	}
	parts := strings.Fields(c.owners[i])
	return []metav1.OwnerReference{{APIVersion: parts[0], Kind: parts[1], Name: parts[2], UID: types.UID(parts[2]), Controller: new(true)}}
}

func (c *ownerChain) List(_ context.Context, list client.ObjectList, _ ...client.ListOption) error {
	list.(*corev1.PodList).Items = []corev1.Pod{{ObjectMeta: metav1.ObjectMeta{OwnerReferences: c.references(0)}}}
	return nil
}

func (c *ownerChain) Get(_ context.Context, key client.ObjectKey, object client.Object, _ ...client.GetOption) error {
	c.gets++
	for i := range c.owners {
		if c.references(i)[0].Name == key.Name {
			object.SetUID(types.UID(key.Name))
			object.SetOwnerReferences(c.references(i + 1))
			break
		}
	}
	return nil
}

func TestACustomTargetsPodsAreFoundThroughTheirOwnersWhichAreReadOnce(t *testing.T) {
	scale := &autoscalingv1.Scale{ObjectMeta: metav1.ObjectMeta{UID: "target"}, Status: autoscalingv1.ScaleStatus{Selector: "app=llm"}}
	for owners, own := range map[string]bool{
		"a.example/v1 Fleet target": true,
		"apps/v1 StatefulSet a, apps/v1 StatefulSet b, a.example/v1 Fleet target": true,
		"a.example/v1 Group a":                                             true,
		"apps/v1 ReplicaSet a, a.example/v1 Fleet other":                   false,
		"apps/v1 ReplicaSet a, apps/v1 Deployment b":                       false,
		"apps/v1 ReplicaSet a, apps/v1 Deployment b, apps/v1 ReplicaSet a": false,
		"apps/v1 DaemonSet a":                                              false,
		"batch/v1 Job a":                                                   false,
	} {
		cluster := &ownerChain{owners: strings.Split(owners, ", ")}
		target := Target{client: &Client{Uncached: cluster}, kind: schema.GroupVersionKind{Group: "a.example", Version: "v1", Kind: "Fleet"}}
		pods, err := target.Pods(t.Context(), scale, Pods{})
		require.NoError(t, err)
		assert.Equal(t, own, len(pods.Live) == 1, owners)
		if own {
			cluster.gets = 0
			pods, err = target.Pods(t.Context(), scale, pods)
			require.NoError(t, err)
			assert.Len(t, pods.Live, 1, owners)
			assert.Zero(t, cluster.gets, owners)
		}
	}
}

func TestOnlyAModelServerHasActivators(t *testing.T) {
	pod := func(name, server, role string) *corev1.Pod {
		return &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: name, Labels: map[string]string{v1alpha1.LabelServer: server, v1alpha1.LabelRole: role}},
			Spec: corev1.PodSpec{InitContainers: []corev1.Container{{
				Name: v1alpha1.AgentName, Ports: []corev1.ContainerPort{{Name: v1alpha1.AgentName, ContainerPort: 9913}},
			}}},
			Status: corev1.PodStatus{PodIP: "127.0.0.1", InitContainerStatuses: []corev1.ContainerStatus{{
				Name: v1alpha1.AgentName, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}},
			}}},
		}
	}
	cache := fake.NewClientBuilder().WithIndex(&corev1.Pod{}, kube.ServerIndex, kube.IndexByServer).WithObjects(
		pod("activator", "llm", v1alpha1.RoleActivator), pod("stable", "llm", v1alpha1.RoleStable), pod("another's", "other", v1alpha1.RoleActivator)).Build()
	for kind, want := range map[string][]string{"ModelServer.modelkeel.dev": {"activator"}, "ModelServer.a.example": nil, "Deployment.apps": nil} {
		target := Target{client: &Client{Cache: cache}, key: client.ObjectKey{Namespace: "ml", Name: "llm"}, kind: schema.ParseGroupKind(kind).WithVersion("v1")}
		pods, err := target.Activators(t.Context())
		require.NoError(t, err)
		var names []string
		for _, pod := range pods {
			names = append(names, pod.Name)
		}
		assert.Equal(t, want, names, kind)
	}
}
