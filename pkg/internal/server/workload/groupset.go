package workload

import (
	"cmp"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	lwsv1 "sigs.k8s.io/lws/api/leaderworkerset/v1"

	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
)

// GroupSetKind is the kind of a workload whose replicas are groups.
var GroupSetKind = metav1.TypeMeta{APIVersion: lwsv1.GroupVersion.String(), Kind: "LeaderWorkerSet"}

// EmptyGroupSet returns an object to read or watch a LeaderWorkerSet with.
func EmptyGroupSet() manifest.Object { return &lwsv1.LeaderWorkerSet{} }

// ReadGroupSets returns the LeaderWorkerSets that a function lists.
func ReadGroupSets(list func(into ObjectList) error) (found List, err error) {
	var sets lwsv1.LeaderWorkerSetList
	err = list(&sets)
	for i := range sets.Items {
		found = append(found, Of(&sets.Items[i]))
	}
	return found, err
}

// ofGroupSet counts groups as pods. A LeaderWorkerSet reports neither a refusal nor a deadline.
func ofGroupSet(set *lwsv1.LeaderWorkerSet) *Workload {
	group, status := &set.Spec.LeaderWorkerTemplate, set.Status
	w := &Workload{
		Template: cmp.Or(group.LeaderTemplate, &group.WorkerTemplate), WorkerTemplate: &group.WorkerTemplate,
		GroupSize: ptr.Deref(group.Size, 1), Replicas: ptr.Deref(set.Spec.Replicas, 1),
		Status: Status{
			Current: status.ObservedGeneration >= set.Generation,
			Pods:    status.Replicas, Updated: status.UpdatedReplicas, Ready: status.ReadyReplicas, Available: status.ReadyReplicas,
			Updating: meta.IsStatusConditionTrue(status.Conditions, string(lwsv1.LeaderWorkerSetUpdateInProgress)),
		},
	}
	if rolling := set.Spec.RolloutStrategy.RollingUpdateConfiguration; rolling != nil {
		w.Strategy = Strategy{MaxSurge: &rolling.MaxSurge, MaxUnavailable: &rolling.MaxUnavailable}
	}
	return w
}

func (w *Workload) scaledGroupSet(replicas int32) manifest.Object {
	set := w.Object.(*lwsv1.LeaderWorkerSet).DeepCopy()
	set.Spec.Replicas = &replicas
	// Without a surge, LeaderWorkerSet refuses a percentage that rounds down to 0, where a Deployment takes 1.
	if !w.Strategy.AllowsSurge() && w.Strategy.Unavailable(replicas) == 1 {
		set.Spec.RolloutStrategy.RollingUpdateConfiguration.MaxUnavailable = intstr.FromInt(1)
	}
	return set
}

// WantsGroup reports whether the workload has, or is to have, a leader of that name. A rollout adds groups beyond the count.
func (w *Workload) WantsGroup(leader string) bool {
	suffix, isOwn := strings.CutPrefix(leader, w.Name+"-")
	index, err := strconv.Atoi(suffix)
	surge := 0
	if !w.HasOnlyNewPods() {
		surge = w.Strategy.Surge(w.Replicas)
	}
	return w.HasGroups() && isOwn && err == nil && index < int(w.Replicas)+surge
}

// LackedTemplate returns the template of a pod that a LeaderWorkerSet should have made and has not, or nil.
func (w *Workload) LackedTemplate(pods []corev1.Pod) *corev1.PodTemplateSpec {
	if !w.HasGroups() || !w.Status.Current {
		return nil
	}
	var leaders, workers int32
	for i := range pods {
		switch pod := &pods[i]; {
		case !w.Runs(pod):
		case podstate.IsWorker(pod):
			workers++
		default:
			leaders++
		}
	}
	switch {
	case workers < leaders*(w.GroupSize-1):
		return w.WorkerTemplate
	case leaders < w.Replicas, leaders == w.Replicas && w.Status.Updated == 0 && w.Replicas > 0 && w.Strategy.AllowsSurge():
		return w.Template
	}
	return nil
}

// SamplePod returns a pod of one of the workload's templates, as admission would see it.
func (w *Workload) SamplePod(template *corev1.PodTemplateSpec) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: *template.ObjectMeta.DeepCopy(), Spec: *template.Spec.DeepCopy()}
	pod.GenerateName = w.Name + "-"
	if w.HasGroups() {
		// These make LeaderWorkerSet's webhook add its other labels and its variables.
		pod.Labels = labels.Merge(pod.Labels, labels.Set{lwsv1.SetNameLabelKey: w.Name, lwsv1.GroupIndexLabelKey: "0", lwsv1.WorkerIndexLabelKey: "0"})
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, lwsv1.SizeAnnotationKey, strconv.Itoa(int(w.GroupSize)))
	}
	return pod
}
