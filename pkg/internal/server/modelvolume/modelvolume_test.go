package modelvolume_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/modelvolume"
)

func view(t *testing.T, pod string, paths ...string) modelvolume.View {
	t.Helper()
	var spec corev1.PodSpec
	require.NoError(t, yaml.UnmarshalStrict([]byte("{"+pod+"}"), &spec))
	var models []agentapi.Model
	for _, path := range paths {
		models = append(models, agentapi.Model{Path: path, Signature: "model.sig"})
	}
	return modelvolume.Of(&spec, models, "server")
}

func TestUnverifiedPaths(t *testing.T) {
	const mounts = "volumeMounts: [{name: m, mountPath: /models/}, {name: cache, mountPath: /models/cache}, {name: m, mountPath: /again}]"
	for container, want := range map[string]string{
		`args: [--model, /models/v4/m.gguf]`:                                            "/models/v4/m.gguf",
		`args: [--model=/models/v22]`:                                                   "/models/v22",
		`args: [/models/v2/../v4]`:                                                      "/models/v4",
		`args: ["file:///models/v4"]`:                                                   "/models/v4",
		`args: [/again/v2]`:                                                             "/again/v2",
		`args: ["--lora=a=/models/v2/a,b=/models/b", /models/b]`:                        "/models/b",
		`args: ['{"model":"/models/draft"}']`:                                           "/models/draft",
		`command: [sh, -c, "exec serve -m /models/v4/*.gguf >/tmp/log"]`:                "/models/v4",
		`env: [{name: PYTHONPATH, value: "/lib:/models/code"}]`:                         "/models/code",
		`args: [/models/$(V)/m], env: [{name: V, value: v4}]`:                           "/models/v4/m",
		`args: ["${ROOT}/v4"], env: [{name: ROOT, value: /models}]`:                     "/models/v4",
		`args: [--model, v4], workingDir: /models`:                                      "/models/v4",
		`command: [sh, -c, "serve -m ${MODEL:-/models/v4}"]`:                            "/models/v4",
		`args: [--served-model-name, meta/llama, s3://models/llm], workingDir: /models`: "",
		`args: [./v4/m.gguf], workingDir: /models`:                                      "/models/v4/m.gguf",
		`args: [/models/v2, /models/v2/m.gguf, /models, /, /models/cache/x]`:            "",
		`args: ["--model=/models/my model/m.gguf"]`:                                     "",
		`args: [example/llm, "https://example.com/models/v4", /tmp/models/v4]`:          "",
		`args: [/models/$(V)/m], env: [{name: V, value: v2}]`:                           "",
		`args: [/models/v$(V)/m, "$(ROOT)/models/v4"], envFrom: [{prefix: a}]`:          "",
	} {
		v := view(t, "containers: [{name: server, "+container+", "+mounts+"}]", "/models/v2", "/models/my model")
		assert.Equal(t, want, strings.Join(v.UnverifiedPaths(), " "), container)
	}
}

func TestVariablesThatDoubleEachOtherAreNotExpandedWithoutBound(t *testing.T) {
	env := strings.Repeat("{name: A, value: $(A)$(A)}, ", 100)
	v := view(t, "containers: [{name: server, args: [/m/v4], env: [{name: A, value: x}, "+env+"], volumeMounts: [{name: m, mountPath: /m}]}]", "/m/v2")
	assert.Equal(t, []string{"/m/v4"}, v.UnverifiedPaths())
}

func TestOnlyTheServerCounts(t *testing.T) {
	const sidecar, mounted = "{name: sync, args: [/m/tmp], volumeMounts: [{name: m, mountPath: /m}]}", "volumeMounts: [{name: m, mountPath: /m/v2, readOnly: true}]"
	v := view(t, "containers: ["+sidecar+", {name: server, "+mounted+"}]", "/m/v2")
	assert.Empty(t, v.UnverifiedPaths())
	assert.Empty(t, v.WideMounts())

	renamed := view(t, "containers: [{name: proxy}, "+sidecar+"]", "/m/v2")
	assert.Equal(t, []string{"/m"}, renamed.WideMounts())
	assert.Equal(t, []string{"/m"}, renamed.WritableMounts())
	assert.Empty(t, view(t, "containers: ["+sidecar+"]").UnverifiedPaths(), "without models")
}
