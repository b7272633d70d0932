// Package revisiontest builds the revisions and objects that tests of the pure decisions start from.
package revisiontest

import (
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/revision"
	"github.com/modelkeel/modelkeel/pkg/internal/server/workload"
)

// Deployment returns the Deployment of a placement of the server "llm". template stands for the hash of its pod template.
func Deployment(placement, template string, changes ...func(*appsv1.Deployment)) *appsv1.Deployment {
	d := &appsv1.Deployment{TypeMeta: workload.DeploymentKind, ObjectMeta: metav1.ObjectMeta{
		Name: placement, Labels: map[string]string{v1alpha1.LabelServer: "llm", v1alpha1.LabelPlacement: placement},
	}}
	d.Spec.Template.Annotations = map[string]string{v1alpha1.AnnotationTemplateHash: template}
	for _, change := range changes {
		change(d)
	}
	return d
}

// Weight gives a [Deployment] a weight.
func Weight(weight string) func(*appsv1.Deployment) {
	return func(d *appsv1.Deployment) {
		metav1.SetMetaDataAnnotation(&d.ObjectMeta, v1alpha1.AnnotationWeight, weight)
	}
}

// Addon returns the metadata of an add-on's object in a phase.
func Addon(name string, phase v1alpha1.PhaseName) manifest.Object {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "example.com/v1", Kind: "Addon"}, ObjectMeta: metav1.ObjectMeta{
		Name: name, Labels: map[string]string{v1alpha1.LabelAddon: name}, Annotations: map[string]string{v1alpha1.AnnotationPhase: string(phase)},
	}}
}

// Applied returns a copy of an object, as if it had been applied from the revision with the number.
func Applied(number int64, object manifest.Object) manifest.Object {
	object = object.DeepCopyObject().(manifest.Object)
	object.SetAnnotations(labels.Merge(object.GetAnnotations(), labels.Set{v1alpha1.AnnotationRevision: fmt.Sprint(number)}))
	return object
}

// Pod returns a running pod. template stands for the hash of its template.
func Pod(template string, ready corev1.ConditionStatus) corev1.Pod {
	return corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{v1alpha1.AnnotationTemplateHash: template}},
		Status:     corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}}},
	}
}

// Revision returns a stored revision of the server "llm", whose input hash is "inputs-<number>". traits is a list of
// the words archived, succeeded, idle (it succeeded without a pod), rollback (it goes back to revision 1) and damaged.
func Revision(number int64, traits string, objects ...manifest.Object) *v1alpha1.ModelServerRevision {
	stored := &v1alpha1.ModelServerRevision{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("llm-", number)},
		Spec:       v1alpha1.ModelServerRevisionSpec{Revision: number, InputHash: fmt.Sprint("inputs-", number)},
	}
	stored.Spec.Phases = revision.EncodePhases(manifest.InPhases(objects))
	for trait := range strings.FieldsSeq(traits) {
		switch trait {
		case "archived":
			stored.Spec.LifecycleState = v1alpha1.LifecycleArchived
		case "succeeded":
			stored.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionSucceeded, Status: metav1.ConditionTrue, Reason: v1alpha1.ReasonRolledOut}}
		case "idle":
			stored.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionSucceeded, Status: metav1.ConditionTrue, Reason: v1alpha1.ReasonScaledToZero}}
		case "rollback":
			stored.Spec.RollbackOf = 1
		case "damaged":
			stored.Spec.Phases = []v1alpha1.Phase{{Objects: []runtime.RawExtension{{Raw: []byte("{}")}}}}
		default:
			panic("unknown trait " + trait)
		}
	}
	return stored
}

// History decodes stored revisions.
func History(stored ...*v1alpha1.ModelServerRevision) (history revision.History) {
	for _, r := range stored {
		history = append(history, revision.Decode(r))
	}
	return history
}
