package oms

import (
	"bufio"
	"bytes"
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var whole, sharded = SignOptions{Hash: SHA256}, SignOptions{Hash: SHA256, ShardSize: 2}

// verifyEdited signs a statement about path that edit has changed, as a faulty signer would.
func verifyEdited(t *testing.T, path string, opts SignOptions, edit func(*statement)) error {
	t.Helper()
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	public, err := newPublicKey(private.Public())
	require.NoError(t, err)
	signature := filepath.Join(t.TempDir(), "edited.sig")
	s, err := buildStatement(t.Context(), path, signature, opts)
	require.NoError(t, err)
	edit(s)
	data, err := signStatement(s, private, public)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(signature, data, 0o600))
	_, err = Verify(t.Context(), path, keyring{public}, Options{Signature: signature})
	return err
}

func TestAnUnsoundStatementIsRefusedThoughItIsSigned(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"a", "b"} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(name), 0o600))
	}
	rename := func(name string) func(*statement) {
		return func(s *statement) { s.Predicate.Resources[0].Name = name }
	}
	for says, edit := range map[string]func(*statement){
		"lists no files":             func(s *statement) { s.Predicate.Resources = nil },
		"the limit is 200000":        func(s *statement) { s.Predicate.Resources = make([]resource, maxResources+1) },
		`"/etc/passwd", which is no`: rename("/etc/passwd"),
		`"x/../../a", which is not`:  rename("x/../../a"),
		`".", which is not`:          rename("."),
		`"b" twice`:                  rename("b"),
		"too many ignored paths":     func(s *statement) { s.Predicate.Serialization.IgnorePaths = make([]string, maxResources+1) },
		"larger than the limit of 1": rename(strings.Repeat("a/", maxEntryBytes)),
		"malformed digest":           func(s *statement) { s.Predicate.Resources[0].Digest = "abcd" },
		"does not match the files":   func(s *statement) { slices.Reverse(s.Predicate.Resources) },
		"has 2 subjects":             func(s *statement) { s.Subject = append(s.Subject, s.Subject[0]) },
		`type is "https://slsa.dev"`: func(s *statement) { s.PredicateType = "https://slsa.dev" },
		`hash "blake3" for "a"`:      func(s *statement) { s.Predicate.Resources[0].Algorithm = "blake3" },
		"unknown type":               func(s *statement) { s.Type = "other" },
	} {
		err := verifyEdited(t, dir, whole, edit)
		require.ErrorIs(t, err, ErrSignatureInvalid, says)
		assert.ErrorContains(t, err, says)
	}
	for says, edit := range map[string]func(*statement){
		`hash "md5"`:    func(s *statement) { s.Predicate.Serialization.HashType = "md5" },
		`method "tree"`: func(s *statement) { s.Predicate.Serialization.Method = "tree" },
	} {
		err := verifyEdited(t, dir, whole, edit)
		require.ErrorIs(t, err, ErrUnsupported)
		assert.ErrorContains(t, err, says)
	}
}

func TestAListOfTinyEntriesIsDecodedOnlyUpToItsLimit(t *testing.T) {
	entries := func(entry string) string { return strings.Repeat(entry+",", maxResources+100) + entry }
	s, err := decodeStatement([]byte(`{"subject": [` + entries("{}") + `], "predicate": {"resources": [` + entries("{}") +
		`], "serialization": {"ignore_paths": [` + entries(`""`) + `]}}}`))
	require.NoError(t, err)
	for _, length := range []int{len(s.Subject), len(s.Predicate.Resources), len(s.Predicate.Serialization.IgnorePaths)} {
		assert.Equal(t, maxResources+1, length)
	}
}

