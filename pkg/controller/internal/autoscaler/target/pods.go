package target

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/kube"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
	"github.com/modelkeel/modelkeel/pkg/internal/server/workload"
)

// maxOwnerDepth ends a cycle of owner references.
const maxOwnerDepth = 5

// readableOwners are the kinds between a target and its pods that the controller may read.
var readableOwners = []string{"ReplicaSet", "Deployment", "StatefulSet"}

// ErrNoSelector is returned for a target that does not say which pods are its own.
var ErrNoSelector = errors.New("the target's scale subresource has no selector, so its pods are not known")

// Pods are a target's own pods.
type Pods struct {
	// Live are those that are neither dead nor being deleted, sorted by name.
	Live []corev1.Pod
	// Controllers are their direct controllers, such as a Deployment's ReplicaSets.
	Controllers sets.Set[types.UID]

	// target is the UID of the target that Controllers belong to.
	target types.UID
}

// Ready returns the pods that are ready.
func (p Pods) Ready() []corev1.Pod {
	return slices.DeleteFunc(slices.Clone(p.Live), func(pod corev1.Pod) bool { return !podstate.Ready(&pod) })
}

// Pods lists the pods that match the target's selector and belong to it. The controllers
// that an earlier call has found are not read again, so only a rollout costs more than the list.
func (t Target) Pods(ctx context.Context, scale *autoscalingv1.Scale, earlier Pods) (Pods, error) {
	selector, err := labels.Parse(scale.Status.Selector)
	if err != nil || selector.Empty() {
		return Pods{}, ErrNoSelector
	}
	reader := t.client.Uncached
	if _, ours := selector.RequiresExactMatch(v1alpha1.LabelServer); ours {
		reader = t.client.Cache
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var list corev1.PodList
	// Version 0 is served from the API server's own cache, and not from etcd.
	options := &client.ListOptions{Namespace: t.key.Namespace, LabelSelector: selector, Raw: &metav1.ListOptions{ResourceVersion: "0"}}
	if err := reader.List(ctx, &list, options); err != nil {
		return Pods{}, fmt.Errorf("listing the pods of %s: %w", t, err)
	}
	pods, others := Pods{Controllers: sets.New[types.UID](), target: scale.UID}, sets.New[types.UID]()
	for _, pod := range list.Items {
		owner := metav1.GetControllerOfNoCopy(&pod)
		if !podstate.Live(&pod) || owner == nil || others.Has(owner.UID) {
			continue
		}
		own := pods.Controllers.Has(owner.UID) || earlier.target == scale.UID && earlier.Controllers.Has(owner.UID)
		if !own {
			if own, err = t.controls(ctx, scale.UID, owner); err != nil {
				return Pods{}, fmt.Errorf("finding the owner of pod %s: %w", pod.Name, err)
			}
		}
		if own {
			pods.Live = append(pods.Live, pod)
			pods.Controllers.Insert(owner.UID)
		} else {
			others.Insert(owner.UID)
		}
	}
	slices.SortFunc(pods.Live, func(a, b corev1.Pod) int { return strings.Compare(a.Name, b.Name) })
	return pods, nil
}

// Activators returns the pods of the target's activator that answer, including those that are draining. Only a ModelServer can have any.
func (t Target) Activators(ctx context.Context) ([]corev1.Pod, error) {
	if !t.isServer() {
		return nil, nil
	}
	var list corev1.PodList
	err := t.client.Cache.List(ctx, &list, client.InNamespace(t.key.Namespace), client.MatchingFields{kube.ServerIndex: t.key.Name},
		client.MatchingLabels{v1alpha1.LabelRole: v1alpha1.RoleActivator})
	return slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool {
		return podstate.AgentAddress(&pod) == "" || podstate.AgentStatus(&pod).State.Running == nil
	}), err
}

// ObeysDeletionCost is false for a StatefulSet, which always stops its last pod.
func (t Target) ObeysDeletionCost() bool { return t.kind.Kind != "StatefulSet" }

// controls follows controller references upwards from a pod's, and reports whether they lead to the target, which has the UID.
func (t Target) controls(ctx context.Context, uid types.UID, owner *metav1.OwnerReference) (bool, error) {
	for depth := 0; owner != nil && depth < maxOwnerDepth; depth++ {
		switch kind := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind(); {
		case owner.UID == uid:
			return true, nil
		case kind == t.kind.GroupKind():
			return false, nil
		case kind.Group != appsv1.GroupName || !slices.Contains(readableOwners, kind.Kind):
			// An operator may put a kind of its own between its resource and the pods. That cannot be read, so the selector decides.
			return isOthersCustomKind(t.kind.GroupKind()) && isOthersCustomKind(kind) || t.isServer() && owner.APIVersion == workload.GroupSetKind.APIVersion, nil
		}
		object := &metav1.PartialObjectMetadata{}
		object.SetGroupVersionKind(appsv1.SchemeGroupVersion.WithKind(owner.Kind))
		if err := t.client.Uncached.Get(ctx, client.ObjectKey{Namespace: t.key.Namespace, Name: owner.Name}, object); err != nil || object.UID != owner.UID {
			return false, client.IgnoreNotFound(err)
		}
		owner = metav1.GetControllerOfNoCopy(object)
	}
	return false, nil
}

// isOthersCustomKind reports whether a kind is a custom resource that is not Modelkeel's. The groups of the built-in workloads have no dot.
func isOthersCustomKind(kind schema.GroupKind) bool {
	return strings.Contains(kind.Group, ".") && kind.Group != v1alpha1.GroupVersion.Group
}
