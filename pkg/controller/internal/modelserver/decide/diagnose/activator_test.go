package diagnose_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

func TestTheSelectorSuitsTheScaleClientAndLeavesOutOnlyTheActivator(t *testing.T) {
	in := input(t)
	in.Workloads[0].Annotations = map[string]string{v1alpha1.AnnotationActivator: "{}"}
	status, _ := statusOf(in)
	parsed, err := metav1.ParseToLabelSelector(status.Selector) // As kubectl and the HPA do.
	require.NoError(t, err)
	selector, err := metav1.LabelSelectorAsSelector(parsed)
	require.NoError(t, err)

	assert.True(t, selector.Matches(labels.Set{v1alpha1.LabelServer: "llm"}), "a pod from before the proxy")
	for role, selected := range map[string]bool{v1alpha1.RoleStable: true, v1alpha1.RoleCanary: true, v1alpha1.RoleActivator: false} {
		assert.Equal(t, selected, selector.Matches(labels.Set{v1alpha1.LabelServer: "llm", v1alpha1.LabelRole: role}), role)
	}
}
