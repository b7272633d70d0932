package render_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/render"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

const (
	cachePod = "initContainers: [{name: own}], containers: [{name: server, ports: [{containerPort: 80}]}, {name: other}], volumes: [{name: cache, hostPath: {path: /c}}]"
	hexA     = "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"
)

func TestOnlyTheFetcherGetsCredentialsAndAWritableMount(t *testing.T) {
	r := mustRender(t, cachePod, `models: [
		{path: /a/, signer: {name: release}, digest: "sha256:`+strings.ToUpper(hexA)+`", source: {uri: "s3://b/$(HOME)", secretName: keys, cache: {volume: cache, maxSize: 1Gi}}},
		{path: /b, KEY, source: {uri: "hf://a/b", signatureFrom: {configMapKeyRef: {name: signatures, key: b.sig}}}}]`)
	require.Len(t, r.pod.InitContainers, 3)
	fetcher := r.pod.InitContainers[1]
	assert.Equal(t, "modelkeel-fetch agent:1", fetcher.Name+" "+fetcher.Image)
	assert.Equal(t, r.agent().SecurityContext, fetcher.SecurityContext)
	assertYAML(t, `[{name: cache, mountPath: /a, subPath: team/`+hexA+`/model, readOnly: true},
		{name: modelkeel-fetch-model-1, mountPath: /b, subPath: fetched/model, readOnly: true}]`, r.pod.Containers[0].VolumeMounts)
	for _, c := range []corev1.Container{r.pod.InitContainers[0], r.agent(), r.pod.Containers[1]} {
		for _, mount := range c.VolumeMounts {
			assert.NotContains(t, mount.Name, "secret")
			assert.True(t, mount.ReadOnly || mount.Name == "modelkeel-state", mount)
		}
	}

	assert.NotContains(t, fetcher.Env[0].Value, "$(")
	var config agentapi.FetchConfig
	require.NoError(t, json.Unmarshal([]byte(fetcher.Env[0].Value), &config))
	assert.Equal(t, "s3://b/$(HOME)", config.Models[0].URI)
	assert.EqualValues(t, 1<<30, config.Models[0].MaxBytes)
	forAgent := r.config(t)
	assert.Equal(t, forAgent.Port, config.Port)
	for i, model := range forAgent.Models {
		assert.True(t, model.Fetched && forAgent.Mounts.VisibleToAgent(model.Signature) && strings.HasSuffix(model.Signature, config.Models[i].SignatureName))
		assert.Equal(t, i == 0, model.InUseLock != "")
	}
}

func TestASourceThatCannotWorkIsAnInvalidSpec(t *testing.T) {
	const cached = `digest: "sha256:` + hexA + `", source: {uri: "hf://a/b", cache: {volume: v}}`
	for want, row := range map[string][3]string{
		`has a mount at "/m" already`:           {"{name: v, mountPath: /m/}", "emptyDir: {}", `source: {uri: "hf://a/b"}`},
		`has a mount at "/m/lora" already`:      {"{name: v, mountPath: /m/lora}", "emptyDir: {}", `source: {uri: "hf://a/b"}`},
		"source.uri: the URI must be like":      {"", "emptyDir: {}", `source: {uri: "hf://llama"}`},
		"caBundle has no certificate":           {"", "emptyDir: {}", `source: {uri: "hf://a/b", caBundle: junk}`},
		`"w", but the template has no such`:     {"", "emptyDir: {}", strings.Replace(cached, "volume: v", "volume: w", 1)},
		`cache.volume "v" cannot be written to`: {"", "persistentVolumeClaim: {claimName: c, readOnly: true}", cached},
	} {
		out := render.Render(render.Input{Server: server(t,
			"containers: [{name: a, volumeMounts: ["+row[0]+"]}], volumes: [{name: v, "+row[1]+"}]", "models: [{path: /m, KEY, "+row[2]+"}]")})
		require.Len(t, out.Invalid, 1, want)
		assert.Contains(t, out.Invalid[0].Message, want)
	}
}

func TestAContainerOfTheFetchersNameIsTheUsersOwnUnlessAModelHasASource(t *testing.T) {
	const pod = "initContainers: [{name: modelkeel-fetch, image: mine}], containers: [{name: a, volumeMounts: [{name: v, mountPath: /v}]}]"
	assert.Equal(t, "mine", mustRender(t, pod, "models: [{path: /v, KEY}]").pod.InitContainers[0].Image)
	assert.Contains(t, render.Render(render.Input{Server: server(t, pod, `models: [{path: /m, KEY, source: {uri: "hf://a/b"}}]`)}).Invalid[0].Message, "is reserved")
}
