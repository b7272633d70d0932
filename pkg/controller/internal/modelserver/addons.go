package modelserver

import (
	"context"
	"fmt"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/addon"
	"github.com/modelkeel/modelkeel/pkg/internal/manifest"
)

type clusterScopedError struct{}

func (clusterScopedError) Error() string {
	return "its kind has no namespace, and an add-on must be in the server's"
}

// prepareAddon checks the kind of an add-on's object before it is first applied, and starts to watch it.
func (p *pass) prepareAddon(ctx context.Context, object manifest.Object) error {
	switch namespaced, err := p.client.IsObjectNamespaced(object); {
	case err != nil:
		return err
	case !namespaced:
		return clusterScopedError{}
	}
	return p.addons.ensure(ctx, object.GetObjectKind().GroupVersionKind())
}

// explainAddon names the add-on in an error about its object.
func explainAddon(object manifest.Object, err error) error {
	if err == nil || !manifest.IsAddon(object) {
		return err
	}
	name, kind := object.GetLabels()[v1alpha1.LabelAddon], object.GetObjectKind().GroupVersionKind()
	// An apply creates what is missing, so only the kind itself can be not found.
	if meta.IsNoMatchError(err) || apierrors.IsNotFound(err) {
		return fmt.Errorf("add-on %q: the CRD of %s in %s is not installed; install it, or go without the add-on", name, kind.Kind, kind.GroupVersion())
	}
	return fmt.Errorf("add-on %q: %w", name, err)
}

// addonWatches watches the metadata of our add-on objects, each kind from when
// its CRD exists. Nothing waits for such a watch: until it has synced, objects
// of the kind are read past the cache, and their teardown follows when it has.
type addonWatches struct {
	cache      cache.Cache
	controller controller.Controller
	catalog    addon.Catalog

	mu        sync.Mutex
	informers map[schema.GroupVersionKind]cache.Informer
	startup   sync.Once
}

// ensure starts the watch of a kind that the chart grants the rights for.
func (w *addonWatches) ensure(ctx context.Context, kind schema.GroupVersionKind) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.informers[kind] != nil || !w.catalog.Has(kind) {
		return nil
	}
	object := &metav1.PartialObjectMetadata{}
	object.SetGroupVersionKind(kind)
	informer, err := w.cache.GetInformer(ctx, object, cache.BlockUntilSynced(false))
	if err != nil {
		return err
	}
	w.informers[kind] = informer
	return w.controller.Watch(&source.Informer{Informer: informer, Handler: handler.EnqueueRequestsFromMapFunc(labelledServer)})
}

// synced returns the kinds that the cache can list.
func (w *addonWatches) synced(ctx context.Context) []schema.GroupVersionKind {
	w.startup.Do(func() {
		for _, definition := range w.catalog {
			// A server that uses the add-on tries again, and reports the error.
			_ = w.ensure(ctx, definition.GroupVersionKind())
		}
	})
	w.mu.Lock()
	defer w.mu.Unlock()
	var kinds []schema.GroupVersionKind
	for kind, informer := range w.informers {
		if informer.HasSynced() {
			kinds = append(kinds, kind)
		}
	}
	return kinds
}
