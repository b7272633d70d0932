//go:build integration

package integration

import (
	"context"
	"encoding/json"
	"log"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// stuckImage is one whose pods the test's kubelet leaves alone.
const stuckImage = "stuck"

// playKubelet makes every new pod ready at once, if the test's scheduler has room for it.
func playKubelet(ctx context.Context, config *rest.Config) {
	pods := informers.NewSharedInformerFactory(kubernetes.NewForConfigOrDie(config), 0).Core().V1().Pods().Informer()
	_, err := pods.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(object any) {
			if pod := object.(*corev1.Pod); !schedulerOf(pod.Namespace).add(ctx, pod) {
				startPod(ctx, pod)
			}
		},
		DeleteFunc: func(object any) {
			if pod, ok := object.(*corev1.Pod); ok {
				schedulerOf(pod.Namespace).remove(ctx, pod)
			}
		},
	})
	if err != nil {
		panic(err)
	}
	pods.RunWithContext(ctx)
}

func startPod(ctx context.Context, pod *corev1.Pod) {
	if pod.Spec.Containers[0].Image != stuckImage {
		logUnlessGone(ctx, setPodStatus(ctx, pod, running(true)))
	}
}

func logUnlessGone(ctx context.Context, err error) {
	if client.IgnoreNotFound(err) != nil && ctx.Err() == nil {
		log.Print("the test's kubelet: ", err)
	}
}

func running(ready bool) corev1.PodStatus {
	status := map[bool]corev1.ConditionStatus{true: corev1.ConditionTrue, false: corev1.ConditionFalse}[ready]
	return corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{
		{Type: corev1.PodInitialized, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()},
		{Type: corev1.PodReady, Status: status, LastTransitionTime: metav1.Now()},
	}}
}

// withAgent adds a running agent, on loopback.
func withAgent(status corev1.PodStatus, ready bool) corev1.PodStatus {
	status.PodIP, status.PodIPs = "127.0.0.1", []corev1.PodIP{{IP: "127.0.0.1"}}
	status.InitContainerStatuses = []corev1.ContainerStatus{{
		Name: v1alpha1.AgentName, Ready: ready, Started: new(true),
		State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now()}},
	}}
	return status
}

func setPodStatus(ctx context.Context, pod *corev1.Pod, status corev1.PodStatus) error {
	patch, err := json.Marshal(map[string]any{"status": status})
	if err != nil {
		return err
	}
	return admin.Status().Patch(ctx, pod.DeepCopy(), client.RawPatch(types.MergePatchType, patch))
}
