// Package fetch downloads a model from the Hugging Face Hub, an object store, an OCI registry or a web server, and verifies it on the way.
//
// The signature comes first. Only the files that it lists are requested, and a file gets its name only after its hash has matched.
// An unsigned model's files come from the source's list, and get their names only after the caller has accepted their hashes.
// Credentials and proxies come from the environment, as they do for each source's own tools. No error holds a credential or a signed URL.
package fetch

import (
	"context"
	"crypto/x509"
	"errors"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/modelkeel/modelkeel/pkg/internal/source/uri"
)

// Source is one version of a remote folder. It resolves a branch or a tag once, at its first request.
// It makes each request only once: its callers retry. It is safe for concurrent use.
type Source interface {
	// List returns every file, for signing and for an unsigned model. Read then gives that version of a file, or fails.
	List(ctx context.Context) ([]File, error)
	// Size returns the size of a file, or an error that matches [ErrNoSuchFile].
	Size(ctx context.Context, name string) (int64, error)
	// Read requests the bytes of a file from start up to end.
	Read(ctx context.Context, name string, start, end int64) (Reply, error)
	// Version returns the commit or the manifest's digest that the first request has found, for [uri.URI.At].
	// It is empty for a source whose earlier versions cannot be fetched.
	Version() string
	timeouts() timeouts
}

// File is a file of a source.
type File struct {
	// Name ends in a slash for an object that only marks a folder.
	Name string
	Size int64
	// SHA256 is the hash that the source announces in its list, in lower-case hex, or empty.
	SHA256 string
	// Tag changes whenever the content does, like an ETag. It is empty if the source has none.
	Tag string
}

// Reply is the answer to a request for a range.
type Reply struct {
	Body io.ReadCloser
	// IsWhole is true if the source has ignored the range, and sends the whole file. Otherwise ContentRange is that header.
	IsWhole      bool
	ContentRange string
}

// Options say how to reach a source.
type Options struct {
	// Insecure allows plain http. It does not turn off the check of a certificate.
	Insecure bool
	// CABundle has certificates in PEM that are trusted beside the system's.
	CABundle []byte
}

// Open returns the source at a URI. It makes no request.
func Open(ctx context.Context, from uri.URI, opts Options) (Source, error) {
	if err := checkProxies(); err != nil {
		return nil, err
	}
	switch from.Scheme {
	case uri.HuggingFace:
		return newHuggingFace(from, opts)
	case uri.S3:
		return newBucket(ctx, from, opts, newS3Store)
	case uri.GCS:
		return newBucket(ctx, from, opts, newGoogleStore)
	case uri.Azure:
		return newBucket(ctx, from, opts, newAzureStore)
	case uri.OCI:
		return newArtifact(from, opts)
	}
	return newWebFolder(from, opts)
}

// CheckCABundle returns an error unless a bundle is empty or has a certificate.
func CheckCABundle(bundle []byte) error {
	if len(bundle) > 0 && !x509.NewCertPool().AppendCertsFromPEM([]byte(DecodeText(bundle))) {
		return errors.New("the CA bundle has no certificate in PEM")
	}
	return nil
}

// DecodeText returns a token or a certificate as an editor or a shell has saved it, without its byte order mark and its last line break.
func DecodeText(data []byte) string {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // Its reader refuses what is not text.
	return strings.TrimSpace(string(text))
}
