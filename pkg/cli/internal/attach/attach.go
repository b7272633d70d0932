// Package attach stores a model's signature in its registry, as a referrer of the artifact.
package attach

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/modelkeel/modelkeel/pkg/internal/source/fetch"
	"github.com/modelkeel/modelkeel/pkg/oms"
)

// Check returns an error unless the credentials may push to the artifact's repository.
func Check(ctx context.Context, source fetch.Source) error {
	to, err := fetch.ArtifactOf(ctx, source)
	if err != nil {
		return err
	}
	return explain(remote.CheckPushPermission(to.Repository.Digest(to.Manifest.Digest.String()), keychain{to.Auth}, to.Transport))
}

type keychain struct{ auth authn.Authenticator }

func (k keychain) Resolve(authn.Resource) (authn.Authenticator, error) { return k.auth, nil }

// Push attaches a signature to the manifest that the source has read, whatever its tag names by now.
// For a registry without the referrers API, the library keeps the list under the fallback tag.
func Push(ctx context.Context, source fetch.Source, signature []byte) error {
	to, err := fetch.ArtifactOf(ctx, source)
	if err != nil {
		return err
	}
	pusher, err := remote.NewPusher(remote.WithAuth(to.Auth), remote.WithTransport(to.Transport))
	if err != nil {
		return err
	}
	var blobs []v1.Descriptor
	for _, blob := range []v1.Layer{static.NewLayer([]byte("{}"), "application/vnd.oci.empty.v1+json"), static.NewLayer(signature, oms.MediaType)} {
		descriptor, err := partial.Descriptor(blob)
		if err != nil {
			return err
		}
		if err := pusher.Upload(ctx, to.Repository, blob); err != nil {
			return explain(err)
		}
		blobs = append(blobs, *descriptor)
	}
	text, err := json.Marshal(v1.Manifest{
		SchemaVersion: 2, MediaType: types.OCIManifestSchema1, ArtifactType: oms.MediaType, Config: blobs[0], Layers: blobs[1:], Subject: &to.Manifest,
		Annotations: map[string]string{
			"dev.sigstore.bundle.content": "dsse-envelope", fetch.PredicateAnnotation: oms.PredicateType,
			fetch.CreatedAnnotation: time.Now().UTC().Format(time.RFC3339),
		},
	})
	if err != nil {
		return err
	}
	return explain(pusher.Put(ctx, to.Repository.Digest(fetch.DigestOf(text)), manifest(text)))
}

type manifest []byte

func (m manifest) RawManifest() ([]byte, error)      { return m, nil }
func (manifest) MediaType() (types.MediaType, error) { return types.OCIManifestSchema1, nil }

// explain leaves out the library's text, which quotes addresses that may be signed.
func explain(err error) error {
	refused, answered := errors.AsType[*transport.Error](err)
	switch {
	case !answered:
		return fetch.SourceError(err, "attaching the signature")
	case refused.StatusCode == http.StatusUnauthorized, refused.StatusCode == http.StatusForbidden, refused.StatusCode == http.StatusMethodNotAllowed:
		return fmt.Errorf("the registry refuses a push to the repository (%d), which --attach needs; log in as a user who may push", refused.StatusCode)
	}
	var codes []transport.ErrorCode
	for _, fault := range refused.Errors {
		codes = append(codes, fault.Code)
	}
	return fmt.Errorf("attaching the signature: the registry answered %d %.40s", refused.StatusCode, codes)
}
