package oms

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// DefaultSignature is the name of a model's signature unless another is given.
const DefaultSignature = "model.sig"

// Options adjust verification. The zero value is the strictest check of an unpinned model.
type Options struct {
	// Signature is the signature file, as [SignaturePath] reads it.
	Signature string
	// Digest pins the model, as "sha256:<hex>". Without it any model of the signer passes.
	Digest string
	// AllowExpiredCertificate accepts a certificate chain that was valid when its leaf was issued.
	// It needs Digest, which then vouches for the content. It has no effect on other kinds of signer.
	AllowExpiredCertificate bool
	// IgnorePaths are literal paths, relative to the model, at and below which unsigned files
	// may lie. A file that the signature lists is checked all the same.
	IgnorePaths []string
	// IgnoreUnsignedFiles lets unsigned files lie anywhere.
	IgnoreUnsignedFiles bool
	// AllowSymlinks follows links in the model, though the signature does not allow them.
	AllowSymlinks bool
	// Workers is how many files or shards [Verify] hashes at once. The default is one for each core.
	Workers int
	// Progress, if set, is told by [Verify] how many of the model's bytes are hashed. Calls do not overlap.
	Progress func(done, total int64)

	// Within, if set, confines links: it must accept every absolute path that one leads through.
	Within func(path string) bool
	// Projected, if set, says which folders may be laid out like a Kubernetes ConfigMap volume,
	// with each name a link through "..data". By default any may.
	Projected func(dir string) bool
}

// SignaturePath returns where a model's signature lies. A relative signature
// is relative to the model's folder or, for a single file, to the folder that
// it lies in. An empty one is [DefaultSignature].
func SignaturePath(model, signature string) string {
	if filepath.IsAbs(signature) {
		return signature
	}
	if info, err := os.Stat(model); err == nil && !info.IsDir() {
		model = filepath.Dir(model)
	}
	return filepath.Join(model, cmp.Or(signature, DefaultSignature))
}

// Verify checks the model at path, a folder or a single file, against its
// signature and returns its digest. A model that does not verify gives an
// [*Error]; any other error is a bad option or the context's.
// Verify stops at the first problem; [VerifyAll] lists them all.
func Verify(ctx context.Context, path string, trust Trust, opts Options) (digest string, err error) {
	model, err := Open(path, trust, opts)
	if err != nil {
		return "", err
	}
	if err := model.verify(ctx, stopAtFirstError); err != nil {
		return "", err
	}
	return model.Digest(), nil
}

// Model is a model whose signature is trusted and whose files are yet to be
// checked. It is safe for concurrent use.
type Model struct {
	root    string
	opts    Options
	signed  *manifest
	ignored ignoreSet
}

// Open reads and authenticates the signature of the model at root. It reads
// none of the model's files: the model is verified only once [Model.Walk] has
// succeeded and [Model.Check] has for each file.
func Open(root string, trust Trust, opts Options) (*Model, error) {
	trust, err := opts.adjust(trust)
	if err != nil {
		return nil, err
	}
	signature := SignaturePath(root, opts.Signature)
	ignored, err := newIgnoreSet(root, signature, opts.IgnorePaths)
	if err != nil {
		return nil, err
	}
	top, err := findModel(root, resolver{within: opts.Within})
	if err != nil {
		return nil, err
	}
	if isEmptyFolder(top) {
		return nil, newError(ErrNotFound, "model", root, errors.New("is an empty folder"))
	}
	signed, err := readManifest(signature, trust, resolver{within: opts.Within})
	if err != nil {
		return nil, err
	}
	return newModel(root, opts, signed, ignored)
}

// adjust returns the trust that the options make of the given one.
func (opts Options) adjust(trust Trust) (Trust, error) {
	switch {
	case trust == nil:
		return nil, errors.New("no signer is trusted")
	case !opts.AllowExpiredCertificate:
		return trust, nil
	case opts.Digest == "":
		return nil, errors.New("an expired certificate can be allowed only for a model that is pinned by its digest")
	}
	return allowingExpired(trust), nil
}

// newModel checks the pin of an authenticated signature.
func newModel(root string, opts Options, signed *manifest, ignored ignoreSet) (*Model, error) {
	if opts.Digest != "" && !strings.EqualFold(opts.Digest, signed.digest) {
		return nil, newError(ErrTampered, "model", root,
			fmt.Errorf("%s %s, not the pinned %.80s", signed.wording.hasDigest, signed.digest, opts.Digest))
	}
	for _, name := range signed.IgnorePaths {
		ignored[path.Clean(name)] = true
	}
	return &Model{root: root, opts: opts, signed: signed, ignored: ignored}, nil
}

// Digest returns the model digest that was signed, as "sha256:<hex>".
func (m *Model) Digest() string { return m.signed.digest }

// Signer says who made the signature: a certificate's subject, a keyless signer's identity, or
// "key " and the key's fingerprint. The fingerprint is the SHA-256 of the public key's PEM, in hex.
func (m *Model) Signer() string { return m.signed.signer }

// Expiry returns when the signature stops verifying, or the zero value if it never does.
// A program that keeps the Model must [Open] it again then.
func (m *Model) Expiry() Expiry { return m.signed.expiry }

// Walk compares the model's file names with the signature, without reading a file. It calls visit for each signed
// file, and for each folder before it is listed, and stops at the first file that is unsigned, missing or irregular.
// A signature of shards cannot list an empty file, so there any empty file counts as signed.
//
// through may be nil. A program that watches the model uses it to learn each absolute path on the way to the model, and
// on the way through each link in the model, before Walk looks at that path. Walk may name a path more than once.
func (m *Model) Walk(ctx context.Context, visit func(Entry), through func(path string)) error {
	return m.walk(ctx, visit, through, stopAtFirstError)
}

