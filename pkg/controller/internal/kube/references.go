package kube

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/refdata"
)

// WatchedKinds are the kinds whose metadata the cache has, for the whole cluster.
var WatchedKinds = []refdata.Kind{refdata.ConfigMap, refdata.Secret, refdata.Claim, refdata.ServiceAccount}

// Metadata returns an empty object for reading only the metadata of a kind.
func Metadata(kind refdata.Kind) *metav1.PartialObjectMetadata {
	version := "v1"
	if kind == refdata.Network {
		version = "k8s.cni.cncf.io/v1"
	}
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: version, Kind: string(kind)}}
}

// versioned is a referenced object as it was at one resource version, which is empty if it did not exist.
type versioned struct {
	refdata.Source
	version string
}

// ReferenceReader reads the objects that servers refer to. Calls about the same server must not run concurrently.
type ReferenceReader struct {
	cache, uncached client.Reader
	mapper          meta.RESTMapper
	last            PerObject[map[refdata.ID]versioned]
}

// NewReferenceReader returns a ReferenceReader. The cache must have the metadata of [WatchedKinds].
func NewReferenceReader(cache, uncached client.Reader, mapper meta.RESTMapper) *ReferenceReader {
	return &ReferenceReader{cache: cache, uncached: uncached, mapper: mapper}
}

// Forget drops what is remembered about a server that has been deleted.
func (r *ReferenceReader) Forget(server client.ObjectKey) { r.last.Delete(server) }

// Read reads what a server refers to. The cache has only each object's resource version,
// since most such objects have nothing to do with us. An object is read from the API server when its version changes.
func (r *ReferenceReader) Read(ctx context.Context, server *v1alpha1.ModelServer, ids []refdata.ID) (refdata.Sources, error) {
	last := r.last.Get(client.ObjectKeyFromObject(server))
	objects, read := refdata.Sources{}, map[refdata.ID]versioned{}
	for _, id := range ids {
		if _, done := objects[id]; done {
			continue
		}
		key, cached := client.ObjectKey{Namespace: cmp.Or(id.Namespace, server.Namespace), Name: id.Name}, Metadata(id.Kind)
		object, known := last[id]
		if !slices.Contains(WatchedKinds, id.Kind) {
			known = false // A cluster may not have this kind, so it is not watched.
		} else if err := r.cache.Get(ctx, key, cached); client.IgnoreNotFound(err) != nil {
			return nil, fmt.Errorf("looking up %s: %w", id, err)
		}
		if !known || object.version != cached.ResourceVersion {
			var err error
			if object, err = r.readUncached(ctx, id.Kind, key); err != nil {
				return nil, fmt.Errorf("reading %s: %w", id, err)
			}
		}
		objects[id], read[id] = object.Source, object
	}
	r.last.Set(client.ObjectKeyFromObject(server), read)
	return objects, nil
}

func (r *ReferenceReader) readUncached(ctx context.Context, kind refdata.Kind, key client.ObjectKey) (versioned, error) {
	if len(validation.IsDNS1123Subdomain(key.Name)) > 0 {
		return versioned{}, nil // No object can have this name, and the client would refuse to ask.
	}
	object := NewReferenced(kind)
	if kind == refdata.ResourceClaim || kind == refdata.ResourceClaimTemplate {
		// Each release of Kubernetes from 1.30 to 1.34 has a new version of this API.
		mapping, err := r.mapper.RESTMapping(schema.GroupKind{Group: "resource.k8s.io", Kind: string(kind)})
		if meta.IsNoMatchError(err) {
			// A cluster without this API drops resourceClaims from its pods, so nothing is missing.
			return versioned{Source: refdata.Source{Found: true}}, nil
		} else if err != nil {
			return versioned{}, err
		}
		object.GetObjectKind().SetGroupVersionKind(mapping.GroupVersionKind)
	}
	if err := r.uncached.Get(ctx, key, object); meta.IsNoMatchError(err) {
		return versioned{}, nil
	} else if err != nil {
		return versioned{}, client.IgnoreNotFound(err)
	}
	return versioned{Describe(object), object.GetResourceVersion()}, nil
}

// NewReferenced returns an empty object for reading as much of a kind as [Describe] needs.
func NewReferenced(kind refdata.Kind) client.Object {
	switch kind {
	case refdata.ConfigMap:
		return &corev1.ConfigMap{}
	case refdata.Secret:
		return &corev1.Secret{}
	case refdata.Claim:
		return &corev1.PersistentVolumeClaim{}
	default:
		return Metadata(kind)
	}
}

// Describe reduces an object that exists to a [refdata.Source].
func Describe(object client.Object) refdata.Source {
	switch object := object.(type) {
	case *corev1.ConfigMap:
		return refdata.OfConfigMap(object)
	case *corev1.Secret:
		return refdata.OfSecret(object)
	case *corev1.PersistentVolumeClaim:
		return refdata.Source{Found: true, Pending: object.Status.Phase != corev1.ClaimBound}
	}
	return refdata.Source{Found: true}
}
