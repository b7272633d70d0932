package fetch

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"slices"

	"github.com/modelkeel/modelkeel/pkg/oms"
)

// Stat returns a file of a source.
func Stat(ctx context.Context, source Source, name string) (File, error) {
	size, err := retry(ctx, withTimeout(source.timeouts().metadata, func(ctx context.Context) (int64, error) { return source.Size(ctx, name) }))
	return File{Name: name, Size: size}, SourceError(err, fmt.Sprintf("looking for %.200q", name))
}

// List returns every file of a source.
func List(ctx context.Context, source Source) ([]File, error) {
	files, err := retry(ctx, source.List)
	return files, SourceError(err, "listing the files")
}

// Streams returns files of a source as [oms.SignStreams] takes them. None of their bytes is stored.
func Streams(source Source, address string, files []File) (streams []oms.Stream) {
	_, onWeb := source.(webFolder) // A web server's tag is often made of only the size and the mtime.
	for _, file := range files {
		var version string
		if file.Tag != "" && !onWeb {
			version = fmt.Sprintln(address, file.Size, file.Tag)
		}
		streams = append(streams, oms.Stream{Name: file.Name, Size: file.Size, Version: version, Open: func(ctx context.Context) (io.ReadCloser, error) {
			content := &stream{ctx: ctx, source: source, file: file, end: file.Size}
			if file.SHA256 == "" {
				return content, nil
			}
			return &checkedStream{content, sha256.New()}, nil
		}})
	}
	return streams
}

// checkedStream fails at its end unless the file has the hash that its source lists. A manifest's digest covers that list.
type checkedStream struct {
	*stream
	sum hash.Hash
}

func (c *checkedStream) Read(p []byte) (int, error) {
	n, err := c.stream.Read(p)
	c.sum.Write(p[:n])
	if errors.Is(err, io.EOF) && hex.EncodeToString(c.sum.Sum(nil)) != c.file.SHA256 {
		return n, notAsListed(c.file.Name)
	}
	return n, err
}

func notAsListed(name string) error {
	return tamperedError(fmt.Sprintf("file %.200q does not have the hash that the source lists for it", name))
}

// ErrNoSignature is matched by the error for a source that lacks its signature.
var ErrNoSignature = errors.New("the source has no signature")

// Signature returns a signature that accept takes: the source's file of that name, or else one that is attached to it in a registry.
func Signature(ctx context.Context, source Source, name string, accept func(signature []byte) error) ([]byte, error) {
	signature, err := signatureFile(ctx, source, name)
	isAbsent := errors.Is(err, ErrNoSignature)
	if err != nil && !isAbsent {
		return nil, err
	}
	if !isAbsent {
		err = accept(signature)
	}
	a, inRegistry := source.(*artifact)
	if err == nil || !inRegistry {
		return signature, err
	}
	signature, refusals, lookupErr := a.attachedSignature(ctx, accept)
	switch {
	case signature != nil:
		return signature, nil
	case !isAbsent:
		return nil, err
	case lookupErr != nil:
		return nil, lookupErr
	case len(refusals) == 0:
		return nil, fmt.Errorf("%w, and none is attached to it", err)
	}
	// A signature of the right signer says more than one of another.
	telling := max(0, slices.IndexFunc(refusals, func(err error) bool { return !errors.Is(err, oms.ErrSignatureInvalid) }))
	return nil, fmt.Errorf("no attached signature is accepted (%d tried): %w", len(refusals), refusals[telling])
}

func signatureFile(ctx context.Context, source Source, name string) ([]byte, error) {
	file, err := Stat(ctx, source, name)
	switch {
	case errors.Is(err, ErrNoSuchFile):
		return nil, fmt.Errorf("%w %q", ErrNoSignature, name)
	case err != nil:
		return nil, err
	case file.Size > oms.MaxSignatureBytes:
		return nil, fmt.Errorf("%w: %q is larger than the limit of %d MiB", oms.ErrSignatureInvalid, name, oms.MaxSignatureBytes>>20)
	}
	content := &stream{ctx: ctx, source: source, file: file, end: file.Size}
	defer content.Close()
	return io.ReadAll(content)
}
