package modelserver

import (
	"context"
	"errors"
	"fmt"
	"slices"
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
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/addon"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
)

var errClusterScoped = errors.New("its kind is cluster-scoped, but an add-on must be in the server's namespace")

// findAddon returns the existing object with the name of an add-on that is not in the cache, or nil.
// It first checks the add-on's kind, and starts to watch that kind.
func (p *pass) findAddon(ctx context.Context, wanted manifest.Object) (manifest.Object, error) {
	switch namespaced, err := p.client.IsObjectNamespaced(wanted); {
	case err != nil:
		return nil, err
	case !namespaced:
		return nil, errClusterScoped
	}
	kind := wanted.GetObjectKind().GroupVersionKind()
	if err := p.addons.ensure(ctx, kind); err != nil {
		return nil, err
	}
	// An object that is deleted before the watch has synced raises no event.
	if !slices.Contains(p.addons.syncedKinds(ctx), kind) {
		p.requeueIn(retryPeriod)
	}
	return p.applier.Read(ctx, wanted)
}

// explainAddon names the add-on in an error about its object.
func explainAddon(object manifest.Object, err error) error {
	if !manifest.IsAddon(object) {
		return err
	}
	name, kind := object.GetLabels()[v1alpha1.LabelAddon], object.GetObjectKind().GroupVersionKind()
	// An apply creates what is missing, so only the kind itself can be not found.
	if meta.IsNoMatchError(err) || apierrors.IsNotFound(err) {
		return fmt.Errorf("add-on %q: the CRD of %s in %s is not installed; install it, or go without the add-on", name, kind.Kind, kind.GroupVersion())
	}
	return fmt.Errorf("add-on %q: %w", name, err)
}

// addonWatches watches the metadata of our add-on objects, starting with each kind once
// its CRD exists. Nothing waits for such a watch: until it has synced, objects
// of the kind are read from the API server, and obsolete ones are not deleted.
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

// syncedKinds returns the kinds that the cache can list.
func (w *addonWatches) syncedKinds(ctx context.Context) []schema.GroupVersionKind {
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
