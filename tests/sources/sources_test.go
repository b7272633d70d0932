//go:build integration

package sources

import (
	"cmp"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/source"
	"github.com/modelkeel/modelkeel/pkg/cli"
)

const loopback = "127.0.0.1"

// user has a home with no credentials, a key, and a signed model in ./llm whose weights have several ranges.
type user struct {
	*testing.T
	home, digest string
	// flags are added to each `pull`, and to the `sign` of pullAndSign.
	flags []string
}

func newUser(t *testing.T) *user {
	t.Helper()
	for tool, program := range map[string]string{"seaweedfs": "weed", "registry": "docker-registry", "oras": "oras", "hf": "hf"} {
		source.Program(t, tool, program)
	}
	u := &user{T: t, home: t.TempDir()}
	// The tools stay where they were, though the home moves.
	cache, err := os.UserCacheDir()
	require.NoError(t, err)
	t.Setenv("MODELKEEL_CACHE", cmp.Or(os.Getenv("MODELKEEL_CACHE"), cache+"/modelkeel"))
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); regexp.MustCompile(`^(AWS|S3|AZURE|GOOGLE|GCE|STORAGE|HF|DOCKER|REGISTRY|XDG)_`).MatchString(name) {
			t.Setenv(name, "")
			require.NoError(t, os.Unsetenv(name)) // Azure's library takes an empty variable for a setting.
		}
	}
	t.Setenv("HOME", u.home)
	u.setenv(source.NoMetadata)
	weights := make([]byte, 40<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(weights)
	for name, content := range map[string]string{model.Weights: string(weights), "config.json": "{}", "tokenizer/vocab +%#?.txt": "a", "tokenizer-x/empty": ""} {
		u.write("llm/"+name, content)
	}
	u.must("keygen", "--private-key", u.path("key"), "--public-key", u.path("key.pub"))
	u.digest = u.must("sign", u.path("llm"), "--private-key", u.path("key"))
	return u
}

func (u *user) path(name string) string { return filepath.Join(u.home, name) }

func (u *user) write(name, content string) {
	require.NoError(u, os.MkdirAll(filepath.Dir(u.path(name)), 0o755))
	require.NoError(u, os.WriteFile(u.path(name), []byte(content), 0o600))
}

func (u *user) setenv(variables map[string]string) {
	for name, value := range variables {
		u.Setenv(name, value)
	}
}

func (u *user) run(args ...string) (code int, printed string) {
	var out strings.Builder
	code = cli.Run(u.Context(), args, &out, &out)
	assert.NotContains(u, out.String(), source.Password)
	assert.NotContains(u, out.String(), source.AzureKey)
	return code, strings.TrimSpace(out.String())
}

func (u *user) must(args ...string) string {
	u.Helper()
	code, out := u.run(args...)
	require.Zero(u, code, out)
	return out
}

func (u *user) pullArgs(uri, dir string, flags ...string) []string {
	return slices.Concat([]string{"pull", uri, dir, "--public-key", u.path("key.pub"), "--insecure"}, u.flags, flags)
}

func (u *user) signArgs(uri, signature string) []string {
	return append([]string{"sign", uri, "--insecure", "--private-key", u.path("key"), "--signature", signature}, u.flags...)
}

// pullAndSign checks that the URI has the user's model, for both commands.
func (u *user) pullAndSign(uri string) {
	u.Helper()
	dir := u.TempDir() + "/new/llm"
	assert.Equal(u, u.digest, u.must(u.pullArgs(uri, dir, "--digest", u.digest)...))
	assert.Equal(u, u.digest, u.must("verify", dir, "--public-key", u.path("key.pub")))
	assert.Equal(u, u.digest, u.must(u.pullArgs(uri, dir)...), "a second pull finds nothing to do")

	signature := u.TempDir() + "/remote.sig"
	assert.Equal(u, u.digest, u.must(u.signArgs(uri, signature)...))
	assert.Equal(u, u.digest, u.must("verify", u.path("llm"), "--public-key", u.path("key.pub"), "--signature", signature))
}

