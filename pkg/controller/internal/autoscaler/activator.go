package autoscaler

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/kube"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
)

// activatorPause is the least time between two calls to an activator, which answers at once while a request waits.
const activatorPause = time.Second

// activatorCalls are one Autoscaler's open calls to an activator's pods, through which it hears of a waiting request at once.
type activatorCalls struct {
	// cancels is by the pod's UID.
	cancels map[types.UID]context.CancelFunc
	heard   atomic.Bool
}

// keepOnly ends the calls to all other pods.
func (c *activatorCalls) keepOnly(pods []corev1.Pod) {
	for uid, cancel := range c.cancels {
		if !slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return pod.UID == uid }) {
			cancel()
			delete(c.cancels, uid)
		}
	}
}

// hasWaitingRequest keeps a call open to each pod of the target's activator. It reports whether a request has waited since it last ran.
func (r *reconciler) hasWaitingRequest(ctx context.Context, a *v1alpha1.Autoscaler, calls *activatorCalls) bool {
	var pods []corev1.Pod
	if t, err := r.targets.Of(a); err == nil && r.enabled && kube.ServerScaledToZeroBy(a) != "" {
		pods, _ = t.Activators(ctx) // The next round reports an error.
	}
	calls.keepOnly(pods)
	name := client.ObjectKeyFromObject(a)
	for _, pod := range pods {
		if calls.cancels[pod.UID] == nil {
			calls.cancels[pod.UID] = r.inBackground(func(ctx context.Context) { r.callActivator(ctx, name, calls, &pod) })
		}
	}
	return calls.heard.Swap(false)
}

func (r *reconciler) callActivator(ctx context.Context, autoscaler types.NamespacedName, calls *activatorCalls, pod *corev1.Pod) {
	for ctx.Err() == nil {
		pause := time.After(activatorPause)
		// After a failure, the Autoscaler's next round says why.
		if load, _ := readProxy(ctx, pod, agentapi.PathWaiting, agentapi.WaitingHold+activatorTimeout); load.InFlight > 0 {
			calls.heard.Store(true)
			r.enqueue(autoscaler)
		}
		select {
		case <-pause:
		case <-ctx.Done():
		}
	}
}

// autoscalersOfActivator has an Autoscaler reconciled when a pod of its target's activator changes, so that the pod is called at once.
func autoscalersOfActivator(cache client.Reader) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, pod client.Object) (requests []reconcile.Request) {
		if manifest.Role(pod) != v1alpha1.RoleActivator {
			return nil
		}
		key := targetKey(v1alpha1.ScaleTargetRef{APIVersion: v1alpha1.GroupVersion.String(), Kind: v1alpha1.KindModelServer, Name: pod.GetLabels()[v1alpha1.LabelServer]})
		var list v1alpha1.AutoscalerList
		_ = cache.List(ctx, &list, client.InNamespace(pod.GetNamespace()), client.MatchingFields{targetIndex: key}) // The next round catches up.
		for i := range list.Items {
			requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(&list.Items[i])})
		}
		return requests
	})
}
