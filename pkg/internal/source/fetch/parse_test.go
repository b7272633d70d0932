package fetch

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func manifestOf(config string, layers ...string) []byte {
	digest := `"size": 1, "digest": "sha256:` + strings.Repeat("a", 64) + `"`
	for i, layer := range layers {
		layers[i] = "{" + digest + ", " + layer + "}"
	}
	return fmt.Appendf(nil, `{"schemaVersion": 2, "config": {%s, "mediaType": %q}, "layers": [%s]}`, digest, config, strings.Join(layers, ", "))
}

func titled(title string) string {
	return fmt.Sprintf(`"mediaType": "application/vnd.oci.image.layer.v1.tar", "annotations": {%q: %q}`, orasPath, title)
}

func packed(kind string) string {
	return fmt.Sprintf(`"mediaType": "application/vnd.cncf.model.weight.v1.%s", "annotations": {%q: "w.bin"}`, kind, modelPackPath)
}

var badManifests = map[string][]byte{
	`named "../x"`:        manifestOf("", titled("../x")),
	`named "/etc/passwd"`: manifestOf("", titled("/etc/passwd")),
	`"a" twice`:           manifestOf("", titled("a"), titled("./a")),
	"is a tar archive":    manifestOf("", packed("tar+gzip")),
	"tar xf":              manifestOf("", strings.ReplaceAll(packed("tar"), "cncf", "cnai")),
	"--output layer.tar r.example/llm@sha256:aaa":  manifestOf("", `"mediaType": "application/vnd.kitops.modelkit.model.v1.tar"`),
	"--output model.gguf r.example/llm@sha256:aaa": manifestOf("application/vnd.docker.container.image.v1+json", `"mediaType": "application/vnd.ollama.image.model"`),
	"no layers":       manifestOf(""),
	"container image": manifestOf("application/vnd.oci.image.config.v1+json", titled("a")),
	"an index":        []byte(`{"mediaType": "application/vnd.oci.image.index.v1+json"}`),
	"malformed":       []byte(`{"layers": [{"digest": "sha256:../x"}]}`),
}

func TestOnlyArtifactsWithAFileInEachLayerAreRead(t *testing.T) {
	layers, err := layersByName(manifestOf("", titled("./a/b"), packed("raw"), strings.NewReplacer("cncf", "cnai", "w.bin", "older").Replace(packed("raw"))), "r.example/llm")
	require.NoError(t, err)
	assert.Contains(t, layers, "a/b")
	assert.Contains(t, layers, "w.bin")
	assert.Contains(t, layers, "older")
	for want, manifest := range badManifests {
		_, err := layersByName(manifest, "r.example/llm")
		require.ErrorContains(t, err, want)
		assert.Equal(t, want == "container image" || want == "an index", strings.Contains(err.Error(), "image volume"), want)
	}
}

func FuzzManifest(f *testing.F) {
	f.Add(manifestOf("", titled("a"), packed("raw")))
	for _, manifest := range badManifests {
		f.Add(manifest)
	}
	f.Fuzz(func(t *testing.T, manifest []byte) {
		layers, err := layersByName(manifest, "r.example/llm")
		assert.Equal(t, err != nil, layers == nil)
		for name, layer := range layers {
			assert.True(t, fs.ValidPath(name) && name != "." && layer.Size >= 0)
			assert.NotContains(t, layer.Digest.String(), "/")
		}
	})
}

func FuzzHeaders(f *testing.F) {
	for _, text := range []string{"bytes 0-9/10", "bytes 5-4/10", "bytes */10", `"r";r=0;t=55`, "Sun, 09 Sep 2001 01:46:40 GMT", "4294967295"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if start, end, size, ok := parseContentRange(text); ok {
			assert.True(t, 0 <= start && start < end && end <= size)
		}
		wait := rateLimitWait(http.Header{"Ratelimit": {text}, "Retry-After": {text}}, time.Unix(1e9, 0))
		assert.True(t, 0 <= wait && wait <= maxRateLimitWait)
		if !strings.ContainsAny(text, "\" \t\n\f\r") {
			assert.Equal(t, `Get "https://cdn"`, redactedError{errors.New(`Get "https://cdn/?` + text + `"`)}.Error())
		}
	})
}
