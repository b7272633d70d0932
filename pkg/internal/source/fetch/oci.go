package fetch

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/modelkeel/modelkeel/pkg/internal/source/uri"
)

// The annotations of a layer.
const (
	modelPackPath = "org.cncf.model.filepath"
	orasPath      = "org.opencontainers.image.title"
	// orasUnpack marks a folder that ORAS has packed into a tar file.
	orasUnpack = "io.deis.oras.content.unpack"
)

// maxManifestBytes is the limit that registries have too.
const maxManifestBytes = 4 << 20

var errPacked = errors.New("it is a container image, or has tar layers; mount it as an image volume in place of a source, " +
	"or push each file as a layer of its own, as `oras push` does with a list of files")

// artifact is an OCI artifact with one file in each layer.
type artifact struct {
	reference name.Reference
	base      http.RoundTripper

	// The first request sets these.
	mu             sync.Mutex
	client         *http.Client
	layers         map[string]v1.Descriptor
	manifestDigest string
	// anonymous is true if no credentials were found for the registry.
	anonymous bool
}

func newArtifact(from uri.URI, opts Options) (Source, error) {
	var settings []name.Option
	if opts.Insecure {
		settings = append(settings, name.Insecure)
	}
	reference, err := name.ParseReference(from.Location, settings...)
	if err != nil {
		return nil, err
	}
	base, err := opts.newTransport()
	return &artifact{reference: reference, base: base}, err
}

func (*artifact) timeouts() timeouts { return timeouts{stallTimeout, stallTimeout} }

func (a *artifact) Version() string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.manifestDigest
}

// resolve signs in and reads the manifest, unless an earlier call has.
func (a *artifact) resolve(ctx context.Context) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.layers != nil {
		return nil
	}
	repository := a.reference.Context()
	auth, err := authn.Resolve(ctx, authn.DefaultKeychain, repository)
	if err != nil {
		// The error of a malformed file could quote a password.
		return errors.New("the credentials for the registry cannot be read; check the pull Secret, or the Docker configuration and its credential helper")
	}
	a.anonymous = auth == authn.Anonymous
	// This transport sends the credentials only to the registry and to its token service. It also settles whether the registry speaks https.
	signedIn, err := transport.NewWithContext(ctx, repository.Registry, auth, a.base, []string{repository.Scope(transport.PullScope)})
	if refused, ok := errors.AsType[*transport.Error](err); ok {
		return a.explainStatus(refused.StatusCode, nil)
	} else if err != nil {
		return requestError(err)
	}
	a.client = &http.Client{Transport: roundTripper(func(r *http.Request) (*http.Response, error) {
		r = r.Clone(r.Context())
		r.Header.Set("Accept", strings.Join([]string{
			string(types.OCIManifestSchema1), string(types.OCIImageIndex), string(types.DockerManifestSchema2), string(types.DockerManifestList), "*/*;q=0.1",
		}, ", "))
		response, err := signedIn.RoundTrip(r)
		if refused, ok := errors.AsType[*transport.Error](err); ok {
			return nil, a.explainStatus(refused.StatusCode, nil) // The library's error quotes the token service's answer.
		}
		return response, err
	})}
	manifest, err := a.readManifest(ctx)
	if err != nil {
		return err
	}
	a.layers, err = layersByName(manifest)
	return err
}

func (a *artifact) url(kind, identifier string) string {
	repository := a.reference.Context()
	return fmt.Sprintf("%s://%s/v2/%s/%s/%s", repository.Scheme(), repository.RegistryStr(), repository.RepositoryStr(), kind, identifier)
}