func (u *user) refused(code int, uri, pattern string) {
	u.Helper()
	got, out := u.run(u.pullArgs(uri, u.TempDir())...)
	assert.Equal(u, code, got, out)
	assert.Regexp(u, pattern, out)
}

func TestS3(t *testing.T) {
	u := newUser(t)
	store := source.NewS3(t, loopback)
	uri := store.Upload("team/llm", u.path("llm"))
	store.Upload("team/llm-2", u.path("llm/tokenizer"))
	t.Setenv("AWS_ENDPOINT_URL", store.URL)
	u.refused(2, uri, "no credentials were found; give AWS_ACCESS_KEY_ID")

	u.write(".aws/process", "[default]\ncredential_process = echo a banner and "+source.Password+"\n")
	t.Setenv("AWS_CONFIG_FILE", u.path(".aws/process"))
	u.refused(2, uri, "no credentials were found")

	u.write(".aws/credentials", "[team]\naws_access_key_id = "+source.User+"\naws_secret_access_key = "+source.Password+"\n")
	u.setenv(map[string]string{"AWS_PROFILE": "team", "AWS_SHARED_CREDENTIALS_FILE": u.path(".aws/credentials"), "AWS_CONFIG_FILE": u.path(".aws/config")})
	u.pullAndSign(uri)
	u.refused(1, uri+"-2", `no signature "model.sig"`)
	u.checkKServeURIs(store.Upload)
	u.refused(2, "s3://other/llm", `no bucket "other"`)
	_, out := u.run("pull", uri, t.TempDir(), "--public-key", u.path("key.pub"))
	assert.Contains(t, out, "plain http is not allowed")

	t.Setenv("AWS_PROFILE", "")
	u.setenv(store.Env())
	front := httptest.NewServer(u.replacing(source.Forward(t, store.URL, nil), store.Upload))
	defer front.Close()
	t.Setenv("AWS_ENDPOINT_URL", front.URL)
	u.checkOneVersion(store.Upload)

	t.Setenv("AWS_SECRET_ACCESS_KEY", "wrong")
	u.refused(2, uri, `refuses the credentials \(SignatureDoesNotMatch\)`)
	t.Setenv("AWS_ACCESS_KEY_ID", "wrong")
	u.refused(2, uri, `refuses the credentials \(InvalidAccessKeyId\)`)
}

func TestRegistry(t *testing.T) {
	u := newUser(t)
	registry := source.NewRegistry(t, loopback)
	uri := registry.Push("team/llm:v1", u.path("llm"))
	u.refused(2, uri, "needs credentials, and none were found")
	u.write(".docker/config.json", registry.DockerConfig("wrong"))
	t.Setenv("DOCKER_CONFIG", u.path(".docker"))
	u.refused(2, uri, "refuses the credentials")

	u.write(".docker/config.json", registry.DockerConfig(source.Password))
	u.pullAndSign(uri)
	u.refused(2, uri+"2", `no "v12" in it`)
	u.refused(2, registry.PushArgs("team/llm:absolute", u.home, "--disable-path-validation", u.path("key.pub")), "not a path inside the model")
	_, out := u.run("pull", uri, t.TempDir(), "--public-key", u.path("key.pub"))
	assert.Contains(t, out, "allow plain http with source.insecure, or with --insecure")

	model.Flip(t, u.path("llm/"+model.Weights))
	u.refused(1, registry.Push("team/llm:v1", u.path("llm")), `weights.bin" differs from what was signed`)
}

