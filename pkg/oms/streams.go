package oms

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"slices"
	"unicode/utf8"
)

// OpenSignature is [Open] for a model that is yet to be downloaded to root. It takes the signature's
// content, and touches no file. The signature's name, opts.Signature, is relative to root.
func OpenSignature(root string, signature []byte, trust Trust, opts Options) (*Model, error) {
	name := cmp.Or(opts.Signature, DefaultSignature)
	trust, err := opts.adjust(trust)
	if err != nil {
		return nil, err
	}
	ignored, err := newIgnoreSet("", "", append(slices.Clone(opts.IgnorePaths), name))
	if err != nil {
		return nil, err
	}
	signed, err := openManifest(filepath.Join(root, name), bytes.NewReader(signature), int64(len(signature)), trust)
	if err != nil {
		return nil, err
	}
	return newModel(root, opts, signed, ignored)
}

// SignedFile is a file that a signature lists.
type SignedFile struct {
	// Name and Digest are as in an [Entry].
	Name, Digest string
	// Size is [AnySize] unless the file was signed in shards.
	Size int64
}

// Files returns the signed files, sorted by name.
func (m *Model) Files() []SignedFile {
	files := make([]SignedFile, len(m.signed.files))
	for i, file := range m.signed.files {
		files[i] = SignedFile{Name: file.name, Digest: file.digest, Size: AnySize}
		if m.signed.shards != nil {
			files[i].Size = m.signed.shards[i][len(m.signed.shards[i])-1].end
		}
	}
	return files
}

// CheckStream compares all that content yields with the signed file of that name. An error of content is returned as it is.
func (m *Model) CheckStream(name string, content io.Reader) error {
	differs := newError(ErrTampered, "file", m.displayPath(Entry{Name: name}), m.signed.wording.differs)
	for _, part := range m.signed.parts(name) {
		piece := content
		if part.span != wholeFile {
			piece = io.LimitReader(content, part.end-part.start)
		}
		if digest, _, err := hashStream(m.signed.hash, piece, nil); err != nil {
			return err
		} else if digest != part.digest {
			return differs
		}
	}
	return expectEnd(content, differs)
}

// expectEnd returns tooLong if content has another byte.
func expectEnd(content io.Reader, tooLong error) error {
	if extra, err := io.Copy(io.Discard, io.LimitReader(content, 1)); err != nil || extra == 0 {
		return err
	}
	return tooLong
}

// Stream is a file of a model that is not on disk.
type Stream struct {
	// Name is the file's path in the model, with slashes.
	Name string
	Size int64
	// Version is as [HashStore.Version] returns it.
	Version string
	// Open is called once.
	Open func(ctx context.Context) (io.ReadCloser, error)
}

// SignStreams is [SignWith] for a folder whose files are read from elsewhere. name is the model's name in the signature.
// opts.Signature is the file to write, if any. A file named [DefaultSignature] is left out. opts.CheckFile is not called.
func SignStreams(ctx context.Context, name string, files []Stream, signer Signer, opts SignOptions) (digest string, err error) {
	return sign(ctx, "", opts.Signature, signer, opts, func(opts SignOptions) (d draft, err error) {
		if d.ignored, err = newIgnoreSet("", "", append(slices.Clone(opts.IgnorePaths), DefaultSignature)); err != nil {
			return d, err
		}
		files, err := streamsToSign(name, files, d.ignored)
		for _, file := range files {
			d.versions = append(d.versions, [2]string{file.Name, file.Version})
		}
		d.name, d.hash = name, func() ([]resource, error) { return hashStreams(ctx, name, files, opts) }
		return d, err
	})
}

// streamsToSign returns the files that are not ignored, in the order of [listToSign].
func streamsToSign(model string, all []Stream, ignored ignoreSet) (files []Stream, err error) {
	for _, file := range all {
		if checkName(file.Name, false) != nil || !utf8.ValidString(file.Name) {
			return nil, fmt.Errorf("model %q has the file %.200q, which is not a path inside it", model, file.Name)
		}
		if !ignored.covers(file.Name) {
			files = append(files, file)
		}
	}
	switch {
	case len(files) == 0:
		return nil, newError(ErrNotFound, "model", model, errors.New("has no files to sign"))
	case len(files) > maxResources:
		return nil, fmt.Errorf("model %q has more files than the limit of %d", model, maxResources)
	}
	slices.SortFunc(files, func(a, b Stream) int { return compareNames(a.Name, b.Name) })
	return files, nil
}

// hashStreams reads each file once, from start to end, and hashes its shards one after another.
func hashStreams(ctx context.Context, model string, files []Stream, opts SignOptions) ([]resource, error) {
	var resources []resource
	var spans []span
	tasks, first := make([]task, len(files)), make([]int, len(files)+1)
	for i, file := range files {
		var err error
		if resources, spans, err = appendResources(resources, spans, model, file.Name, file.Size, opts); err != nil {
			return nil, err
		}
		tasks[i], first[i+1] = task{file: i, bytes: file.Size}, len(resources)
	}
	return resources, runTasks(ctx, tasks, opts.Workers, opts.Progress, func(ctx context.Context, t task, progress func(int64)) error {
		file := files[t.file]
		content, err := file.Open(ctx)
		if err != nil {
			return err
		}
		defer content.Close()
		resized := newError(ErrUnreadable, "file", path.Join(model, file.Name), errResized)
		for i := first[t.file]; i < first[t.file+1]; i++ {
			var read int64
			length := spans[i].length(file.Size)
			if resources[i].Digest, read, err = hashStream(opts.Hash, io.LimitReader(content, length), progress); err != nil {
				return err
			} else if read != length {
				return resized
			}
		}
		return expectEnd(content, resized)
	})
}
