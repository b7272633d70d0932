package fetch

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/modelkeel/modelkeel/pkg/internal/source/uri"
)

// maxManifestBytes is the limit that registries have too.
const maxManifestBytes = 4 << 20

// errNoManifest is matched by the error for a tag or a digest that the registry does not have.
var errNoManifest = errors.New("the registry has no such repository")

// loginError is the registry's refusal of one login.
type loginError struct{ error }

// artifact is an OCI artifact with one file in each layer.
type artifact struct {
	reference name.Reference
	opts      Options
	base      http.RoundTripper

	// The first request sets these.
	mu             sync.Mutex
	client         *http.Client
	layers         map[string]v1.Descriptor
	manifest       []byte
	manifestDigest string
	login          login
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
	return &artifact{reference: reference, opts: opts, base: base}, err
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
	manifest, err := a.readWithEachLogin(ctx)
	if err != nil {
		return err
	}
	a.manifest, a.manifestDigest = manifest, DigestOf(manifest)
	a.layers, err = layersByName(manifest, a.reference.Context().Name())
	return err
}

// readWithEachLogin returns the URI's manifest, and stays signed in with the first credentials that may read it.
func (a *artifact) readWithEachLogin(ctx context.Context) (manifest []byte, refusal error) {
	for login, err := range a.opts.logins(ctx, a.reference.Context()) {
		if err != nil {
			return nil, err
		}
		a.login = login
		if err = a.signIn(ctx); err == nil {
			manifest, err = a.readManifest(ctx, a.reference.Identifier())
		}
		// Some registries hide a repository from a user who may not read it.
		if !errors.Is(err, errNoManifest) && !errors.As(err, new(loginError)) {
			return manifest, err
		}
		if !errors.Is(refusal, errNoManifest) { // Credentials that were accepted say more than a later pair that is not.
			refusal = err
		}
	}
	return nil, refusal
}

// signIn sets the client.
func (a *artifact) signIn(ctx context.Context) error {
	repository := a.reference.Context()
	// This transport sends the credentials only to the registry and to its token service. It also settles whether the registry speaks https.
	signedIn, err := transport.NewWithContext(ctx, repository.Registry, a.login.auth, a.base, []string{repository.Scope(transport.PullScope)})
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
	return nil
}

func (a *artifact) url(kind, identifier string) string {
	repository := a.reference.Context()
	return fmt.Sprintf("%s://%s/v2/%s/%s/%s", repository.Scheme(), repository.RegistryStr(), repository.RepositoryStr(), kind, identifier)
}

// readManifest requests the manifest of a tag or a digest, once the client is signed in.
// It does not use the library's remote.Get, which reads up to 100 MiB and drops the headers that say how long a rate limit lasts.
func (a *artifact) readManifest(ctx context.Context, identifier string) ([]byte, error) {
	response, err := send(ctx, a.client, http.MethodGet, a.url("manifests", identifier), "")
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusNotFound {
		return nil, fmt.Errorf("%w, or no %q in it; correct the URI", errNoManifest, identifier)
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
	if isDigest := strings.Contains(identifier, ":"); isDigest && identifier != DigestOf(manifest) {
		return nil, errors.New("the registry sent a manifest that does not have the URI's digest")
	}
	return manifest, nil
}

// DigestOf returns the name under which a registry keeps a manifest.
func DigestOf(manifest []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(manifest)) }

func (a *artifact) List(ctx context.Context) (files []File, err error) {
	if _, err := withTimeout(stallTimeout, func(ctx context.Context) (struct{}, error) { return struct{}{}, a.resolve(ctx) })(ctx); err != nil {
		return nil, err
	}
	for _, file := range slices.Sorted(maps.Keys(a.layers)) {
		layer := a.layers[file]
		listed := File{Name: file, Size: layer.Size, Tag: layer.Digest.String()}
		if layer.Digest.Algorithm == "sha256" {
			listed.SHA256 = layer.Digest.Hex
		}
		files = append(files, listed)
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
	if status == http.StatusUnauthorized || status == http.StatusForbidden {
		return loginError{a.login.refusal}
	}
	return statusError(status, header)
}
