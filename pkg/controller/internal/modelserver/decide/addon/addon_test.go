package addon_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"pgregory.net/rapid"

	_ "github.com/modelkeel/modelkeel/internal/test/property"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/addon"
)

const header = "apiVersion: example.com/v1\nkind: Widget\nmetadata:\n  name: {{ .Name }}\n"

var view = addon.View{Name: "123", Namespace: "team", Selector: map[string]string{"a": "b"}, Ports: []addon.Port{{Port: 80}}}

func render(template string, params map[string]string) (spec any, problem string) {
	catalog := addon.Catalog{"widget": {
		TypeMeta: metav1.TypeMeta{APIVersion: "example.com/v1", Kind: "Widget"}, Phase: v1alpha1.PhasePublish, Template: template,
		Params: map[string]addon.Param{"text": {Pattern: "(?s).*"}, "count": {Pattern: "[0-9]+", Default: new("1")}},
	}}
	objects, invalid := catalog.Render([]v1alpha1.Addon{{Name: "widget", Params: params}}, view, []string{"Widget.example.com/taken"})
	if len(invalid) > 0 {
		return nil, invalid[0].Reason + " " + invalid[0].Message
	}
	return objects[0].(*unstructured.Unstructured).Object["spec"], ""
}

func TestAParamStaysTextHoweverTheTemplatePlacesIt(t *testing.T) {
	const template = header + `spec:
  bare: {{ .Params.text }}
  quoted: {{ .Params.text | quote }}
  double: "<{{ .Params.text }}>"
  single: '{{ .Params.text }}'
  block: |-
    {{- .Params.text | nindent 4 }}
  {{- define "inner" }}{{ range . }}{{ with $x := . }}{{ $x }}{{ else }}{{ . }}{{ end }}{{ end }}{{ end }}
  nested: [{{ template "inner" (list .Params.text) }}]
  map: {{ toJson (dict "k" .Params.text) }}
`
	hostile := rapid.SampledFrom([]string{`"`, "'", "\n", "\nkind: Secret\n", "\n---\n", "{{ .Name }}", ": ", "#", `\`, "true", "1", "MODELKEEL0VALUE", "\u2028"})
	rapid.Check(t, func(r *rapid.T) {
		text := hostile.Draw(r, "start") + rapid.String().Draw(r, "middle") + hostile.Draw(r, "end")
		spec, problem := render(template, map[string]string{"text": text})
		require.Empty(r, problem)
		assert.Equal(r, map[string]any{
			"bare": text, "quoted": text, "double": "<" + text + ">", "single": text, "block": text,
			"nested": []any{text}, "map": map[string]any{"k": text},
		}, spec)
	})
}

func TestValuesKeepTheirTypesUnderHelmsIdioms(t *testing.T) {
	spec, problem := render("---\n"+header+`spec:
  selector:
    {{- toYaml .Selector | nindent 4 }}
  port: {{ (first .Ports).Port }}
  portText: {{ (first .Ports).Port | quote }}
  count: {{ .Params.count | atoi | add 1 }}
  name: {{ .Name }}
  json: {{ toRawJson .Selector }}
  inText: is {{ .Selector }}
  {{ .Params.text }}: {{ empty .Service }}
`, map[string]string{"text": "key"})
	require.Empty(t, problem)
	got, err := json.Marshal(spec)
	require.NoError(t, err)
	assert.YAMLEq(t, `{selector: {a: b}, port: 80, portText: "80", count: 2, name: "123", json: '{"a":"b"}', inText: 'is {"a":"b"}', key: true}`, string(got))
}

func TestEveryFaultIsInvalidAndNamesTheAddon(t *testing.T) {
	text := map[string]string{"text": ""}
	for _, c := range []struct {
		template string
		params   map[string]string
		says     string
	}{
		{header, nil, `the param "text" is required`},
		{header, map[string]string{"text": "", "size": ""}, `no param "size"; it has ["count" "text"]`},
		{header, map[string]string{"text": "", "count": "1\nx"}, `"1\nx", which does not match [0-9]+`},
		{"{{ if }}", text, "its template failed"},
		{"{{ .Params.other }}", text, `no entry for key "other"`},
		{`{{ fail "needs a Service" }}`, text, "needs a Service"},
		{"{{ now }}", text, `"now" not defined`},
		{`{{ env "HOME" }}`, text, `"env" not defined`},
		{"", text, "must yield one object"},
		{header + "---\n" + header, text, "more than one object"},
		{"{apiVersion: v1, kind: Secret}", text, "a Secret of v1, not the declared Widget"},
		{header + "  namespace: kube-system", text, `namespace "kube-system"`},
		{header + "  labels: {a: 1}", text, "malformed labels"},
		{"{apiVersion: example.com/v1, kind: Widget}", text, "without a name"},
		{"{apiVersion: example.com/v1, kind: Widget, metadata: {name: taken}}", text, "made by something else"},
	} {
		_, problem := render(c.template, c.params)
		assert.Contains(t, problem, `InvalidSpec add-on "widget": `)
		assert.Contains(t, problem, c.says)
	}
	catalog := addon.Catalog{"data": {TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}}}
	_, invalid := catalog.Render([]v1alpha1.Addon{{Name: "data"}, {Name: "pbd"}}, view, nil)
	require.Len(t, invalid, 2)
	assert.Contains(t, invalid[0].Message, "cannot be a Secret")
	assert.Equal(t, `add-on "pbd": the chart defines no such add-on; it has ["data"]`, invalid[1].Message)
}
