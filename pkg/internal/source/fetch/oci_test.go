package fetch

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func repositoryOf(t *testing.T, text string) name.Repository {
	t.Helper()
	repository, err := name.NewRepository(text)
	require.NoError(t, err)
	return repository
}

func TestAPullSecretIsMatchedAsTheKubeletDoes(t *testing.T) {
	const login = "https://index.docker.io/v1/"
	keys := []string{
		"*.example.io", "eu.example.io", "https://eu.example.io/v2/team", "eu.example.io/team/llm", "eu.example.io:5000", "*.example.io/other",
		"http://example.io/", "app*.*.example.io", "docker.io/team", login, "[", "%",
	}
	for repository, want := range map[string][]string{
		"eu.example.io/team/llm":      {"eu.example.io/team/llm", "https://eu.example.io/v2/team", "eu.example.io", "*.example.io"},
		"eu.example.io/other/llm":     {"eu.example.io", "*.example.io/other", "*.example.io"},
		"eu.example.io:5000/team/llm": {"eu.example.io:5000"},
		"us.example.io:5000/team/llm": nil,
		"example.io/llm":              {"http://example.io/"},
		"app1.eu.example.io/llm":      {"app*.*.example.io"},
		"a.b.example.io/llm":          nil,
		"eu.example.io.test/llm":      nil,
		"docker.io/team/llm":          {"docker.io/team"},
		"index.docker.io/team/llm":    {"docker.io/team"},
		"docker.io/llm":               {login},
	} {
		assert.Equal(t, want, matchingKeys(keys, repositoryOf(t, repository)), repository)
	}
}

func TestBothTypesOfPullSecretAreReadWithoutTheirHelpers(t *testing.T) {
	read := func(key, content string) ([]authn.Authenticator, error) {
		file := filepath.Join(t.TempDir(), key)
		require.NoError(t, os.WriteFile(file, []byte(content), 0o600))
		t.Setenv(PullSecretVariable, file)
		return storedCredentials(t.Context(), repositoryOf(t, "example.io/llm"))
	}
	const entries = `{"example.io": {"auth": "dXNlcjpodW50ZXI="}}`
	for key, content := range map[string]string{OlderPullSecretKey: entries, PullSecretKey: `{"credsStore": "absent", "auths": ` + entries + `}`} {
		found, err := read(key, content)
		require.NoError(t, err)
		require.Len(t, found, 1)
		auth, err := found[0].Authorization()
		require.NoError(t, err)
		assert.Equal(t, "user:hunter", auth.Username+":"+auth.Password)
	}
	_, err := read(PullSecretKey, `{"auths": {"example.io": {"auth": "hunter!"}}}`)
	require.ErrorContains(t, err, "is malformed")
	assert.NotContains(t, err.Error(), "hunter")
}

func TestOnlyAmazonsRegistriesGetTheAWSIdentity(t *testing.T) {
	for registry, region := range map[string]string{
		"123456789012.dkr.ecr.eu-west-1.amazonaws.com":              "eu-west-1",
		"123456789012.dkr.ecr-fips.us-gov-west-1.amazonaws.com":     "us-gov-west-1",
		"123456789012.dkr.ecr.cn-north-1.amazonaws.com.cn":          "cn-north-1",
		"123456789012.dkr-ecr.eu-west-1.on.aws":                     "eu-west-1",
		"123456789012.dkr.ecr.eu-west-1.amazonaws.com.example.test": "",
		"123456789012.dkr.ecr.s3.amazonaws.com":                     "",
		"public.ecr.aws":                                            "",
	} {
		assert.Equal(t, region, ecrRegion(registry), registry)
	}
}

func TestAnArtifactsListHasEachLayersDigest(t *testing.T) {
	s, err := openAt(t, "oci://example.io/llm:v1", map[string]http.Handler{"example.io": http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write(manifestOf("", titled("a")))
	})})
	require.NoError(t, err)
	files, err := List(t.Context(), s)
	require.NoError(t, err)
	hash := strings.Repeat("a", 64)
	assert.Equal(t, []File{{Name: "a", Size: 1, SHA256: hash, Tag: "sha256:" + hash}}, files)
}
