package oms

import (
	"cmp"
	"context"
	"crypto"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"
)

// SignOptions adjust signing.
type SignOptions struct {
	// Signature is the file to write, as [SignaturePath] reads it.
	Signature string
	// IgnorePaths are literal paths, relative to the model, that are left out with all below
	// them. The signature records them, so verifiers ignore them too.
	IgnorePaths []string
	// AllowSymlinks follows links in the model, and lets verifiers do so.
	AllowSymlinks bool
	// Workers is how many files are hashed at once. The default is one for each core.
	Workers int
}

// Sign signs the model at path, a folder or a single file, with an ECDSA key.
// It writes the signature and returns the model's digest. An earlier signature
// of it is replaced in one step; any other file in its place is left alone.
func Sign(ctx context.Context, path string, key crypto.Signer, opts SignOptions) (digest string, err error) {
	public, err := newPublicKey(key.Public())
	if err != nil {
		return "", err
	}
	output := SignaturePath(path, opts.Signature)
	if err := checkReplaceable(output, path); err != nil {
		return "", err
	}
	s, digest, err := describe(ctx, path, output, opts)
	if err != nil {
		return "", err
	}
	data, err := seal(s, key, public)
	if err != nil {
		return "", err
	}
	if err := replaceFile(output, data); err != nil {
		return "", fmt.Errorf("writing the signature %q: %w", output, err)
	}
	return digest, nil
}

// describe hashes the model into the statement that is signed.
func describe(ctx context.Context, root, output string, opts SignOptions) (*statement, string, error) {
	ignored, err := newIgnoreSet(root, output, opts.IgnorePaths)
	if err != nil {
		return nil, "", err
	}
	t := &tree{root: root, allowSymlinks: opts.AllowSymlinks, skip: ignored.covers}
	files, err := listToSign(ctx, t)
	if err != nil {
		return nil, "", err
	}
	p := predicate{
		Resources: make([]resource, len(files)),
		Serialization: serialization{
			Method: methodFiles, HashType: hashSHA256,
			AllowSymlinks: opts.AllowSymlinks, IgnorePaths: slices.Sorted(maps.Keys(ignored)),
		},
	}
	err = eachFile(ctx, files, opts.Workers, func(ctx context.Context, i int) error {
		digest, err := hashFile(ctx, files[i].Path, nil)
		if err != nil {
			return cmp.Or(ctx.Err(), error(accessFault(ErrUnreadable, "file", t.shown(files[i].Name), err)))
		}
		p.Resources[i] = resource{Name: files[i].Name, Digest: digest, Algorithm: hashSHA256}
		return nil
	})
	if err != nil {
		return nil, "", err
	}
	m, err := newManifest(p)
	if err != nil {
		return nil, "", fmt.Errorf("the signature %w", err)
	}
	absolute, err := filepath.Abs(root)
	if err != nil {
		return nil, "", err
	}
	model := subject{Name: filepath.Base(absolute)}
	model.Digest.SHA256 = strings.TrimPrefix(m.digest, "sha256:")
	return &statement{Type: statementType, Subject: []subject{model}, PredicateType: predicateType, Predicate: p}, m.digest, nil
}

// listToSign returns the files in the order of model_signing: by path component.
func listToSign(ctx context.Context, t *tree) ([]Entry, error) {
	var files []Entry
	t.visit = func(e Entry, _ bool) error {
		switch {
		case e.Info.IsDir():
			return nil
		case !e.Info.Mode().IsRegular():
			return fault(ErrUnreadable, "file", t.shown(e.Name), errNotRegular)
		case !utf8.ValidString(e.Name):
			return fmt.Errorf("the name of %q is not UTF-8, so a signature cannot hold it", t.shown(e.Name))
		case len(files) == maxResources:
			return fmt.Errorf("model %q has more files than the limit of %d", t.root, maxResources)
		}
		files = append(files, e)
		return nil
	}
	if err := t.walk(ctx); err != nil {
		return nil, err
	}
	if len(files) == 0 {
		return nil, fault(ErrNotFound, "model", t.root, errors.New("has no files to sign"))
	}
	return files, nil
}

func seal(s *statement, key crypto.Signer, public publicKey) ([]byte, error) {
	payload, err := json.MarshalIndent(s, "", "  ")
	if err != nil {
		return nil, err
	}
	b := bundle{MediaType: bundleMediaType, Envelope: envelope{Payload: payload, PayloadType: payloadType}}
	b.Material.PublicKey.Hint = public.hint
	b.Material.TlogEntries = []struct{}{}
	sig, err := key.Sign(rand.Reader, b.Envelope.digest(public.hash), public.hash)
	if err != nil {
		return nil, fmt.Errorf("signing: %w", err)
	}
	b.Envelope.Signatures = []signature{{Sig: sig}}
	data, err := json.Marshal(b)
	if len(data) > maxSignatureBytes {
		return nil, fmt.Errorf("the signature would be larger than the limit of %d MiB", maxSignatureBytes>>20)
	}
	return data, err
}

// checkReplaceable keeps a slip in the signature's path from destroying weights,
// a key, or the signature of another model in the same folder.
func checkReplaceable(path, model string) error {
	data, err := readSignature(path, nil)
	if absent(err) || err == nil && len(data) == 0 {
		return nil
	}
	if err != nil {
		return accessFault(ErrUnreadable, "signature", path, err)
	}
	var old bundle
	var says statement
	if json.Unmarshal(data, &old) != nil || json.Unmarshal(old.Envelope.Payload, &says) != nil || len(says.Subject) == 0 {
		return fmt.Errorf("%q exists and is not a signature; remove it, or write the signature elsewhere", path)
	}
	// A folder may have been renamed since, so only a single file is told by its name.
	info, err := os.Stat(model)
	isFile := err == nil && !info.IsDir()
	wasFile := len(says.Predicate.Resources) == 1 && says.Predicate.Resources[0].Name == "."
	if isFile != wasFile || isFile && says.Subject[0].Name != filepath.Base(model) {
		return fmt.Errorf("%q is the signature of another model, %.200q; remove it, or write this signature elsewhere", path, says.Subject[0].Name)
	}
	return nil
}

func replaceFile(path string, data []byte) error {
	f, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	_, err = f.Write(data)
	// A signature is public, and the pods that read it run as other users.
	if err := errors.Join(err, f.Chmod(0o644), f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), path)
}
