package autoscaler

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

func TestACostThatSomeoneElseHasSetIsLeft(t *testing.T) {
	const cost, ours = corev1.PodDeletionCost, v1alpha1.AnnotationDeletionCost
	for _, c := range []struct {
		before map[string]string
		load   float64
		want   string
	}{
		{nil, 2.5, "3"},
		{nil, 0, ""},
		{map[string]string{cost: "3", ours: "3"}, 0, "0"},
		{map[string]string{cost: "-5"}, 1, "-5"},
		{map[string]string{cost: "100", ours: "3"}, 1, "100"},
	} {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "a", Annotations: c.before}}
		api := fake.NewClientBuilder().WithObjects(pod).Build()
		setDeletionCosts(t.Context(), api, []podLoad{{pod: pod, present: c.load}})
		require.NoError(t, api.Get(t.Context(), client.ObjectKeyFromObject(pod), pod))
		assert.Equal(t, c.want, pod.Annotations[cost], c)
	}
}
