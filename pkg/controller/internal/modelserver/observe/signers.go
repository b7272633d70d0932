package observe

import (
	"context"
	"fmt"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/kube"
	"github.com/modelkeel/modelkeel/pkg/internal/server/names"
	"github.com/modelkeel/modelkeel/pkg/internal/server/refdata"
)

// Signers returns the chart's ConfigMap of signers, or nil. A withdrawn signer's entry is empty. The result is shared, so copy it before changing it.
func (o *Observer) Signers(ctx context.Context, key client.ObjectKey) (*corev1.ConfigMap, error) {
	return o.configMap(ctx, key, &o.signers)
}

// SignersCopy returns the copy of the signers that a server's pods mount, or nil. The result is shared, so copy it before changing it.
func (o *Observer) SignersCopy(ctx context.Context, server *v1alpha1.ModelServer) (*corev1.ConfigMap, error) {
	return o.configMap(ctx, client.ObjectKey{Namespace: server.Namespace, Name: names.SignersCopy(server.Name)}, &o.memoryOf(server).signers)
}

// PinsCopy is [Observer.SignersCopy] for a server's pins.
func (o *Observer) PinsCopy(ctx context.Context, server *v1alpha1.ModelServer) (*corev1.ConfigMap, error) {
	return o.configMap(ctx, client.ObjectKey{Namespace: server.Namespace, Name: names.Pins(server.Name)}, &o.memoryOf(server).pins)
}

// configMap reads a ConfigMap from the API server only if the cache has another version than the one that was read last.
func (o *Observer) configMap(ctx context.Context, key client.ObjectKey, last *atomic.Pointer[corev1.ConfigMap]) (*corev1.ConfigMap, error) {
	cached, whole := kube.Metadata(refdata.ConfigMap), last.Load()
	err := o.cache.Get(ctx, key, cached)
	if err == nil && (whole == nil || whole.ResourceVersion != cached.ResourceVersion) {
		whole = &corev1.ConfigMap{}
		err = o.uncached.Get(ctx, key, whole)
	}
	if client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("reading ConfigMap %s: %w", key, err)
	}
	if err != nil {
		whole = nil
	}
	last.Store(whole)
	return whole, nil
}
