package catalog

import (
	"context"
	"errors"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// Watch publishes a catalog once each namespace has been read, and then after each change, until ctx ends.
// While the API server is away it publishes nothing, so the last catalog stays.
func Watch(ctx context.Context, config *rest.Config, grants Grants, publish func(*Catalog)) error {
	client, err := newClient(config)
	if err != nil {
		return err
	}
	changed := make(chan struct{}, 1)
	signal := func() {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	var stores []cache.Store
	var synced []cache.InformerSynced
	for namespace := range grants {
		// A namespace that is deleted takes the router's Role with it. That must not keep the others' models from being routed.
		var forbidden atomic.Bool
		source := cache.NewListWatchFromClient(client, "modelservers", namespace, fields.Everything())
		list := source.ListWithContextFunc
		source.ListWithContextFunc = func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
			servers, err := list(ctx, opts)
			forbidden.Store(apierrors.IsForbidden(err)) // The informer logs it, and tries again.
			return servers, err
		}
		store, informer := cache.NewInformerWithOptions(cache.InformerOptions{
			ListerWatcher: source,
			ObjectType:    &v1alpha1.ModelServer{},
			Handler:       cache.ResourceEventHandlerFuncs{AddFunc: func(any) { signal() }, UpdateFunc: func(_, _ any) { signal() }, DeleteFunc: func(any) { signal() }},
			Transform: func(object any) (any, error) {
				if whole, ok := object.(*v1alpha1.ModelServer); ok {
					return ServerOf(whole), nil
				}
				return object, nil
			},
		})
		go informer.RunWithContext(ctx)
		stores, synced = append(stores, store), append(synced, func() bool { return informer.HasSynced() || forbidden.Load() })
	}
	for ready := cache.WaitForCacheSync(ctx.Done(), synced...); ready; {
		var servers []*Server
		for _, store := range stores {
			for _, server := range store.List() {
				servers = append(servers, server.(*Server))
			}
		}
		publish(New(servers, grants))
		select {
		case <-changed:
		case <-ctx.Done():
			ready = false
		}
	}
	return nil
}

func newClient(config *rest.Config) (*rest.RESTClient, error) {
	scheme := runtime.NewScheme()
	metav1.AddToGroupVersion(scheme, metav1.Unversioned)
	config = rest.CopyConfig(config)
	config.APIPath, config.GroupVersion, config.QPS = "/apis", &v1alpha1.GroupVersion, -1
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	client, err := rest.RESTClientFor(config)
	return client, errors.Join(err, v1alpha1.AddToScheme(scheme))
}
