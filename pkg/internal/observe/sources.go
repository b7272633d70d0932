package observe

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/refdata"
)

// Metadata returns an empty object for reading only the metadata of a core kind.
func Metadata(kind refdata.Kind) *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: string(kind)}}
}

// versioned is a source as it was at one resource version, which is empty if it did not exist.
type versioned struct {
	refdata.Source
	version string
}

// Sources reads what a server refers to. The cache holds only each object's
// version, since most are other people's; one is read whole when that moves.
func (o *Observer) Sources(ctx context.Context, server *v1alpha1.ModelServer, refs []refdata.Ref) (refdata.Sources, error) {
	memory := o.memoryOf(server)
	sources, read := refdata.Sources{}, map[refdata.ID]versioned{}
	for _, ref := range refs {
		if _, done := sources[ref.ID]; done {
			continue
		}
		key, cached := client.ObjectKey{Namespace: server.Namespace, Name: ref.Name}, Metadata(ref.Kind)
		if err := o.cache.Get(ctx, key, cached); client.IgnoreNotFound(err) != nil {
			return nil, fmt.Errorf("looking up %s: %w", ref.ID, err)
		}
		source, known := memory.sources[ref.ID]
		if !known || source.version != cached.ResourceVersion {
			var err error
			if source, err = o.readSource(ctx, key); err != nil {
				return nil, fmt.Errorf("reading %s: %w", ref.ID, err)
			}
		}
		sources[ref.ID], read[ref.ID] = source.Source, source
	}
	memory.sources = read
	return sources, nil
}

func (o *Observer) readSource(ctx context.Context, key client.ObjectKey) (versioned, error) {
	if len(validation.IsDNS1123Subdomain(key.Name)) > 0 {
		return versioned{}, nil // No object can have this name, and the client would refuse to ask.
	}
	var configMap corev1.ConfigMap
	if err := o.uncached.Get(ctx, key, &configMap); err != nil {
		return versioned{}, client.IgnoreNotFound(err)
	}
	return versioned{refdata.OfConfigMap(&configMap), configMap.ResourceVersion}, nil
}