func TestASignatureThatFailsPartWayIsAReadError(t *testing.T) {
	for _, start := range []string{``, `{"payload": "AAAA`, `{"payload": "AA\`, `{"payload": "AAAA"}`} {
		file := io.MultiReader(strings.NewReader(start), iotest.ErrReader(&os.PathError{Op: "read", Err: syscall.EIO}))
		_, err := decodeBundle(file, 1000)
		assert.True(t, isReadError(err), "%q: %v", start, err)
	}
}

func TestShardsMustCoverEachByteOnce(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "a:1"), []byte("123456"), 0o600))
	for name, says := range map[string]string{
		"a:1:3:4": "leave a gap", "a:1:1:4": "overlap", "a:1:0:2": "overlap", "a:1:2:2": "overlap", "a:1:2:1": "overlap",
		"a": "not a shard", "a:1:-2:4": "not a shard", "a:1:2:99999999999999999999": "not a shard", "../a:0:2": "not a path inside",
	} {
		err := verifyEdited(t, dir, sharded, func(s *statement) { s.Predicate.Resources[1].Name = name })
		require.ErrorIs(t, err, ErrSignatureInvalid, name)
		assert.ErrorContains(t, err, says, name)
	}
}

// The specification sorts shards as text, and other signers spell the hash's name in their own ways.
func TestShardsVerifyInAnyOrderAndSpelling(t *testing.T) {
	file := filepath.Join(t.TempDir(), "tiny.gguf")
	require.NoError(t, os.WriteFile(file, []byte("more than ten bytes"), 0o600))
	assert.NoError(t, verifyEdited(t, file, sharded, func(s *statement) {
		p := &s.Predicate
		slices.SortFunc(p.Resources, func(a, b resource) int { return strings.Compare(a.Name, b.Name) })
		for i, r := range p.Resources {
			p.Resources[i].Name, p.Resources[i].Algorithm = "tiny.gguf"+r.Name[1:], "sha256"
		}
		p.Serialization.HashType = "sha256-sharded-2"
		m, err := newManifest(*p)
		require.NoError(t, err)
		s.Subject[0].Digest.SHA256 = strings.TrimPrefix(m.digest, "sha256:")
	}))
}

func TestBytesArePrintedAsPythonDoes(t *testing.T) {
	for data, want := range map[string]string{
		``: `b''`, "{\n\t\"a\\\"\r}": `b'{\n\t"a\\"\r}'`, `it's`: `b"it's"`, `"it's"`: `b'"it\'s"'`, "é\x00\x7f~": `b'\xc3\xa9\x00\x7f~'`,
	} {
		var got strings.Builder
		w := bufio.NewWriter(&got)
		writePythonBytes(w, []byte(data))
		require.NoError(t, w.Flush())
		assert.Equal(t, want, got.String())
	}
}

func TestASingleFileMayBeListedByItsBaseName(t *testing.T) {
	file := filepath.Join(t.TempDir(), "tiny.gguf")
	require.NoError(t, os.WriteFile(file, []byte("weights"), 0o600))
	require.NoError(t, verifyEdited(t, file, whole, func(s *statement) { s.Predicate.Resources[0].Name = "tiny.gguf" }))
	assert.ErrorIs(t, verifyEdited(t, file, whole, func(s *statement) { s.Predicate.Resources[0].Name = "other.gguf" }), ErrTampered)
}

func TestAFailingStorageNeverLooksLikeTampering(t *testing.T) {
	for _, errno := range []syscall.Errno{syscall.ENOTCONN, syscall.EIO, syscall.ESTALE, syscall.EACCES} {
		for _, kind := range []error{ErrTampered, ErrNotFound, ErrSignatureInvalid} {
			err := accessError(kind, "file", "f", &os.PathError{Op: "lstat", Path: "/real/f", Err: errno})
			assert.True(t, errors.Is(err, ErrUnreadable) && errors.Is(err, errno) && !errors.Is(err, kind), "%v as %v", errno, kind)
		}
	}
}

func buildStatement(ctx context.Context, root, output string, opts SignOptions) (*statement, error) {
	model, err := draftOnDisk(ctx, root, output, opts)
	if err != nil {
		return nil, err
	}
	resources, err := model.hash()
	if err != nil {
		return nil, err
	}
	s, _, err := newStatement(model.name, resources, model.ignored, opts)
	return s, err
}

// signStatement names the public key in the signature, whether or not it is the private key's.
func signStatement(s *statement, key crypto.Signer, named publicKey) ([]byte, error) {
	signer, signerErr := KeySigner(key)
	own, ownErr := newPublicKey(key.Public())
	payload, err := json.Marshal(s)
	if err := errors.Join(signerErr, ownErr, err); err != nil {
		return nil, err
	}
	data, err := signer(context.Background(), payloadType, payload)
	return bytes.Replace(data, []byte(own.hint), []byte(named.hint), 1), err
}
