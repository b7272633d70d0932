package workload

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
)

// DeploymentKind is the kind of a workload whose replicas are single pods.
var DeploymentKind = metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"}

// LabelPodSet has one value on all pods that a workload has made from one template.
const LabelPodSet = appsv1.DefaultDeploymentUniqueLabelKey

// Empty returns an object to read or watch a Deployment with.
func Empty() manifest.Object { return &appsv1.Deployment{} }

// ObjectList is a Kubernetes list.
type ObjectList interface {
	metav1.ListInterface
	runtime.Object
}

// Read returns the Deployments that a function lists.
func Read(list func(into ObjectList) error) (found List, err error) {
	var deployments appsv1.DeploymentList
	err = list(&deployments)
	for i := range deployments.Items {
		found = append(found, Of(&deployments.Items[i]))
	}
	return found, err
}

func ofDeployment(d *appsv1.Deployment) *Workload {
	w := &Workload{
		Template: &d.Spec.Template, Replicas: ptr.Deref(d.Spec.Replicas, 1),
		Strategy: Strategy{Recreate: d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType},
		Status: Status{
			Current: d.Status.ObservedGeneration >= d.Generation, Paused: d.Spec.Paused,
			Pods: d.Status.Replicas, Updated: d.Status.UpdatedReplicas, Ready: d.Status.ReadyReplicas, Available: d.Status.AvailableReplicas,
		},
	}
	if rolling := d.Spec.Strategy.RollingUpdate; rolling != nil {
		w.Strategy.MaxSurge, w.Strategy.MaxUnavailable = rolling.MaxSurge, rolling.MaxUnavailable
	}
	for _, c := range d.Status.Conditions {
		switch {
		case c.Type == appsv1.DeploymentProgressing:
			w.Status.PastDeadline = w.Status.Current && c.Reason == v1alpha1.ReasonProgressDeadlineExceeded
		case c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue && c.Reason == "FailedCreate":
			w.Status.Refused, w.Status.Refusal = true, c.Message
		}
	}
	return w
}

func (w *Workload) scaledDeployment(server *v1alpha1.ModelServer, replicas int32) manifest.Object {
	d := w.Object.(*appsv1.Deployment).DeepCopy()
	d.Spec.Replicas = &replicas
	d.Spec.ProgressDeadlineSeconds = new(max(ptr.Deref(server.Spec.ProgressDeadlineSeconds, 0), d.Spec.MinReadySeconds+1))
	return d
}

// WithStandIns returns a copy of the object whose rollout may stop so many more old pods, since other pods serve in their place.
func (w *Workload) WithStandIns(standIns int32) manifest.Object {
	d := w.Object.(*appsv1.Deployment).DeepCopy()
	if rolling := d.Spec.Strategy.RollingUpdate; rolling != nil && standIns > 0 {
		metav1.SetMetaDataAnnotation(&d.ObjectMeta, v1alpha1.AnnotationMaxUnavailable, rolling.MaxUnavailable.String())
		rolling.MaxUnavailable = new(intstr.FromInt(w.Strategy.Unavailable(w.Replicas) + int(standIns)))
	}
	return d
}

// Unscale undoes [Workload.Scaled] and [Workload.WithStandIns] in an object that was read back. It leaves other kinds alone.
func Unscale(object manifest.Object) {
	d, ok := object.(*appsv1.Deployment)
	if !ok {
		return
	}
	d.Spec.Replicas, d.Spec.ProgressDeadlineSeconds = nil, nil
	if own := d.Annotations[v1alpha1.AnnotationMaxUnavailable]; own != "" && d.Spec.Strategy.RollingUpdate != nil {
		d.Spec.Strategy.RollingUpdate.MaxUnavailable = new(intstr.Parse(own))
	}
	delete(d.Annotations, v1alpha1.AnnotationMaxUnavailable)
}
