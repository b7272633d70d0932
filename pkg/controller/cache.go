package controller

import (
	"context"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/kube"
)

// cacheOnlyOurs makes memory follow our own objects, not the cluster's.
func cacheOnlyOurs() (cache.Options, error) {
	ours, err := labels.Parse(v1alpha1.LabelServer)
	byObject := map[client.Object]cache.ByObject{
		&v1alpha1.ModelServer{}:                  {Label: labels.Everything()},
		&v1alpha1.Autoscaler{}:                   {Label: labels.Everything()},
		&autoscalingv2.HorizontalPodAutoscaler{}: {Label: labels.Everything(), Transform: keepOnlyTarget},
	}
	for _, kind := range []client.Object{
		&corev1.ConfigMap{}, &corev1.Secret{}, &corev1.PersistentVolumeClaim{}, &corev1.ServiceAccount{}, &corev1.ResourceQuota{}, &networkingv1.NetworkPolicy{},
	} {
		byObject[kind] = cache.ByObject{Label: labels.Everything(), Transform: keepOnlyVersion}
	}
	opts := newCacheOptions(byObject)
	opts.DefaultLabelSelector = ours
	return opts, err
}

func newCacheOptions(byObject map[client.Object]cache.ByObject) cache.Options {
	return cache.Options{
		DefaultTransform: cache.TransformStripManagedFields(), ByObject: byObject, NewInformer: newInformer, ReaderFailOnMissingInformer: true,
	}
}

// keepOnlyVersion reduces the metadata of other people's objects to what tells of a change.
// Even that can be large: kubectl keeps a copy of the whole object in an annotation.
func keepOnlyVersion(object any) (any, error) {
	if o, ok := object.(*metav1.PartialObjectMetadata); ok {
		slim(o)
	}
	return object, nil
}

// keepOnlyTarget reduces an HPA to what tells of a conflict with an Autoscaler.
func keepOnlyTarget(object any) (any, error) {
	if o, ok := object.(*autoscalingv2.HorizontalPodAutoscaler); ok {
		*o = autoscalingv2.HorizontalPodAutoscaler{
			ObjectMeta: metav1.ObjectMeta{Namespace: o.Namespace, Name: o.Name, ResourceVersion: o.ResourceVersion},
			Spec:       autoscalingv2.HorizontalPodAutoscalerSpec{ScaleTargetRef: o.Spec.ScaleTargetRef},
		}
	}
	return object, nil
}

func slim(o *metav1.PartialObjectMetadata) {
	o.ManagedFields = nil
	if len(kube.IndexByServer(o)) == 0 {
		o.ObjectMeta = metav1.ObjectMeta{Namespace: o.Namespace, Name: o.Name, ResourceVersion: o.ResourceVersion}
	}
}

// newInformer lists metadata in pages and slims each at once. Where the API server cannot
// stream a list, an informer would otherwise hold all of it before the transform has run.
func newInformer(api toolscache.ListerWatcher, kind runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
	if _, isMetadata := kind.(*metav1.PartialObjectMetadata); isMetadata {
		whole := toolscache.ToListerWatcherWithContext(api)
		api = &toolscache.ListWatch{
			WatchFuncWithContext: whole.WatchWithContext,
			ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
				return listSlim(ctx, whole)
			},
		}
	}
	return toolscache.NewSharedIndexInformer(api, kind, resync, indexers)
}

func listSlim(ctx context.Context, api toolscache.ListerWithContext) (*metav1.PartialObjectMetadataList, error) {
	const pageSize = 100
	for all := (&metav1.PartialObjectMetadataList{}); ; {
		listed, err := api.ListWithContext(ctx, metav1.ListOptions{Limit: pageSize, Continue: all.Continue})
		if err != nil {
			return nil, err
		}
		page := listed.(*metav1.PartialObjectMetadataList)
		for i := range page.Items {
			slim(&page.Items[i])
		}
		all.ListMeta, all.Items = page.ListMeta, append(all.Items, page.Items...)
		if all.Continue == "" {
			return all, nil
		}
	}
}
