package cli_test

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/internal/test/model"
)

type vector struct {
	Name, Model, Signature, Expect, File      string
	PublicKey, CertificateAuthority, Identity string
	IgnorePaths                               []string
	IgnoreUnsignedFiles, AllowSymlinks        bool
}

// unpack makes the archive's content the current folder.
func unpack(t *testing.T, archive string) (vectors []vector) {
	t.Helper()
	dir := t.TempDir()
	out, err := exec.CommandContext(t.Context(), "tar", "-xzf", archive, "-C", dir).CombinedOutput()
	require.NoError(t, err, string(out))
	t.Chdir(dir)
	data, err := os.ReadFile("cases.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &vectors))
	return vectors
}

// unsupported returns the name by which the vector's kind is refused, if it is.
func (v vector) unsupported() string {
	switch {
	case v.CertificateAuthority != "":
		return "certificate signature"
	case v.Identity != "":
		return "keyless"
	}
	for _, kind := range []string{"shard", "blake2b", "blake3"} {
		if strings.Contains(v.Name, kind) {
			return kind
		}
	}
	return ""
}

func judge(t *testing.T, vectors []vector) (supported int) {
	t.Helper()
	require.NoError(t, os.WriteFile("any.pub", []byte(model.NewKey(t).Public), 0o644))
	for _, v := range vectors {
		args := []string{"verify", v.Model, "--signature", v.Signature, "--public-key", cmp.Or(v.PublicKey, "any.pub")}
		for _, path := range v.IgnorePaths {
			args = append(args, "--ignore-paths", path)
		}
		args = append(args, fmt.Sprint("--ignore-unsigned-files=", v.IgnoreUnsignedFiles), fmt.Sprint("--allow-symlinks=", v.AllowSymlinks))
		got := run(t, args...)
		if kind := v.unsupported(); kind != "" {
			assert.Equal(t, 2, got.code, v.Name)
			assert.Regexp(t, `" (is|uses) [^;]*`+kind+`.*are supported`, got.stderr, v.Name)
			continue
		}
		supported++
		assert.Equal(t, map[string]int{"pass": 0, "fail": 1}[v.Expect], got.code, "%s: %s", v.Name, got.stderr)
		if v.File != "" {
			assert.Contains(t, got.stderr, filepath.Join(v.Model, v.File)+`"`, v.Name)
		}
	}
	return supported
}

func TestReferenceVectorsAreJudgedRight(t *testing.T) {
	assert.Equal(t, 23, judge(t, unpack(t, "testdata/reference.tar.gz")))
	got := run(t, "verify", "fail-edited-payload/model", "--signature", "fail-edited-payload/model.sig", "--public-key", "fail-edited-payload/key.pub")
	assert.Contains(t, got.stderr, "names the trusted key but was altered", "our hint for a key is the Python tool's")
}

// These are signatures from sigstore/model-transparency, which are not ours to keep.
func TestUpstreamVectorsAreJudgedRight(t *testing.T) {
	archive := os.Getenv("MODELKEEL_UPSTREAM_VECTORS")
	if archive == "" {
		t.Skip("MODELKEEL_UPSTREAM_VECTORS does not name an archive of vectors")
	}
	assert.Equal(t, 4, judge(t, unpack(t, archive)))
}

func TestSignWritesWhatThePythonToolWrites(t *testing.T) {
	unpack(t, "testdata/reference.tar.gz")
	require.Zero(t, run(t, "keygen").code)
	for _, path := range []string{"key-p256/model", "nested-order/model", "odd-names/model", "files-empty-file/model", "single-file/model.gguf"} {
		require.NoError(t, os.RemoveAll("ours.sig"))
		require.Zero(t, run(t, "sign", path, "--private-key", "modelkeel.key", "--signature", "ours.sig").code)
		assert.Equal(t, shape(t, filepath.Dir(path)+"/model.sig"), shape(t, "ours.sig"), path)
	}
}

// shape decodes a signature, less what depends on the key and on Python's order of a set.
func shape(t *testing.T, path string) (bundle map[string]any) {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(regexp.MustCompile(`"(hint|sig)":"[^"]+"`).ReplaceAll(data, []byte(`"$1":""`)), &bundle))
	envelope := bundle["dsseEnvelope"].(map[string]any)
	payload, err := base64.StdEncoding.DecodeString(envelope["payload"].(string))
	require.NoError(t, err)
	var statement map[string]any
	require.NoError(t, json.Unmarshal(payload, &statement))
	ignored := statement["predicate"].(map[string]any)["serialization"].(map[string]any)["ignore_paths"].([]any)
	slices.SortFunc(ignored, func(a, b any) int { return cmp.Compare(a.(string), b.(string)) })
	envelope["payload"] = statement
	return bundle
}