func TestHuggingFace(t *testing.T) {
	u := newUser(t)
	hf := source.NewHuggingFace(t, loopback)
	hf.Publish("refs/pr/1", u.path("llm"))
	uri := "hf://" + source.HFRepository + "@refs/pr/1"

	t.Log("Hugging Face's own client downloads from the stand-in")
	dir := t.TempDir()
	out, err := hf.HFDownload(t, "refs/pr/1", dir).CombinedOutput()
	require.NoError(t, err, string(out))
	assert.Equal(t, u.digest, u.must("verify", dir, "--public-key", u.path("key.pub"), "--ignore-paths", ".cache"))

	t.Setenv("HF_ENDPOINT", hf.URL)
	u.write(".cache/huggingface/token", "\uFEFF"+source.HFToken+"\r\n")
	u.pullAndSign(uri)
	assert.False(t, hf.TokenLeaked.Load())

	t.Log("a team vouches for a part of an upstream model, in shards")
	sign := []string{"sign", uri, "--insecure", "--private-key", u.path("key"), "--signature", u.path("part.sig")}
	u.must(append(sign, "--include", "*.bin", "--include", "tokenizer", "--include", "*.json", "--exclude", "config.*", "--shard-size", "7M")...)
	dir = t.TempDir()
	u.must(u.pullArgs(uri, dir, "--signature", u.path("part.sig"))...)
	files, err := filepath.Glob(dir + "/*")
	require.NoError(t, err)
	assert.Equal(t, []string{dir + "/model.sig", dir + "/tokenizer", dir + "/weights.bin"}, files)

	for want, args := range map[string][]string{
		`--include "*.safetensor" matches no file`: append(slices.Clone(sign), "--include", "*.safetensor"),
		`the pattern "[" is malformed`:             append(slices.Clone(sign), "--exclude", "["),
		"has no files to sign":                     append(slices.Clone(sign), "--exclude", "*"),
		"say with --signature":                     sign[:5],
		"are for a URI":                            {"sign", u.path("llm"), "--private-key", u.path("key"), "--include", "*"},
		"choose another folder":                    u.pullArgs(uri, u.home),
		"pull takes two arguments":                 {"pull", uri},
	} {
		code, out := u.run(args...)
		assert.Equal(t, 2, code, want)
		assert.Contains(t, out, want)
	}
}

func TestWebServer(t *testing.T) {
	u := newUser(t)
	server := httptest.NewServer(http.FileServer(http.Dir(u.home)))
	defer server.Close()
	uri := server.URL + "/llm/"
	assert.Equal(t, u.digest, u.must(u.pullArgs(uri, t.TempDir())...))

	sign := []string{"sign", uri, "--insecure", "--private-key", u.path("key"), "--signature", u.path("web.sig")}
	_, out := u.run(sign...)
	assert.Contains(t, out, "name each file with --include")
	_, out = u.run(append(sign, "--include", "tokenizer")...)
	assert.Contains(t, out, "it is a folder")
	_, out = u.run(append(sign, "--include", "config.json", "--exclude", "*.jsn")...)
	assert.Contains(t, out, `warning: --exclude "*.jsn" matches no file`)
	u.write("unfinished/.modelkeel-partial/a", "half")
	_, out = u.run("sign", u.path("unfinished"), "--private-key", u.path("key"))
	assert.Contains(t, out, "has not finished")

	digest := u.must(append(sign, "--include", model.Weights)...)
	assert.Equal(t, digest, u.must(u.pullArgs(uri, t.TempDir(), "--signature", u.path("web.sig"))...))
}

func TestPullTakesALocalSignatureInUTF16(t *testing.T) {
	u := newUser(t)
	server := httptest.NewServer(http.FileServer(http.Dir(u.home)))
	defer server.Close()
	signature := model.Read(t, u.path("llm/model.sig"))
	saved, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(signature)
	require.NoError(t, err)
	u.write("saved.sig", saved)
	dir := t.TempDir()
	pull := u.pullArgs(server.URL+"/llm/", dir, "--signature", u.path("saved.sig"))
	assert.Equal(t, u.digest, u.must(pull...))
	assert.Equal(t, u.digest, u.must("verify", dir, "--public-key", u.path("key.pub")))

	t.Log("the size limit counts characters, as it does for verify")
	for size, says := range map[int64]string{100 << 20: "1 MiB besides its payload", 130 << 20: "limit of 64 MiB"} {
		u.write("saved.sig", "\xff\xfe")
		require.NoError(t, os.Truncate(u.path("saved.sig"), size))
		code, out := u.run(pull...)
		assert.Equal(t, 1, code, out)
		assert.Contains(t, out, says)
	}
}
