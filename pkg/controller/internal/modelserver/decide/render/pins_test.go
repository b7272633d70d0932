package render_test

import (
	"path"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/render"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
)

func TestAPinLastsUntilItsURIChanges(t *testing.T) {
	var held []string
	var number int64
	// next renders the next revision, and returns the name of its pin.
	next := func(model string, annotations map[string]string) string {
		given := server(t, "containers: [{name: a}]", "models: [{KEY, "+model+"}]")
		given.Annotations = annotations
		number++
		r := renderInput(t, render.Input{Server: given, Pins: held, Revision: number})
		if held = manifest.Pins(&r.Spec.Template); len(held) == 0 {
			assert.Empty(t, r.config(t).Models[0].PinFile)
			return ""
		}
		require.Equal(t, []string{path.Base(r.config(t).Models[0].PinFile)}, held)
		return held[0]
	}
	const a, b = `path: /m, source: {uri: "hf://o/a"}`, `path: /m, source: {uri: "hf://o/b"}`
	first := next(a, nil)
	assert.Equal(t, first, next(a, map[string]string{v1alpha1.AnnotationRestartedAt: "now"}))
	assert.Equal(t, first, next(`path: /other, source: {uri: "hf://o/a", secretName: token}`, nil))

	all := map[string]bool{first: true}
	for _, name := range []string{
		next(b, nil), next(a, nil), next(a+`, digest: "sha256:`+hexA+`"`, nil), next(a, nil),
	} {
		assert.False(t, all[name], "%q was used before", name)
		all[name] = true
	}
	assert.True(t, all[""], "a digest needs no pin")
}

func TestEachModelOfOneSourceKeepsItsOwnPin(t *testing.T) {
	const a, b = `{path: /a, KEY, source: {uri: "hf://o/m"}}`, `{path: /b, signature: b.sig, KEY, source: {uri: "hf://o/m"}}`
	two := mustRender(t, "containers: [{name: a}]", "models: ["+a+", "+b+"]")
	assert.NotEqual(t, two.config(t).Models[0].PinFile, two.config(t).Models[1].PinFile)
	one := renderInput(t, render.Input{Server: server(t, "containers: [{name: a}]", "models: ["+b+"]"), Pins: manifest.Pins(&two.Spec.Template), Revision: 2})
	assert.Equal(t, two.config(t).Models[1].PinFile, one.config(t).Models[0].PinFile)
}

func TestAServerThatIsCreatedAgainHasNewPins(t *testing.T) {
	given := server(t, "containers: [{name: a}]", `models: [{path: /a, KEY, source: {uri: "hf://o/m"}}]`)
	first := renderInput(t, render.Input{Server: given, Revision: 1})
	given.UID = "another"
	assert.NotEqual(t, first.config(t).Models[0].PinFile, renderInput(t, render.Input{Server: given, Revision: 1}).config(t).Models[0].PinFile)
}

func TestAnUnsignedModelsPinLastsUntilItsChoiceOfFilesChanges(t *testing.T) {
	const first = `unsigned: true, source: {uri: "hf://o/m", exclude: [a, b]}`
	held := manifest.Pins(&mustRender(t, "containers: [{name: a}]", "models: [{path: /m, "+first+"}]").Spec.Template)
	for model, lasts := range map[string]bool{
		`unsigned: true, source: {uri: "hf://o/m", exclude: [b, a], secretName: token}`: true,
		`unsigned: true, source: {uri: "hf://o/m", exclude: [a]}`:                       false,
		`unsigned: true, source: {uri: "hf://o/m", include: [a, b]}`:                    false,
		first + `, digest: "sha256:` + hexA + `"`:                                       false,
		`KEY, source: {uri: "hf://o/m"}`:                                                false,
	} {
		r := renderInput(t, render.Input{Server: server(t, "containers: [{name: a}]", "models: [{path: /m, "+model+"}]"), Pins: held, Revision: 2})
		pins := manifest.Pins(&r.Spec.Template)
		require.Len(t, pins, 1, model)
		assert.Equal(t, lasts, pins[0] == held[0], model)
	}
}