// readManifest does not use the library's remote.Get, which reads up to 100 MiB and drops the headers that say how long a rate limit lasts.
func (a *artifact) readManifest(ctx context.Context) ([]byte, error) {
	response, err := send(ctx, a.client, http.MethodGet, a.url("manifests", a.reference.Identifier()), "")
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusNotFound {
		return nil, fmt.Errorf("the registry has no such repository, or no %q in it; correct the URI", a.reference.Identifier())
	} else if response.StatusCode != http.StatusOK {
		return nil, a.explain(response)
	}
	manifest, err := io.ReadAll(io.LimitReader(response.Body, maxManifestBytes+1))
	if err != nil {
		return nil, transientError{error: err}
	}
	if len(manifest) > maxManifestBytes {
		return nil, fmt.Errorf("the manifest is larger than the limit of %d MiB", maxManifestBytes>>20)
	}
	a.manifestDigest = fmt.Sprintf("sha256:%x", sha256.Sum256(manifest))
	if pinned, ok := a.reference.(name.Digest); ok && pinned.DigestStr() != a.manifestDigest {
		return nil, errors.New("the registry sent a manifest that does not have the URI's digest")
	}
	return manifest, nil
}

// layersByName parses a manifest. It returns nil with an error.
func layersByName(text []byte) (map[string]v1.Descriptor, error) {
	manifest, err := v1.ParseManifest(bytes.NewReader(text))
	if err != nil {
		return nil, errors.New("the manifest is malformed")
	}
	if manifest.MediaType.IsIndex() || manifest.Config.MediaType.IsConfig() || len(manifest.Layers) == 0 {
		return nil, errPacked
	}
	layers := map[string]v1.Descriptor{}
	for _, layer := range manifest.Layers {
		// ORAS gives a plain file the media type of a tar layer, so only ModelPack's types tell.
		kind, file := string(layer.MediaType), strings.TrimPrefix(cmp.Or(layer.Annotations[modelPackPath], layer.Annotations[orasPath]), "./")
		switch _, repeated := layers[file]; {
		case file == "", layer.Annotations[orasUnpack] == "true", strings.HasPrefix(kind, "application/vnd.cncf.model.") && !strings.HasSuffix(kind, ".raw"):
			return nil, errPacked
		case !fs.ValidPath(file) || file == ".":
			return nil, fmt.Errorf("a layer is named %.200q, which is not a path inside the model; push the files from the model's own folder", file)
		case repeated || layer.Size < 0 || layer.Digest.Hex == "":
			return nil, fmt.Errorf("the manifest lists the layer %.200q twice, or without a size or a digest", file)
		}
		layers[file] = layer
	}
	return layers, nil
}

func (a *artifact) List(ctx context.Context) (files []File, err error) {
	if _, err := withTimeout(stallTimeout, func(ctx context.Context) (struct{}, error) { return struct{}{}, a.resolve(ctx) })(ctx); err != nil {
		return nil, err
	}
	for _, file := range slices.Sorted(maps.Keys(a.layers)) {
		files = append(files, File{Name: file, Size: a.layers[file].Size})
	}
	return files, nil
}

func (a *artifact) layer(ctx context.Context, file string) (v1.Descriptor, error) {
	if err := a.resolve(ctx); err != nil {
		return v1.Descriptor{}, err
	}
	layer, found := a.layers[file]
	if !found {
		return layer, ErrNoSuchFile
	}
	return layer, nil
}

func (a *artifact) Size(ctx context.Context, file string) (int64, error) {
	layer, err := a.layer(ctx, file)
	return layer.Size, err
}

func (a *artifact) Read(ctx context.Context, file string, start, end int64) (Reply, error) {
	layer, err := a.layer(ctx, file)
	if err != nil {
		return Reply{}, err
	}
	response, err := send(ctx, a.client, http.MethodGet, a.url("blobs", layer.Digest.String()), byteRange(start, end))
	if err != nil {
		return Reply{}, err
	}
	return replyOf(response, a.explain)
}

func (a *artifact) explain(response *http.Response) error {
	return a.explainStatus(response.StatusCode, response.Header)
}

func (a *artifact) explainStatus(status int, header http.Header) error {
	registry := a.reference.Context().RegistryStr()
	switch {
	case status != http.StatusUnauthorized && status != http.StatusForbidden:
		return statusError(status, header)
	case a.anonymous:
		return fmt.Errorf("the registry needs credentials, and none were found for %s; give a pull Secret, or log in with docker or oras", registry)
	}
	return fmt.Errorf("the registry refuses the credentials for %s, or has no such repository; check the password, and the repository's name", registry)
}
