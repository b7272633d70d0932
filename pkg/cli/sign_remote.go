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
	"strings"

	"github.com/spf13/pflag"

	"github.com/modelkeel/modelkeel/pkg/internal/source/fetch"
	"github.com/modelkeel/modelkeel/pkg/oms"
)

// remoteStreams is how many files are read at once. Each is hashed from start to end, so it has one connection.
const remoteStreams = 8

// remoteSignFlags are the flags of `sign` that apply only to a URI.
type remoteSignFlags struct {
	sourceFlags
	include, exclude []string
	warnings         io.Writer
}

func (r *remoteSignFlags) add(flags *pflag.FlagSet) {
	r.sourceFlags.add(flags)
	flags.StringArrayVar(&r.include, "include", nil, "with a URI: sign only the files that match this `pattern`, such as '*.safetensors'; may be repeated")
	flags.StringArrayVar(&r.exclude, "exclude", nil, "with a URI: leave out the files that match this `pattern`; may be repeated")
}

func (r *remoteSignFlags) areSet() bool {
	return r.insecure || r.caBundle != "" || len(r.include)+len(r.exclude) > 0
}

// sign reads the chosen files from the source, and stores none of them.
func (r *remoteSignFlags) sign(ctx context.Context, uri string, key crypto.Signer, opts oms.SignOptions) (digest string, err error) {
	if opts.Signature == "" {
		return "", errors.New("a signature is not written to the source, so say with --signature which file to write")
	}
	if _, err := os.Stat(filepath.Dir(opts.Signature)); err != nil { // Reading the model may take hours.
		return "", fmt.Errorf("--signature: %w", err)
	}
	for _, pattern := range slices.Concat(r.include, r.exclude) {
		if _, err := path.Match(pattern, ""); err != nil {
			return "", fmt.Errorf("the pattern %q is malformed", pattern)
		}
	}
	source, err := r.open(ctx, uri)
	if err != nil {
		return "", err
	}
	files, err := r.chooseFiles(ctx, source)
	if err == nil {
		opts.Workers = remoteStreams
		digest, err = oms.SignStreams(ctx, path.Base(uri), fetch.Streams(source, files), key, opts)
	}
	if err != nil {
		return "", fmt.Errorf("signing %s: %w", uri, err)
	}
	return digest, nil
}

func (r *remoteSignFlags) chooseFiles(ctx context.Context, source fetch.Source) ([]fetch.File, error) {
	files, err := fetch.List(ctx, source)
	if errors.Is(err, fetch.ErrCannotList) {
		files, err = r.namedFiles(ctx, source)
	}
	if err != nil {
		return nil, err
	}
	// A misspelt pattern would otherwise leave the weights unsigned, and so unfetched.
	for _, pattern := range r.include {
		if !slices.ContainsFunc(files, func(f fetch.File) bool { return matches(pattern, f.Name) }) {
			return nil, fmt.Errorf("--include %q matches no file", pattern)
		}
	}
	for _, pattern := range r.exclude {
		if !slices.ContainsFunc(files, func(f fetch.File) bool { return matches(pattern, f.Name) }) {
			fmt.Fprintf(r.warnings, "warning: --exclude %q matches no file\n", pattern)
		}
	}
	return slices.DeleteFunc(files, func(f fetch.File) bool {
		matching := func(pattern string) bool { return matches(pattern, f.Name) }
		return len(r.include) > 0 && !slices.ContainsFunc(r.include, matching) || slices.ContainsFunc(r.exclude, matching)
	}), nil
}

func (r *remoteSignFlags) namedFiles(ctx context.Context, source fetch.Source) (files []fetch.File, err error) {
	if len(r.include) == 0 || slices.ContainsFunc(r.include, func(name string) bool { return strings.ContainsAny(name, "*?[") }) {
		return nil, fmt.Errorf("%w, so name each file with --include, without wildcards", fetch.ErrCannotList)
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(r.include))) {
		file, err := fetch.Stat(ctx, source, name)
		if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	return files, nil
}

// matches reports whether a pattern matches a file or one of its folders. A pattern without a slash may match at any depth.
func matches(pattern, name string) bool {
	pattern = strings.TrimSuffix(pattern, "/")
	for ; name != "." && name != "/"; name = path.Dir(name) {
		candidate := name
		if !strings.Contains(pattern, "/") {
			candidate = path.Base(name)
		}
		if matched, _ := path.Match(pattern, candidate); matched { // The pattern has been checked.
			return true
		}
	}
	return false
}
