//go:build integration

package release

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	helmchart "helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chart/loader"
	"helm.sh/helm/v3/pkg/releaseutil"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"github.com/modelkeel/modelkeel/internal/test/chart"
	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/repo"
)

// runIn returns what a program printed.
func runIn(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	return string(out)
}

func TestTheExportedGoAPIIsCompatibleWithEachRelease(t *testing.T) {
	t.Parallel()
	repo.ForEachRelease(t, func(t *testing.T, tree string) {
		out := strings.Fields(runIn(t, repo.Path("."), "go", "tool", "-modfile=hack/tools.mod", "-n", "apidiff"))
		apidiff := out[len(out)-1] // Go may report downloads first.
		export := func(tree string) string {
			file := filepath.Join(t.TempDir(), "api")
			runIn(t, tree, apidiff, "-m", "-w", file, "github.com/modelkeel/modelkeel/pkg")
			return file
		}
		released := export(tree)
		breaks := func(tree string) string {
			report := runIn(t, tree, apidiff, "-m", "-incompatible", released, export(tree))
			return strings.Join(regexp.MustCompile(`(?m)^- .*`).FindAllString(report, -1), "\n")
		}
		assert.Empty(t, breaks(repo.Path(".")))

		broken := t.TempDir()
		write(t, broken+"/go.mod", "module github.com/modelkeel/modelkeel\n")
		write(t, broken+"/pkg/apis/v1alpha1/api.go", "package v1alpha1\nconst ReasonModelTampered = \"Renamed\"\n")
		report := breaks(broken)
		assert.Contains(t, report, "ReasonModelTampered: value changed")
		assert.Contains(t, report, "ModelServerSpec: removed")
		assert.Contains(t, report, "pkg/oms: removed")
	})
}

// features is what a user may rely on, each as a line of text, such as "spec.service.type allows the enum Headless".
type features = sets.Set[string]

// addSchema adds each field of a JSON schema, with its types, its enum values, its default and whether it may be left out.
func addSchema(found features, path string, schema, definitions map[string]any) {
	if ref, ok := schema["$ref"].(string); ok {
		schema = definitions[filepath.Base(ref)].(map[string]any)
	}
	found.Insert(path + " exists")
	for _, keyword := range []string{"type", "enum"} {
		values, isList := schema[keyword].([]any)
		if !isList && schema[keyword] != nil {
			values = []any{schema[keyword]}
		}
		for _, value := range values {
			found.Insert(fmt.Sprintf("%s allows the %s %v", path, keyword, value))
		}
	}
	// An object's default follows from those of its fields, which may become more.
	if value, ok := schema["default"]; ok && schema["type"] != "object" {
		found.Insert(fmt.Sprintf("%s defaults to %v", path, value))
	}
	required, _ := schema["required"].([]any)
	properties, _ := schema["properties"].(map[string]any)
	for name, property := range properties {
		addSchema(found, path+"."+name, property.(map[string]any), definitions)
		if !sets.New(required...).Has(name) {
			found.Insert(path + "." + name + " is optional")
		}
	}
	for _, keyword := range []string{"items", "additionalProperties"} {
		if element, ok := schema[keyword].(map[string]any); ok {
			addSchema(found, path+"[]", element, definitions)
		}
	}
}

// addValues adds the keys of values.yaml, since its schema does not name the add-ons or their params.
func addValues(found features, path string, values map[string]any) {
	for name, value := range values {
		found.Insert(path + "." + name + " is in values.yaml")
		if nested, ok := value.(map[string]any); ok {
			addValues(found, path+"."+name, nested)
		}
	}
}

func chartFeatures(t *testing.T, loaded *helmchart.Chart) features {
	t.Helper()
	found := features{}
	var schema map[string]any
	require.NoError(t, json.Unmarshal(loaded.Schema, &schema))
	addSchema(found, "values", schema, schema["definitions"].(map[string]any))
	addValues(found, "values", loaded.Values)

	rendered, err := chart.RenderChart(loaded, chart.Release, "", "1.30.0")
	require.NoError(t, err)
	for _, text := range releaseutil.SplitManifests(rendered.Manifest) {
		if !strings.Contains(text, "\nkind: CustomResourceDefinition\n") {
			continue
		}
		var crd struct {
			Spec struct {
				Names struct {
					Kind, Plural string
					ShortNames   []string
				}
				Versions []struct {
					Name   string
					Served bool
					Schema struct{ OpenAPIV3Schema map[string]any }
				}
			}
		}
		require.NoError(t, yaml.Unmarshal([]byte(text), &crd))
		names := crd.Spec.Names
		for _, name := range append(names.ShortNames, names.Plural) {
			found.Insert(names.Kind + " is called " + name)
		}
		for _, version := range crd.Spec.Versions {
			if version.Served {
				addSchema(found, version.Name+"/"+names.Kind, version.Schema.OpenAPIV3Schema, nil)
			}
		}
	}
	return found
}

