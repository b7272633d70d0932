package uri_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/pkg/internal/source/uri"
)

var valid = map[string][2]string{
	"hf://example/llama":               {"example/llama", "main"},
	"hf://example/Llama-3.1_8B@v1/":    {"example/Llama-3.1_8B", "v1"},
	"hf://example/llama@refs/pr/7":     {"example/llama", "refs/pr/7"},
	"s3://models":                      {"models", ""},
	"s3://models/":                     {"models", ""},
	"s3://models/team a/llama@v1":      {"models", "team a/llama@v1/"},
	"gs://models.example.com/a/llama/": {"models.example.com", "a/llama/"},
	"az://models/llama":                {"models", "llama/"},
	"az://$web":                        {"$web", ""},
	"oci://localhost:5000/a/llama:v1":  {"localhost:5000/a/llama:v1", ""},
	"https://example.com/models/llama": {"https://example.com/models/llama/", ""},
	"https://example.com/a b/":         {"https://example.com/a%20b/", ""},
	"oci://registry.example.com/llama@sha256:" + strings.Repeat("a", 64): {"registry.example.com/llama@sha256:" + strings.Repeat("a", 64), ""},
}

var invalid = map[string]string{
	"":                                       "must begin with",
	"ftp://models/llama":                     "must begin with",
	"gs://key:secret@models/llama":           "no user, password or query",
	"gs://models/a//b":                       "gs://bucket/prefix",
	"az://models/llama?sig=secret":           "no user, password or query",
	"az://models@secret/llama":               "no user, password or query",
	"az://team.blob.core.windows.net/models": "AZURE_STORAGE_ACCOUNT",
	"HF://example/llama":                     "must begin with",
	"hf://llama":                             "hf://owner/repository",
	"hf://example/llama/tree/main":           "hf://owner/repository",
	"hf://example/llama@":                    "hf://owner/repository",
	"hf://example/llama@..":                  "hf://owner/repository",
	"hf://../llama":                          "hf://owner/repository",
	"hf://user:secret@example/llama":         "no user, password or query",
	"s3://key:secret@models/llama":           "no user, password or query",
	"s3://key:sec/ret@models/llama":          "s3://bucket",
	"oci://user:secret@example.com/llama":    "no user, password or query",
	"https://secret@example.com/":            "no user, password or query",
	"https://example.com/?sig=secret":        "no user, password or query",
	"s3:///llama":                            "s3://bucket",
	"s3://models/a/../b":                     "s3://bucket",
	"oci://team/llama:v1":                    "oci://registry",
	"oci://example.com/Llama":                "in lower case",
	"https:///llama":                         "https://host",
	"http://example.com/":                    "needs source.insecure",
	"s3://models/llama\n":                    "control character",
	"s3://models/llama\u00a0":                "space",
	"s3://m/" + strings.Repeat("a", 1<<20):   "limit of 2048",
}

func TestParse(t *testing.T) {
	for text, want := range valid {
		uri, err := uri.Parse(text, false)
		require.NoError(t, err, text)
		assert.Equal(t, want, [2]string{uri.Location, uri.Path})
	}
	for text, want := range invalid {
		_, err := uri.Parse(text, false)
		require.ErrorContains(t, err, want, "%.100s", text)
		assert.NotContains(t, err.Error(), "secret")
	}
	_, err := uri.Parse("http://example.com/", true)
	assert.NoError(t, err)
}

func FuzzParse(f *testing.F) {
	for text := range valid {
		f.Add(text)
	}
	for text := range invalid {
		f.Add(text[:min(len(text), 100)])
	}
	f.Fuzz(func(t *testing.T, text string) {
		uri, err := uri.Parse(text, true)
		if err != nil {
			return
		}
		assert.Equal(t, text, uri.String())
		assert.NotEmpty(t, uri.Location)
		assert.NotContains(t, strings.Split(uri.Path, "/"), "..")
		host, _, _ := strings.Cut(strings.TrimPrefix(text, uri.Scheme+"://"), "/")
		assert.NotContains(t, host, "@")
	})
}
