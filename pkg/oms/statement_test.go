package oms

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// verifyEdited signs a statement about path that edit has changed, as a faulty signer would.
func verifyEdited(t *testing.T, path string, edit func(*statement)) error {
	t.Helper()
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	public, err := newPublicKey(private.Public())
	require.NoError(t, err)
	signature := filepath.Join(t.TempDir(), "edited.sig")
	s, _, err := describe(t.Context(), path, signature, SignOptions{})
	require.NoError(t, err)
	edit(s)
	data, err := seal(s, private, public)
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
		"malformed digest":           func(s *statement) { s.Predicate.Resources[0].Digest = "abcd" },
		"does not match the files":   func(s *statement) { slices.Reverse(s.Predicate.Resources) },
		"has 2 subjects":             func(s *statement) { s.Subject = append(s.Subject, s.Subject[0]) },
		`type is "https://slsa.dev"`: func(s *statement) { s.PredicateType = "https://slsa.dev" },
		"unknown type":               func(s *statement) { s.Type = "other" },
	} {
		err := verifyEdited(t, dir, edit)
		require.ErrorIs(t, err, ErrSignatureInvalid, says)
		assert.ErrorContains(t, err, says)
	}
	err := verifyEdited(t, dir, func(s *statement) { s.PredicateType = legacyPredicateType })
	require.ErrorIs(t, err, ErrUnsupported)
	assert.ErrorContains(t, err, "legacy format")
}

func TestASingleFileMayBeListedByItsBaseName(t *testing.T) {
	file := filepath.Join(t.TempDir(), "tiny.gguf")
	require.NoError(t, os.WriteFile(file, []byte("weights"), 0o600))
	require.NoError(t, verifyEdited(t, file, func(s *statement) { s.Predicate.Resources[0].Name = "tiny.gguf" }))
	assert.ErrorIs(t, verifyEdited(t, file, func(s *statement) { s.Predicate.Resources[0].Name = "other.gguf" }), ErrTampered)
}

func TestAFailingStorageNeverLooksLikeTampering(t *testing.T) {
	for _, errno := range []syscall.Errno{syscall.ENOTCONN, syscall.EIO, syscall.ESTALE, syscall.EACCES} {
		for _, kind := range []error{ErrTampered, ErrNotFound, ErrSignatureInvalid} {
			err := accessFault(kind, "file", "f", &os.PathError{Op: "lstat", Path: "/real/f", Err: errno})
			assert.True(t, errors.Is(err, ErrUnreadable) && errors.Is(err, errno) && !errors.Is(err, kind), "%v as %v", errno, kind)
		}
	}
}
