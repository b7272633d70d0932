package modelserver

import (
	"context"
	"errors"
	"fmt"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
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
	if watch := p.addons.byKind[wanted.GetObjectKind().GroupVersionKind()]; watch != nil && !watch.hasSynced() {
		if err := watch.start(ctx); err != nil {
			return nil, err
		}
		p.requeueIn(retryPeriod) // An object that is deleted before the watch has synced raises no event.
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

// addonWatches has a watch on the metadata of each kind that the chart grants the rights for.
// Until a watch has synced, objects of its kind are read from the API server, and obsolete ones are not deleted.
type addonWatches struct {
	byKind  map[schema.GroupVersionKind]*lazyWatch
	startup sync.Once
}

// syncedKinds returns the kinds that the cache can list.
func (w *addonWatches) syncedKinds(ctx context.Context) (kinds []schema.GroupVersionKind) {
	w.startup.Do(func() {
		for _, watch := range w.byKind {
			_ = watch.start(ctx) // A server that uses the add-on tries again, and reports the error.
		}
	})
	for kind, watch := range w.byKind {
		if watch.hasSynced() {
			kinds = append(kinds, kind)
		}
	}
	return kinds
}
