// Package workload describes the objects that run a server's pods, whatever their kind. Each kind has an adapter in a file of its own.
package workload

import (
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	lwsv1 "sigs.k8s.io/lws/api/leaderworkerset/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
)

// Workload is what a decision needs to know of an object that runs pods. Nothing may change it, or its Object.
type Workload struct {
	// Object is the one that the other fields were read from.
	Object          manifest.Object
	Name, Placement string
	// Role is that of a canary's or the activator's workload, and empty for the stable pods'.
	Role string
	// Revision is the one that the workload was last applied from, or 0.
	Revision int64
	// Weight is the placement's, and at least 1.
	Weight int64
	// FallbackFor is the placement that a fallback stands in for, once a pod there has had no room for FallbackAfter.
	FallbackFor   string
	FallbackAfter time.Duration
	Annotations   map[string]string
	// Template is that of the pods which get requests. WorkerTemplate is nil unless each of those leads a group of GroupSize pods.
	Template, WorkerTemplate *corev1.PodTemplateSpec
	GroupSize                int32
	Strategy                 Strategy
	// Replicas is how many pods it wants.
	Replicas int32
	Status   Status
}

// Status is what a workload reports.
type Status struct {
	// Current is false until the workload's controller has seen its last change.
	Current bool
	// Pods counts all pods. Updated counts those with the present template.
	Pods, Updated, Ready, Available int32
	Paused, PastDeadline            bool
	// Updating is true while a LeaderWorkerSet rolls out. Its counts look complete when its last old group has gone and the surge stands in for that.
	Updating bool
	// Refused is true if the last attempt to create a pod was refused, and Refusal is the API server's message.
	Refused bool
	Refusal string
}

// Strategy is how a workload replaces its pods.
type Strategy struct {
	// Recreate is true if all old pods stop before a new one starts. The other fields are then nil.
	Recreate                 bool
	MaxSurge, MaxUnavailable *intstr.IntOrString
}

// Surge returns how many pods a rollout may add to so many.
func (s Strategy) Surge(replicas int32) int {
	surge, _ := intstr.GetScaledValueFromIntOrPercent(s.MaxSurge, int(replicas), true) // The schema has validated it.
	return surge
}

// AllowsSurge reports whether there may be extra pods. Users rule them out where there is no spare GPU.
func (s Strategy) AllowsSurge() bool { return !s.Recreate && (s.MaxSurge == nil || s.Surge(100) > 0) }

// Unavailable returns how many of so many pods a rollout may stop before their successors are ready.
func (s Strategy) Unavailable(replicas int32) int {
	if s.Recreate {
		return int(replicas)
	}
	unavailable, _ := intstr.GetScaledValueFromIntOrPercent(s.MaxUnavailable, int(replicas), false) // The schema has validated it.
	if !s.AllowsSurge() {
		return max(unavailable, 1) // Kubernetes does the same, or it could not begin.
	}
	return unavailable
}

// Of returns the workload that an object is, or nil if it is nil or of another kind.
func Of(object manifest.Object) (w *Workload) {
	switch object := object.(type) {
	case *appsv1.Deployment:
		w = ofDeployment(object)
	case *lwsv1.LeaderWorkerSet:
		w = ofGroupSet(object)
	default:
		return nil
	}
	w.Object, w.Name, w.Annotations = object, object.GetName(), object.GetAnnotations()
	w.Placement, w.Role, w.Revision = manifest.Placement(object), manifest.Role(object), manifest.AppliedRevision(object)
	weight, _ := strconv.ParseInt(w.Annotations[v1alpha1.AnnotationWeight], 10, 32) // The default, 1, is not written.
	w.Weight, w.FallbackFor = max(weight, 1), w.Annotations[v1alpha1.AnnotationFallbackFor]
	w.FallbackAfter, _ = time.ParseDuration(w.Annotations[v1alpha1.AnnotationFallbackAfter]) // Only a fallback has it.
	return w
}

// Scaled returns a copy of the object with the fields that come from the server as it is now, and that no revision stores.
func (w *Workload) Scaled(server *v1alpha1.ModelServer, replicas int32) manifest.Object {
	if w.HasGroups() {
		return w.scaledGroupSet(replicas)
	}
	return w.scaledDeployment(server, replicas)
}

// HasGroups reports whether each replica is a group of pods.
func (w *Workload) HasGroups() bool { return w.WorkerTemplate != nil }

// Templates returns the templates of all of the workload's pods.
func (w *Workload) Templates() []*corev1.PodTemplateSpec {
	if w.HasGroups() {
		return []*corev1.PodTemplateSpec{w.Template, w.WorkerTemplate}
	}
	return []*corev1.PodTemplateSpec{w.Template}
}

// Runs reports whether a pod is one of the workload's. A placement has two stable workloads while its server gains or loses groups.
func (w *Workload) Runs(pod *corev1.Pod) bool {
	if set := pod.Labels[lwsv1.SetNameLabelKey]; set != "" || w.HasGroups() {
		return set == w.Name
	}
	return manifest.Placement(pod) == w.Placement && podstate.IsCanary(pod) == (w.Role == v1alpha1.RoleCanary)
}

// TemplateHash identifies the pod template that the workload was rendered with.
func (w *Workload) TemplateHash() string {
	return w.Template.Annotations[v1alpha1.AnnotationTemplateHash]
}

// RolledOut reports whether the workload has exactly the pods that it wants, all of them new and available.
func (w *Workload) RolledOut() bool {
	return w.HasOnlyNewPods() && w.Status.Pods == w.Replicas && w.Status.Available == w.Replicas && !w.Status.Updating
}

// HasOnlyNewPods reports whether all of the workload's pods have its present template.
func (w *Workload) HasOnlyNewPods() bool {
	return w.Object.GetDeletionTimestamp() == nil && w.Status.Current && w.Status.Pods == w.Status.Updated
}

// Copy returns a workload whose Object may be changed. Its Template is part of that Object.
func (w *Workload) Copy() *Workload { return Of(w.Object.DeepCopyObject().(manifest.Object)) }
