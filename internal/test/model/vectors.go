package model

import (
	"embed"
	"encoding/json"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/internal/test/repo"
)

// Vector is a signature by the Python tool, and how it is to be judged. Its paths are relative to its archive.
type Vector struct {
	Name, Model, Signature, Expect, File                           string
	PublicKey, CertificateAuthority, Identity, Issuer, TrustedRoot string
	IgnorePaths                                                    []string
	IgnoreUnsignedFiles, AllowSymlinks                             bool
}

// Unpack unpacks an archive of vectors into dir.
func Unpack(tb testing.TB, archive, dir string) (vectors []Vector) {
	tb.Helper()
	out, err := exec.CommandContext(tb.Context(), "tar", "-xzf", archive, "-C", dir).CombinedOutput()
	require.NoError(tb, err, string(out))
	require.NoError(tb, json.Unmarshal([]byte(Read(tb, filepath.Join(dir, "cases.json"))), &vectors))
	return vectors
}

// UpstreamVectors returns the archive of signatures from sigstore/model-transparency,
// which are not ours to keep. Without one, the test is skipped.
func UpstreamVectors(tb testing.TB) string {
	tb.Helper()
	archive := os.Getenv("MODELKEEL_UPSTREAM_VECTORS")
	if archive == "" {
		tb.Skip("MODELKEEL_UPSTREAM_VECTORS does not name an archive of vectors")
	}
	return archive
}

const keylessDir = "testdata/keyless"

//go:embed testdata/keyless
var keylessFiles embed.FS

// KeylessVector copies into dir a model that the plugin has signed at the tests' own Sigstore, which has a log of each kind.
func KeylessVector(tb testing.TB, dir string) (v Vector) {
	tb.Helper()
	files, err := fs.Sub(keylessFiles, keylessDir)
	require.NoError(tb, err)
	require.NoError(tb, os.CopyFS(dir, files))
	require.NoError(tb, json.Unmarshal([]byte(Read(tb, filepath.Join(dir, "vector.json"))), &v))
	return v
}

// RecordKeylessVector replaces what [KeylessVector] gives.
func RecordKeylessVector(tb testing.TB, model, trustedRoot, identity, issuer string) {
	tb.Helper()
	dir, v := repo.Path("internal/test/model/"+keylessDir), Vector{Model: "keyless", Signature: "keyless/model.sig", TrustedRoot: "trusted_root.json", Identity: identity, Issuer: issuer}
	description, err := json.Marshal(v)
	require.NoError(tb, err)
	require.NoError(tb, os.RemoveAll(dir))
	require.NoError(tb, os.CopyFS(filepath.Join(dir, v.Model), os.DirFS(model)))
	require.NoError(tb, os.WriteFile(filepath.Join(dir, v.TrustedRoot), []byte(Read(tb, trustedRoot)), 0o644))
	require.NoError(tb, os.WriteFile(filepath.Join(dir, "vector.json"), description, 0o644))
}

// Read returns a file's content.
func Read(tb testing.TB, path string) string {
	tb.Helper()
	data, err := os.ReadFile(path)
	require.NoError(tb, err)
	return string(data)
}
