package cli_test

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/internal/test/model"
)

// unpack makes the archive's content the current folder.
func unpack(t *testing.T, archive string) []model.Vector {
	t.Helper()
	dir := t.TempDir()
	vectors := model.Unpack(t, archive, dir)
	t.Chdir(dir)
	return vectors
}

func checkVectors(t *testing.T, vectors []model.Vector) (count int) {
	t.Helper()
	for _, v := range vectors {
		args := []string{
			"verify", v.Model, "--signature", v.Signature,
			fmt.Sprint("--ignore-unsigned-files=", v.IgnoreUnsignedFiles), fmt.Sprint("--allow-symlinks=", v.AllowSymlinks),
		}
		for flag, value := range map[string]string{
			"--public-key": v.PublicKey, "--certificate-chain": v.CertificateAuthority, "--ignore-paths": strings.Join(v.IgnorePaths, ","),
			"--identity": v.Identity, "--identity-provider": v.Issuer, "--trusted-root": v.TrustedRoot,
		} {
			if value != "" {
				args = append(args, flag, value)
			}
		}
		got := run(t, args...)
		assert.Equal(t, map[string]int{"pass": 0, "fail": 1}[v.Expect], got.code, "%s: %s", v.Name, got.stderr)
		if v.File != "" {
			assert.Contains(t, got.stderr, filepath.Join(v.Model, v.File)+`"`, v.Name)
		}
	}
	return len(vectors)
}

func TestReferenceVectorsAreJudgedRight(t *testing.T) {
	assert.Equal(t, 34, checkVectors(t, unpack(t, "testdata/reference.tar.gz")))
	got := run(t, "verify", "fail-edited-payload/model", "--signature", "fail-edited-payload/model.sig", "--public-key", "fail-edited-payload/key.pub")
	assert.Contains(t, got.stderr, "names the trusted key but was altered", "our hint for a key is the Python tool's")
}

func TestUpstreamVectorsAreJudgedRight(t *testing.T) {
	assert.Equal(t, 13, checkVectors(t, unpack(t, model.UpstreamVectors(t))))
}

func TestSignWritesWhatThePythonToolWrites(t *testing.T) {
	unpack(t, "testdata/reference.tar.gz")
	require.Zero(t, run(t, "keygen").code)
	for _, args := range []string{
		"key-p256/model", "nested-order/model", "odd-names/model", "files-empty-file/model", "single-file/model.gguf",
		"files-blake2b/model --hash blake2b", "files-blake3/model --hash blake3",
		"shards-sha256/model --shard-size 100", "shards-empty-file/model --shard_size 512", "shards-default-size/model --shard-size 1G",
	} {
		require.NoError(t, os.RemoveAll("ours.sig"))
		require.Zero(t, run(t, strings.Fields("sign --private-key modelkeel.key --signature ours.sig "+args)...).code)
		assert.Equal(t, shape(t, filepath.Dir(args)+"/model.sig"), shape(t, "ours.sig"), args)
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
