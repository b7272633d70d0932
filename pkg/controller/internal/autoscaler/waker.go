package autoscaler

import (
	"cmp"
	"context"
	"slices"
	"sync"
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

// wakePause is the least time between two calls to an activator, which answers at once while a request waits.
const wakePause = time.Second

// waker keeps a call open to each activator of a server that an Autoscaler may take to zero, to hear of a waiting request at once.
type waker struct {
	ctx    context.Context //nolint:containedctx // The calls outlive the reconcile that starts them.
	notify func(autoscaler types.NamespacedName)

	mu          sync.Mutex
	autoscalers map[types.NamespacedName]*wakeWatch
}

// wakeWatch has the calls for one Autoscaler.
type wakeWatch struct {
	calls map[types.UID]context.CancelFunc
	heard atomic.Bool
}

// watch calls exactly these activators for the Autoscaler. It reports whether a request has waited since the last time.
func (w *waker) watch(autoscaler types.NamespacedName, activators []corev1.Pod) (heard bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	watch := cmp.Or(w.autoscalers[autoscaler], &wakeWatch{calls: map[types.UID]context.CancelFunc{}})
	for uid, cancel := range watch.calls {
		if !slices.ContainsFunc(activators, func(pod corev1.Pod) bool { return pod.UID == uid }) {
			cancel()
			delete(watch.calls, uid)
		}
	}
	for _, pod := range activators {
		if watch.calls[pod.UID] == nil {
			ctx, cancel := context.WithCancel(w.ctx) //nolint:gosec // It is kept, and called when the pod goes.
			watch.calls[pod.UID] = cancel
			go w.call(ctx, autoscaler, watch, &pod)
		}
	}
	if w.autoscalers[autoscaler] = watch; len(activators) == 0 {
		delete(w.autoscalers, autoscaler)
	}
	return watch.heard.Swap(false)
}

func (w *waker) call(ctx context.Context, autoscaler types.NamespacedName, watch *wakeWatch, activator *corev1.Pod) {
	for ctx.Err() == nil {
		pause := time.After(wakePause)
		// After a failure, the Autoscaler's next round says why.
		if load, _ := readProxy(ctx, activator, agentapi.PathWaiting, agentapi.WaitingHold+activatorTimeout); load.InFlight > 0 {
			watch.heard.Store(true)
			w.notify(autoscaler)
		}
		select {
		case <-pause:
		case <-ctx.Done():
		}
	}
}

// hasWaitingRequest reports whether a request has waited for the Autoscaler's target since the last call.
func (r *reconciler) hasWaitingRequest(ctx context.Context, a *v1alpha1.Autoscaler) bool {
	var activators []corev1.Pod
	if t, err := r.targets.Of(a); err == nil && r.enabled && kube.ServerScaledToZeroBy(a) != "" {
		activators, _ = t.Activators(ctx) // The next round reports an error.
	}
	return r.waker.watch(client.ObjectKeyFromObject(a), activators)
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
