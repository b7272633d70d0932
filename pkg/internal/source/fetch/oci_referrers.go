package fetch

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/modelkeel/modelkeel/pkg/oms"
)

// The annotations of an attached signature.
const (
	PredicateAnnotation = "dev.sigstore.bundle.predicateType"
	CreatedAnnotation   = "org.opencontainers.image.created"
)

const (
	// maxAttached is how many attached signatures are tried, the newest first.
	maxAttached      = 100
	maxReferrerPages = 20
)

// Artifact is what it takes to attach a signature to a source.
type Artifact struct {
	Repository name.Repository
	// Manifest is the one that the source's files come from.
	Manifest  v1.Descriptor
	Auth      authn.Authenticator
	Transport http.RoundTripper
}

// ArtifactOf returns an error unless the source is in a registry.
func ArtifactOf(ctx context.Context, source Source) (Artifact, error) {
	a, inRegistry := source.(*artifact)
	if !inRegistry {
		return Artifact{}, errors.New("only an oci:// source can have a signature attached")
	}
	if _, err := List(ctx, a); err != nil {
		return Artifact{}, err
	}
	digest, err := v1.NewHash(a.manifestDigest)
	parsed, _ := v1.ParseManifest(bytes.NewReader(a.manifest)) // Its layers have been read.
	manifest := v1.Descriptor{MediaType: cmp.Or(parsed.MediaType, types.OCIManifestSchema1), Digest: digest, Size: int64(len(a.manifest))}
	return Artifact{Repository: a.reference.Context(), Manifest: manifest, Auth: a.login.auth, Transport: a.base}, err
}

// attachedSignature returns the newest attached signature that accept takes. Without one, it returns nil and the refusal of each.
func (a *artifact) attachedSignature(ctx context.Context, accept func([]byte) error) (signature []byte, refusals []error, unread error) {
	referrers, err := retry(ctx, withTimeout(stallTimeout, a.referrers))
	if err != nil {
		return nil, nil, SourceError(err, "looking for attached signatures")
	}
	referrers = slices.DeleteFunc(referrers, func(d v1.Descriptor) bool {
		// Some tools give the type of the empty config in place of the artifact's. cosign attaches other statements under the same type.
		return !slices.Contains([]string{oms.MediaType, "application/vnd.oci.empty.v1+json", ""}, d.ArtifactType) ||
			cmp.Or(d.Annotations[PredicateAnnotation], oms.PredicateType) != oms.PredicateType
	})
	slices.Reverse(referrers) // A fallback tag may have no times, and grows at its end.
	slices.SortStableFunc(referrers, func(a, b v1.Descriptor) int {
		return strings.Compare(b.Annotations[CreatedAnnotation], a.Annotations[CreatedAnnotation])
	})
	for _, referrer := range referrers[:min(len(referrers), maxAttached)] {
		signature, err := retry(ctx, withTimeout(5*stallTimeout, func(ctx context.Context) ([]byte, error) { return a.readAttached(ctx, referrer) }))
		if signature == nil { // One that cannot be read must not hide the next.
			unread = cmp.Or(unread, SourceError(err, "downloading an attached signature"))
			continue
		}
		refusal := accept(signature)
		if refusal == nil {
			return signature, nil, nil
		}
		refusals = append(refusals, refusal)
	}
	return nil, refusals, unread
}

// referrers asks the referrers API and the tag that takes its place in a registry without one.
func (a *artifact) referrers(ctx context.Context) (all []v1.Descriptor, _ error) {
	next := a.url("referrers", a.manifestDigest)
	for page := 0; next != "" && page < maxReferrerPages; page++ {
		response, err := send(ctx, a.client, http.MethodGet, next, "")
		if err != nil {
			return nil, err
		}
		text, readErr := io.ReadAll(io.LimitReader(response.Body, maxManifestBytes))
		_ = response.Body.Close() // Only what was read matters.
		index, malformed := v1.ParseIndexManifest(bytes.NewReader(text))
		switch err := statusError(response.StatusCode, response.Header); {
		case readErr != nil:
			return nil, transientError{error: readErr}
		case errors.As(err, new(transientError)):
			return nil, err
		case response.StatusCode != http.StatusOK || malformed != nil:
			// The specification says 404, but registries and the proxies before them refuse an unknown path in many ways.
			next = ""
			continue
		}
		all, next = append(all, index.Manifests...), ""
		if link := nextLink.FindStringSubmatch(response.Header.Get("Link")); link != nil {
			if following, err := response.Request.URL.Parse(link[1]); err == nil && following.Host == response.Request.URL.Host {
				next = following.String()
			}
		}
	}
	// What was attached before the registry had the API is known only to the tag.
	tagged, err := a.referrersByTag(ctx)
	if err != nil && len(all) == 0 {
		return nil, err
	}
	tagged = slices.DeleteFunc(tagged, func(d v1.Descriptor) bool {
		return slices.ContainsFunc(all, func(listed v1.Descriptor) bool { return listed.Digest == d.Digest })
	})
	return append(tagged, all...), nil
}

func (a *artifact) referrersByTag(ctx context.Context) ([]v1.Descriptor, error) {
	text, err := a.readManifest(ctx, strings.Replace(a.manifestDigest, ":", "-", 1))
	if errors.Is(err, errNoManifest) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	index, err := v1.ParseIndexManifest(bytes.NewReader(text))
	if err != nil {
		return nil, errors.New("the list of referrers is malformed")
	}
	return index.Manifests, nil
}

// readAttached returns nil for a referrer that has been deleted, or that holds no signature.
func (a *artifact) readAttached(ctx context.Context, referrer v1.Descriptor) ([]byte, error) {
	text, err := a.readManifest(ctx, referrer.Digest.String())
	if errors.Is(err, errNoManifest) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	manifest, err := v1.ParseManifest(bytes.NewReader(text))
	if err != nil || len(manifest.Layers) != 1 || manifest.Layers[0].MediaType != oms.MediaType || manifest.Layers[0].Size > oms.MaxSignatureBytes {
		return nil, nil // It is something else.
	}
	response, err := send(ctx, a.client, http.MethodGet, a.url("blobs", manifest.Layers[0].Digest.String()), "")
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusNotFound {
		return nil, nil
	} else if response.StatusCode != http.StatusOK {
		return nil, a.explain(response)
	}
	signature, err := io.ReadAll(io.LimitReader(response.Body, manifest.Layers[0].Size))
	if err != nil {
		return nil, transientError{error: fmt.Errorf("the transfer broke off: %w", err)}
	}
	return signature, nil
}
