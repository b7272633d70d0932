//go:build integration

package integration

import (
	"context"
	"math"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// scheduler plays the scheduler for one namespace. The nodes of each placement have room for so many pods, and the oldest pending pod comes first.
type scheduler struct {
	mu   sync.Mutex
	room map[string]int
	// pods are by placement, in the order of their creation. The first ones have the room.
	pods map[string][]*corev1.Pod
}

var schedulers sync.Map

// newScheduler must be called before the namespace has a pod. A placement has unlimited room until it is given a figure.
func newScheduler(s *kube.Space) *scheduler {
	nodes := &scheduler{room: map[string]int{}, pods: map[string][]*corev1.Pod{}}
	schedulers.Store(s.Namespace, nodes)
	return nodes
}

// schedulerOf returns nil for a namespace in which every pod has room.
func schedulerOf(namespace string) *scheduler {
	stored, _ := schedulers.Load(namespace)
	nodes, _ := stored.(*scheduler)
	return nodes
}

func (n *scheduler) roomIn(placement string) int {
	if room, limited := n.room[placement]; limited {
		return room
	}
	return math.MaxInt
}

// add reports whether the pod must wait.
func (n *scheduler) add(ctx context.Context, pod *corev1.Pod) (pending bool) {
	if n == nil {
		return false
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	placement := pod.Labels[v1alpha1.LabelPlacement]
	n.pods[placement] = append(n.pods[placement], pod)
	if len(n.pods[placement]) <= n.roomIn(placement) {
		return false
	}
	logUnlessGone(ctx, setPodStatus(ctx, pod, corev1.PodStatus{Conditions: []corev1.PodCondition{{
		Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, LastTransitionTime: metav1.Now(),
		Message: "0/2 nodes are available: 2 Insufficient example.com/gpu.",
	}}}))
	return true
}

func (n *scheduler) remove(ctx context.Context, pod *corev1.Pod) {
	if n == nil {
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	placement := pod.Labels[v1alpha1.LabelPlacement]
	i := slices.IndexFunc(n.pods[placement], func(p *corev1.Pod) bool { return p.UID == pod.UID })
	if i < 0 {
		return
	}
	n.pods[placement] = slices.Delete(n.pods[placement], i, i+1)
	if room := n.roomIn(placement); i < room && room <= len(n.pods[placement]) {
		schedule(ctx, n.pods[placement][room-1])
	}
}

// setRoom adds or takes away nodes. The pods of a node that goes are deleted.
func (n *scheduler) setRoom(ctx context.Context, placement string, room int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	before := n.roomIn(placement)
	var kept []*corev1.Pod
	for i, pod := range n.pods[placement] {
		if room <= i && i < before {
			logUnlessGone(ctx, admin.Delete(ctx, pod))
			continue
		}
		if kept = append(kept, pod); before <= i && i < room {
			schedule(ctx, pod)
		}
	}
	n.room[placement], n.pods[placement] = room, kept
}

func schedule(ctx context.Context, pod *corev1.Pod) {
	logUnlessGone(ctx, setPodStatus(ctx, pod, corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionTrue}}}))
	startPod(ctx, pod)
}
