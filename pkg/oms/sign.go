package oms

import (
	"cmp"
	"context"
	"crypto"
	"encoding/base64"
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
	// Store, if set, keeps the hashes if the signer fails.
	Store HashStore
	// Workers is how many files or shards are hashed at once. The default is one for each core.
	Workers int
	// Progress, if set, is told how many of the model's bytes are hashed. Calls do not overlap.
	Progress func(done, total int64)
}

// Sign signs the model at path, a folder or a single file, with an ECDSA key.
// It writes the signature and returns the model's digest. An earlier signature
// of it is replaced in one step; any other file in its place is left alone.
func Sign(ctx context.Context, path string, key crypto.Signer, opts SignOptions) (digest string, err error) {
	signer, err := KeySigner(key)
	if err != nil {
		return "", err
	}
	return SignWith(ctx, path, signer, opts)
}

// SignWith is [Sign] for any kind of signer.
func SignWith(ctx context.Context, path string, signer Signer, opts SignOptions) (digest string, err error) {
	output := SignaturePath(path, opts.Signature)
	return sign(ctx, path, output, signer, opts, func(opts SignOptions) (draft, error) { return draftOnDisk(ctx, path, output, opts) })
}

// sign signs the files that list finds, and writes the result to output. For a model that is not on disk, path is empty, and output may be.
func sign(ctx context.Context, path, output string, signer Signer, opts SignOptions, list func(SignOptions) (draft, error)) (string, error) {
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
	model, err := list(opts)
	if err != nil {
		return "", err
	}
	resources, keep, err := model.resources(opts)
	if err != nil {
		return "", err
	}
	s, digest, err := newStatement(model.name, resources, model.ignored, opts)
	if err != nil {
		return "", err
	}
	payload, err := json.MarshalIndent(s, "", "  ")
	if err != nil {
		return "", err
	}
	// A signer may publish its signature, so most of the size is checked beforehand.
	if base64.StdEncoding.EncodedLen(len(payload)) > MaxSignatureBytes {
		return "", errTooLargeToSign
	}
	data, err := signer(ctx, payloadType, payload)
	switch {
	case err != nil:
		keep()
		return "", fmt.Errorf("signing: %w", err)
	case len(data) > MaxSignatureBytes:
		return "", errTooLargeToSign
	case output == "":
		return digest, nil
	}
	if err := replaceSignature(path, output, data); err != nil {
		keep()
		return "", fmt.Errorf("writing the signature %q: %w", output, err)
	}
	return digest, nil
}

var errTooLargeToSign = fmt.Errorf("the signature would be larger than the limit of %d MiB", MaxSignatureBytes>>20)

// checkReplaceable makes sure that a mistake in the signature's path does not destroy
// weights, a key, or the signature of another model in the same folder.
func checkReplaceable(path, model string) error {
	if path == "" {
		return nil
	}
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
