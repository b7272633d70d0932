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
