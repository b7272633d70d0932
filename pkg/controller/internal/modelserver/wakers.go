package modelserver

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/kube"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/activator"
)

// wakerIndex finds the Autoscalers that may take a server to zero and back.
const wakerIndex = "waker"

func indexByWakeableServer(object client.Object) []string {
	if server := kube.ServerScaledToZeroBy(object.(*v1alpha1.Autoscaler)); server != "" {
		return []string{server}
	}
	return nil
}

func wakeableServer(_ context.Context, autoscaler client.Object) (requests []reconcile.Request) {
	for _, name := range indexByWakeableServer(autoscaler) {
		requests = append(requests, reconcile.Request{NamespacedName: types.NamespacedName{Namespace: autoscaler.GetNamespace(), Name: name}})
	}
	return requests
}

// isWakeable reports whether an Autoscaler would start a pod for a request that waits at the server's activator.
func (r *reconciler) isWakeable(ctx context.Context, server *v1alpha1.ModelServer) bool {
	var list v1alpha1.AutoscalerList
	err := r.client.List(ctx, &list, client.InNamespace(server.Namespace), client.MatchingFields{wakerIndex: server.Name}, client.UnsafeDisableDeepCopy)
	return err != nil || slices.ContainsFunc(list.Items, func(a v1alpha1.Autoscaler) bool { return activator.CanWake(&a) }) // A failed read is no cause for a warning.
}
