package modelserver

import (
	"context"
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

// lazyWatch watches our objects of a kind whose CRD may arrive after the controller has started.
type lazyWatch struct {
	cache      cache.Cache
	controller controller.Controller
	kind       client.Object

	mu       sync.Mutex
	informer cache.Informer
}

// start does not wait for the watch to sync. It fails while the CRD is missing, and does nothing once it has succeeded.
func (w *lazyWatch) start(ctx context.Context) (err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.informer != nil {
		return nil
	}
	if w.informer, err = w.cache.GetInformer(ctx, w.kind, cache.BlockUntilSynced(false)); err != nil {
		return err
	}
	return w.controller.Watch(&source.Informer{Informer: w.informer, Handler: handler.EnqueueRequestsFromMapFunc(labelledServer)})
}

func (w *lazyWatch) hasSynced() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.informer != nil && w.informer.HasSynced()
}
