package fetch

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/modelkeel/modelkeel/pkg/oms"
)

// Stat returns a file of a source.
func Stat(ctx context.Context, source Source, name string) (File, error) {
	size, err := retry(ctx, withTimeout(source.timeouts().metadata, func(ctx context.Context) (int64, error) { return source.Size(ctx, name) }))
	return File{Name: name, Size: size}, sourceError(err, fmt.Sprintf("looking for %.200q", name))
}

// List returns every file of a source.
func List(ctx context.Context, source Source) ([]File, error) {
	files, err := retry(ctx, source.List)
	return files, sourceError(err, "listing the files")
}

// Streams returns files of a source as [oms.SignStreams] takes them. None of their bytes is stored.
func Streams(source Source, files []File) (streams []oms.Stream) {
	for _, file := range files {
		streams = append(streams, oms.Stream{Name: file.Name, Size: file.Size, Open: func(ctx context.Context) (io.ReadCloser, error) {
			return &stream{ctx: ctx, source: source, file: file, end: file.Size}, nil
		}})
	}
	return streams
}

// ErrNoSignature is matched by the error for a source that lacks its signature.
var ErrNoSignature = errors.New("the source has no signature")

// Signature downloads a source's signature.
func Signature(ctx context.Context, source Source, name string) ([]byte, error) {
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