func loadChart(t *testing.T, tree string) *helmchart.Chart {
	t.Helper()
	loaded, err := loader.Load(tree)
	require.NoError(t, err)
	return loaded
}

func TestNoCRDFieldEnumValueOrChartValueOfAReleaseIsGone(t *testing.T) {
	t.Parallel()
	repo.ForEachRelease(t, func(t *testing.T, tree string) {
		released := chartFeatures(t, loadChart(t, tree))
		lostIn := func(loaded *helmchart.Chart) []string {
			return sets.List(released.Difference(chartFeatures(t, loaded)))
		}
		assert.Empty(t, lostIn(loadChart(t, repo.Path("."))))

		broken := loadChart(t, tree)
		rename := strings.NewReplacer("minReadySeconds", "renamed", "Headless", "Renamed", `"Never"`, `"Other"`,
			`"nodeSelectorTerms"`, `"renamed"`, "default: 1800", "default: 600")
		for _, file := range broken.Templates {
			file.Data = []byte(rename.Replace(string(file.Data)))
		}
		broken.Schema = []byte(rename.Replace(string(broken.Schema)))
		delete(broken.Values["addons"].(map[string]any), "pdb")
		assert.Subset(t, lostIn(broken), []string{
			"v1alpha1/ModelServer.spec.minReadySeconds exists",
			"v1alpha1/ModelServer.spec.service.type allows the enum Headless",
			"v1alpha1/ModelServer.spec.progressDeadlineSeconds defaults to 1800",
			"values.image.pullPolicy allows the enum Never",
			"values.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms exists",
			"values.addons.pdb is in values.yaml",
		})
	})
}

func TestTheValuesFilesOfEachReleaseStillRender(t *testing.T) {
	t.Parallel()
	repo.ForEachRelease(t, func(t *testing.T, tree string) {
		files, err := filepath.Glob(tree + "/ci/*-values.yaml")
		require.NoError(t, err)
		require.NotEmpty(t, files)
		for _, file := range append(files, tree+"/values.yaml") {
			_, err := chart.Render(chart.Release, model.Read(t, file), "1.30.0")
			assert.NoError(t, err, file)
		}
	})
}

var (
	flagsInHelp    = regexp.MustCompile(`(?m)^ {2,6}(-[\w-]+)(?:, (--[\w-]+))?`)
	commandsInHelp = regexp.MustCompile(`(?s)Available Commands:\n(.*?)\n\n`)
)

// addFlags adds the flags that a command's help lists, and those of its subcommands.
func addFlags(t *testing.T, found features, program string, command ...string) {
	t.Helper()
	help := runIn(t, "", program, append(command, "--help")...)
	name := strings.Join(append([]string{filepath.Base(program)}, command...), " ")
	for _, match := range flagsInHelp.FindAllStringSubmatch(help, -1) {
		for _, flag := range match[1:] {
			found.Insert(strings.TrimSpace(name + " " + flag))
		}
	}
	if list := commandsInHelp.FindStringSubmatch(help); list != nil {
		for line := range strings.Lines(list[1]) {
			addFlags(t, found, program, append(command, strings.Fields(line)[0])...)
		}
	}
}

func TestNoCommandOrFlagOfAReleaseIsGone(t *testing.T) {
	t.Parallel()
	repo.ForEachRelease(t, func(t *testing.T, tree string) {
		flagsIn := func(bin string) features {
			found := features{}
			addFlags(t, found, bin+"/controller")
			addFlags(t, found, bin+"/kubectl-modelkeel")
			return found
		}
		build := func(tree string) string {
			bin := t.TempDir()
			runIn(t, tree, "go", "build", "-ldflags=-s -w", "-o", bin, "./cmd/controller", "./cmd/kubectl-modelkeel")
			return bin
		}
		released, bin := flagsIn(build(tree)), build(repo.Path("."))
		assert.Empty(t, sets.List(released.Difference(flagsIn(bin))))

		// Swapped, each program lacks the other's flags.
		swapped := t.TempDir()
		require.NoError(t, os.Rename(bin+"/controller", swapped+"/kubectl-modelkeel"))
		require.NoError(t, os.Rename(bin+"/kubectl-modelkeel", swapped+"/controller"))
		assert.Subset(t, sets.List(released.Difference(flagsIn(swapped))),
			[]string{"controller -agent-image", "kubectl-modelkeel why -w", "kubectl-modelkeel why --watch", "kubectl-modelkeel probe set --http-path"})
	})
}
