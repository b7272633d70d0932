// Package chart loads and renders the chart for tests, through Helm's own library.
package chart

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"helm.sh/helm/v3/pkg/action"
	helmchart "helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chart/loader"
	"helm.sh/helm/v3/pkg/chartutil"
	"helm.sh/helm/v3/pkg/release"
	"helm.sh/helm/v3/pkg/releaseutil"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/modelkeel/modelkeel/internal/test/repo"
)

// The release that tests install.
const (
	Release   = "modelkeel"
	Namespace = "modelkeel"
)

// Load reads the chart from the repository's root.
func Load() (*helmchart.Chart, error) { return loader.Load(repo.Path(".")) }

// Render renders the chart with the given values, in YAML, and no cluster.
func Render(name, values, kubernetes string) (*release.Release, error) {
	loaded, err := Load()
	if err != nil {
		return nil, err
	}
	return RenderChart(loaded, name, values, kubernetes)
}

// RenderChart is [Render] for any chart.
func RenderChart(loaded *helmchart.Chart, name, values, kubernetes string) (*release.Release, error) {
	parsed, err := chartutil.ReadValues([]byte(values))
	if err != nil {
		return nil, err
	}
	install := action.NewInstall(&action.Configuration{Log: func(string, ...any) {}})
	install.ReleaseName, install.Namespace, install.ClientOnly, install.DryRun = name, Namespace, true, true
	if install.KubeVersion, err = chartutil.ParseKubeVersion(kubernetes); err != nil {
		return nil, fmt.Errorf("kubernetes version: %w", err)
	}
	return install.Run(loaded, parsed)
}

// Manifests returns the rendered objects of one kind by name, as text.
func Manifests(tb testing.TB, values, kind string) map[string]string {
	tb.Helper()
	rendered, err := Render(Release, values, "1.30.0")
	require.NoError(tb, err)
	found := map[string]string{}
	for _, text := range releaseutil.SplitManifests(rendered.Manifest) {
		var object metav1.PartialObjectMetadata
		require.NoError(tb, yaml.Unmarshal([]byte(text), &object))
		if object.Kind == kind {
			found[object.Name] = text
		}
	}
	require.NotEmpty(tb, found, "the chart has no %s", kind)
	return found
}

// Object decodes one rendered object strictly, so that a duplicate or misspelt key fails.
func Object[T any](tb testing.TB, values, kind, name string) *T {
	tb.Helper()
	text, found := Manifests(tb, values, kind)[name]
	require.True(tb, found, "the chart has no %s %q", kind, name)
	object := new(T)
	require.NoError(tb, yaml.UnmarshalStrict([]byte(text), object))
	return object
}

// Schema returns the schema of one of our kinds, by its plural.
func Schema(tb testing.TB, plural string) *apiextensionsv1.JSONSchemaProps {
	tb.Helper()
	crd := Object[apiextensionsv1.CustomResourceDefinition](tb, "", "CustomResourceDefinition", plural+".modelkeel.dev")
	return crd.Spec.Versions[0].Schema.OpenAPIV3Schema
}

// Walk visits a schema and all below it. A path reads like "spec.models[].path".
func Walk(path string, schema *apiextensionsv1.JSONSchemaProps, visit func(path string, schema *apiextensionsv1.JSONSchemaProps)) {
	visit(path, schema)
	for name, property := range schema.Properties {
		if path != "" {
			name = path + "." + name
		}
		Walk(name, &property, visit)
	}
	if schema.Items != nil {
		Walk(path+"[]", schema.Items.Schema, visit)
	}
	if schema.AdditionalProperties != nil {
		Walk(path+"[]", schema.AdditionalProperties.Schema, visit)
	}
}
