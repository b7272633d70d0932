package uri_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/pkg/internal/source/uri"
)

func TestEachSpellingOfARepositoryOnHuggingFaceIsRead(t *testing.T) {
	commit := strings.Repeat("a", 40)
	// Each reading is given as "revision|folder".
	for text, want := range map[string][]string{
		"hf://o/m@feature%2Fx":                      {"o/m", "feature/x|"},
		"hf://o/m@feature%2fx/a/b/":                 {"o/m", "feature/x|a/b/"},
		"hf://o/m@feature/x":                        {"o/m", "feature/x|", "feature|x/"},
		"hf://o/m@refs/pr/1":                        {"o/m", "refs/pr/1|"},
		"hf://o/m@refs/pr/1/onnx":                   {"o/m", "refs/pr/1|onnx/"},
		"hf://o/m@" + commit + "/a%20b":             {"o/m", commit + "|a b/"},
		"hf://o/m@100%":                             {"o/m", "100%|"},
		"hf://o/m/onnx":                             {"o/m", "main/onnx|", "main|onnx/"},
		"hf://o/m:v1":                               {"o/m", "v1|"},
		"hf://models/o/m":                           {"o/m", "main|"},
		"hf://models/m@feature/x":                   {"models/m", "feature/x|", "feature|x/"},
		"hf://datasets/o/m@v1":                      {"datasets/o/m", "v1|"},
		"https://huggingface.co/o/m":                {"o/m", "main|"},
		"https://hf.co/datasets/o/m/":               {"datasets/o/m", "main|"},
		"https://huggingface.co/o/m/tree/a%2Fb/sub": {"o/m", "a/b|sub/"},
	} {
		parsed, err := uri.Parse(text, false)
		require.NoError(t, err, text)
		got := []string{parsed.Location}
		readings, pinned := parsed.Readings()
		assert.Empty(t, pinned, text)
		for _, reading := range readings {
			got = append(got, reading.Revision+"|"+reading.Folder)
		}
		assert.Equal(t, want, got, text)
		assert.Equal(t, uri.HuggingFace, parsed.Scheme, text)
	}
}

func TestAFolderOfFilesOnHuggingFaceStaysOneOnAWebServer(t *testing.T) {
	parsed, err := uri.Parse("https://huggingface.co/o/m/resolve/main/", false)
	require.NoError(t, err)
	assert.Equal(t, uri.HTTPS, parsed.Scheme)
}

func TestAWrongSpellingOnHuggingFaceGetsTheRightOne(t *testing.T) {
	for text, want := range map[string]string{
		"hf://gpt2":                "openai-community/gpt2",
		"hf://dataset/o/m":         "hf://datasets/",
		"hf://buckets/o/b":         "upload the model to a repository",
		"hf://o/m/blob/main/a":     "@revision/folder",
		"hf://o/m/sub@v1":          "@revision/folder",
		"hf://o/m:v1@v2":           "@revision/folder",
		"hf://o/m@v1/%2e%2e/other": "@revision/folder",
		"hf://o/m@v1%0A":           "@revision/folder",
	} {
		_, err := uri.Parse(text, false)
		assert.ErrorContains(t, err, want, text)
	}
}
