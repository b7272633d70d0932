package revision

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	_ "github.com/modelkeel/modelkeel/internal/test/property"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

func TestAnUpdatedRevisionIsAsIfItWereDecodedAnew(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var stored *v1alpha1.ModelServerRevision
		var known *Revision
		version := 0
		create := func(*rapid.T) {
			deployment := fmt.Appendf(nil, `{"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "d-%d"}}`, version)
			stored = &v1alpha1.ModelServerRevision{ObjectMeta: metav1.ObjectMeta{UID: types.UID(fmt.Sprint(version)), Generation: 1}}
			stored.Spec.Phases = []v1alpha1.Phase{{Name: v1alpha1.PhaseDeploy, Objects: []runtime.RawExtension{{Raw: deployment}}}}
		}
		create(t)
		t.Repeat(map[string]func(*rapid.T){
			"create anew": create,
			"annotate": func(*rapid.T) {
				metav1.SetMetaDataAnnotation(&stored.ObjectMeta, annotationSnapshots, fmt.Sprint("snapshot-", version))
			},
			"archive": func(*rapid.T) {
				stored.Spec.LifecycleState = v1alpha1.LifecycleArchived
				stored.Generation++
			},
			"report": func(t *rapid.T) {
				meta.SetStatusCondition(&stored.Status.Conditions, metav1.Condition{
					Type:               rapid.SampledFrom([]string{v1alpha1.ConditionSucceeded, v1alpha1.ConditionAvailable}).Draw(t, "type"),
					Status:             rapid.SampledFrom([]metav1.ConditionStatus{metav1.ConditionTrue, metav1.ConditionFalse}).Draw(t, "status"),
					Reason:             rapid.SampledFrom([]string{v1alpha1.ReasonRolledOut, v1alpha1.ReasonScaledToZero}).Draw(t, "reason"),
					ObservedGeneration: stored.Generation,
				})
			},
			"": func(t *rapid.T) {
				version++
				stored.ResourceVersion = fmt.Sprint(version)
				known = known.Updated(stored.DeepCopy())
				require.Equal(t, Decode(stored), known)
				require.Same(t, known, known.Updated(stored))
			},
		})
	})
}