func (m *Model) walk(ctx context.Context, visit func(Entry), through func(path string), onError errorHandler) error {
	// A signed file is missing unless it was found, or an error has already been reported for it or its folder.
	accounted := make([]bool, len(m.signed.files))
	t := &tree{
		root:          m.root,
		links:         resolver{within: m.opts.Within, through: through},
		allowSymlinks: m.opts.AllowSymlinks || m.signed.AllowSymlinks,
		projected:     m.opts.Projected,
		skip:          m.Ignores,
	}
	t.visit = func(e Entry, linked bool) error {
		if i, found := m.describeEntry(&e); found {
			accounted[i] = true
		}
		if err := m.checkEntry(e, linked); err != nil {
			return err
		}
		visit(e)
		return nil
	}
	t.onError = func(name string, err error) error {
		if i, found := m.signed.find(name); found {
			accounted[i] = true
		}
		if !errors.Is(err, ErrUnsigned) {
			for i, end := m.signed.below(name); i < end; i++ {
				accounted[i] = true
			}
		}
		return onError(err)
	}
	if err := t.walk(ctx); err != nil {
		return err
	}
	for i, file := range m.signed.files {
		if accounted[i] {
			continue
		}
		if err := onError(newError(ErrTampered, "file", t.displayPath(file.name), m.signed.wording.missing)); err != nil {
			return err
		}
	}
	return nil
}

// describeEntry sets the entry's Digest and Parts, and returns its index among the signed files if it is one.
func (m *Model) describeEntry(e *Entry) (index int, found bool) {
	name := e.Name
	if !e.Info.IsDir() {
		name = m.signedName(name)
	}
	index, found = m.signed.find(name)
	switch {
	case found:
		file := m.signed.files[index]
		e.Digest, e.Parts = file.digest, 1
		if e.Name == file.name {
			e.Name = file.name // A caller that keeps the entry then shares the manifest's copy of the string.
		}
		if m.signed.shards != nil {
			e.Parts = len(m.signed.shards[index])
		}
	case m.signed.shards != nil && e.Name != "." && e.Info.Mode().IsRegular() && e.Info.Size() == 0:
		e.Digest, e.Parts = "empty", 1
	}
	return index, found
}

// Ignores reports whether anything may lie at a name in the model, which is spelled as in an [Entry].
func (m *Model) Ignores(name string) bool {
	ignored := m.opts.IgnoreUnsignedFiles || m.ignored.covers(name)
	return ignored && !m.signed.hasFile(name) && !m.signed.hasFolder(name)
}

// signedName allows for the two names of a single-file model: "." from
// model_signing, and the file's base name in the specification.
func (m *Model) signedName(file string) string {
	if file == "." && !m.signed.hasFile(".") {
		return filepath.Base(m.root)
	}
	return file
}

// checkEntry returns an error unless the signature allows an entry of this name and type.
func (m *Model) checkEntry(e Entry, linked bool) error {
	switch {
	case e.Name == "." && !e.Info.IsDir() && len(m.signed.files) > 1:
		return newError(ErrTampered, "model", m.displayPath(e), m.signed.wording.notAFolder)
	case e.Name == "." && e.Info.IsDir() && e.Digest != "":
		return newError(ErrTampered, "model", m.displayPath(e), errors.New("is a folder, but a single file was signed"))
	case e.Digest != "" && !e.Info.Mode().IsRegular():
		return newError(ErrTampered, "file", m.displayPath(e), errNotRegular)
	case e.Digest != "":
		return nil
	case e.Info.IsDir() && (!linked || m.signed.hasFolder(e.Name)):
		// A link to a folder is followed only if signed files lie below it. That bounds the walk.
		return nil
	}
	return m.unsignedError(e)
}

func (m *Model) unsignedError(e Entry) error {
	return newError(ErrUnsigned, "file", m.displayPath(e), m.signed.wording.unlisted)
}

func (m *Model) displayPath(e Entry) string { return filepath.Join(m.root, filepath.FromSlash(e.Name)) }

func (m *Model) partsOf(file Entry) []shard { return m.signed.parts(m.signedName(file.Name)) }

// Check hashes a file that [Model.Walk] visited and compares it with the
// signature. Of the entry it needs only Name and Path. If progress is not nil,
// it is told the size of each piece read.
func (m *Model) Check(ctx context.Context, file Entry, progress func(bytes int64)) error {
	for part := range m.partsOf(file) {
		if err := m.CheckPart(ctx, file, part, AnySize, progress); err != nil {
			return err
		}
	}
	return nil
}

// AnySize stands for a size that is not known.
const AnySize int64 = -1

// CheckPart is [Model.Check] for one of the entry's Parts, counted from 0, so that several cores can share a file.
// size is [AnySize], or the size that the file had when it last verified with the same Digest.
// A file of another size fails without being read, and no more than that size is ever read.
func (m *Model) CheckPart(ctx context.Context, file Entry, part int, size int64, progress func(bytes int64)) error {
	parts := m.partsOf(file)
	if part < 0 || part >= len(parts) {
		return fmt.Errorf("file %q has no part %d", m.displayPath(file), part)
	}
	if last := parts[len(parts)-1]; last.span != wholeFile {
		size = last.end
	}
	digest, err := hashPart(ctx, m.signed.hash, file.Path, parts[part].span, size, progress)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, errResized) && !m.signed.hasFile(m.signedName(file.Name)):
		return m.unsignedError(file)
	case err != nil:
		return accessError(ErrTampered, "file", m.displayPath(file), err)
	case digest != parts[part].digest:
		return newError(ErrTampered, "file", m.displayPath(file), m.signed.wording.differs)
	}
	return nil
}
