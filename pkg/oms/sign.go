package oms

import (
	"cmp"
	"context"
	"crypto"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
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
	// Hash is that of the files. The default is [SHA256].
	Hash Hash
	// ShardSize, unless 0, has each file hashed in shards of so many bytes, which several cores can verify at once.
	ShardSize int64
	// CheckFile, if set, is called for each file that is to be signed, before any is read. An error
	// from it stops the signing, for example to keep a secret out of the model.
	CheckFile func(Entry) error
	// EmptyFolder, if set, is told of each empty folder, which a signature cannot list.
	EmptyFolder func(name string)
	// Workers is how many files or shards are hashed at once. The default is one for each core.
	Workers int
	// Progress, if set, is told how many of the model's bytes are hashed. Calls do not overlap.
	Progress func(done, total int64)
}

// Sign signs the model at path, a folder or a single file, with an ECDSA key.
// It writes the signature and returns the model's digest. An earlier signature
// of it is replaced in one step; any other file in its place is left alone.
func Sign(ctx context.Context, path string, key crypto.Signer, opts SignOptions) (digest string, err error) {
	output := SignaturePath(path, opts.Signature)
	return sign(path, output, key, opts, func(opts SignOptions) (*statement, string, error) { return buildStatement(ctx, path, output, opts) })
}

// sign signs the statement that build makes, and writes the result to output. path is empty for a model that is not on disk.
func sign(path, output string, key crypto.Signer, opts SignOptions, build func(SignOptions) (*statement, string, error)) (string, error) {
	public, err := newPublicKey(key.Public())
	if err != nil {
		return "", err
	}
	opts.Hash = cmp.Or(opts.Hash, SHA256)
	switch {
	case hashes[opts.Hash] == nil:
		return "", fmt.Errorf("the hash %q is none of %s", opts.Hash, hashNames)
	case opts.ShardSize < 0 || opts.ShardSize > maxShardSize:
		return "", fmt.Errorf("the shard size %d is not from 1 to %d", opts.ShardSize, maxShardSize)
	}
	if err := checkReplaceable(output, path); err != nil {
		return "", err
	}
	s, digest, err := build(opts)
	if err != nil {
		return "", err
	}
	data, err := signStatement(s, key, public)
	if err != nil {
		return "", err
	}
	if err := replaceSignature(path, output, data); err != nil {
		return "", fmt.Errorf("writing the signature %q: %w", output, err)
	}
	return digest, nil
}

func signStatement(s *statement, key crypto.Signer, public publicKey) ([]byte, error) {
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
	if len(data) > MaxSignatureBytes {
		return nil, fmt.Errorf("the signature would be larger than the limit of %d MiB", MaxSignatureBytes>>20)
	}
	return data, err
}

// checkReplaceable makes sure that a mistake in the signature's path does not destroy
// weights, a key, or the signature of another model in the same folder.
func checkReplaceable(path, model string) error {
	file, size, err := openSignature(path, resolver{})
	if isNotExist(err) {
		return nil
	}
	if err != nil {
		return accessError(ErrUnreadable, "signature", path, err)
	}
	defer file.Close()
	if size == 0 {
		return nil
	}
	var previous *statement
	old, err := decodeBundle(file, size)
	if err == nil {
		previous, err = decodeStatement(old.Envelope.Payload)
	}
	if isReadError(err) {
		return accessError(ErrUnreadable, "signature", path, err)
	}
	if err != nil || len(previous.Subject) == 0 {
		return fmt.Errorf("%q exists and is not a signature; remove it, or write the signature elsewhere", path)
	}
	// A folder may have been renamed since, so only a single file is recognized by its name.
	info, err := os.Stat(model)
	isFile := err == nil && !info.IsDir()
	wasFile := len(previous.Predicate.Resources) > 0 && isModelItself(previous.Predicate.Resources[0].Name, previous.Predicate.Serialization.Method)
	if isFile != wasFile || isFile && previous.Subject[0].Name != filepath.Base(model) {
		return fmt.Errorf("%q is the signature of another model, %.200q; remove it, or write this signature elsewhere", path, previous.Subject[0].Name)
	}
	return nil
}

func isModelItself(resource, method string) bool {
	return resource == "." || method == methodShards && strings.HasPrefix(resource, ".:0:")
}

// replaceSignature writes a temporary file and renames it, so that no reader sees half a signature.
func replaceSignature(model, path string, data []byte) error {
	staging := filepath.Dir(path)
	// In a model that is being served, a temporary file would be an unsigned one. Every verifier ignores this folder.
	if _, within := nameWithin(model, path); within {
		staging = filepath.Join(model, ".github")
		if err := os.Mkdir(staging, 0o755); err == nil {
			defer os.Remove(staging)
		}
	}
	f, err := os.CreateTemp(staging, "."+filepath.Base(path)+".*")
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
