package cli

import (
	"context"
	"crypto"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/spf13/pflag"

	"github.com/modelkeel/modelkeel/pkg/internal/source/fetch"
	"github.com/modelkeel/modelkeel/pkg/oms"
)

// remoteStreams is how many files are read at once. Each is hashed from start to end, so it has one connection.
const remoteStreams = 8

// remoteSignFlags are the flags of `sign` that apply only to a URI.
type remoteSignFlags struct {
	sourceFlags
	selection selectionFlags
	warnings  io.Writer
}

func (r *remoteSignFlags) add(flags *pflag.FlagSet) {
	r.sourceFlags.add(flags)
	r.selection.add(flags, "with a URI", "sign")
}

func (r *remoteSignFlags) areSet() bool {
	return r.insecure || r.caBundle != "" || r.selection.areSet()
}

// sign reads the chosen files from the source, and stores none of them.
func (r *remoteSignFlags) sign(ctx context.Context, uri string, key crypto.Signer, opts oms.SignOptions) (digest string, err error) {
	if opts.Signature == "" {
		return "", errors.New("a signature is not written to the source, so say with --signature which file to write")
	}
	if _, err := os.Stat(filepath.Dir(opts.Signature)); err != nil { // Reading the model may take hours.
		return "", fmt.Errorf("--signature: %w", err)
	}
	source, err := r.open(ctx, uri)
	if err != nil {
		return "", err
	}
	files, err := fetch.Select(ctx, source, r.selection.read(r.warnings))
	if err == nil {
		for _, file := range files {
			if file.IsFolder() {
				warnOfEmptyFolder(r.warnings, file.Name)
			}
		}
		files = slices.DeleteFunc(files, fetch.File.IsFolder)
		opts.Workers = remoteStreams
		digest, err = oms.SignStreams(ctx, path.Base(uri), fetch.Streams(source, files), key, opts)
	}
	if err != nil {
		return "", fmt.Errorf("signing %s: %w", uri, err)
	}
	return digest, nil
}
