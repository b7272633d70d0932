package autoscaler

import (
	"cmp"
	"context"
	"math"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// setDeletionCosts makes a ReplicaSet stop its idle pods first. It leaves a cost that someone else has set.
// A failure only changes which pods drain, so it does not keep the count from being lowered.
func setDeletionCosts(ctx context.Context, c client.Client, loads []podLoad) {
	for _, load := range loads {
		cost := strconv.Itoa(int(min(math.Ceil(load.present), math.MaxInt32)))
		present, ours := load.pod.Annotations[corev1.PodDeletionCost], load.pod.Annotations[v1alpha1.AnnotationDeletionCost]
		if present != "" && present != ours || cmp.Or(present, "0") == cost {
			continue
		}
		updated := load.pod.DeepCopy()
		metav1.SetMetaDataAnnotation(&updated.ObjectMeta, corev1.PodDeletionCost, cost)
		updated.Annotations[v1alpha1.AnnotationDeletionCost] = cost
		if err := c.Patch(ctx, updated, client.MergeFrom(load.pod)); client.IgnoreNotFound(err) != nil {
			log.FromContext(ctx).Error(err, "setting a pod's deletion cost", "pod", load.pod.Name)
		}
	}
}
