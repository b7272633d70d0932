//go:build integration

package release

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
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

// manualOf returns the README and the pages for users of a released tree.
func manualOf(t *testing.T, tree string) string {
	t.Helper()
	manual := model.Read(t, tree+"/README.md")
	require.NoError(t, fs.WalkDir(os.DirFS(tree), "docs", func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, ".md") && path != "docs/development.md" {
			manual += model.Read(t, filepath.Join(tree, path))
		}
		return err
	}))
	return manual
}

var (
	// These match the lines of apidiff's report.
	removedPackage = regexp.MustCompile(`^- package \S+/(pkg/\S+): `)
	changedName    = regexp.MustCompile(`^- \S*?(\w+)\.\(?\*?(\w+)\)?(\.\w+)?[:,]`)
	// statusWord matches a constant whose value users read in a status.
	statusWord = regexp.MustCompile(`^(?:Reason|Condition|Warning)(\w+)$`)
)

// shows reports whether a manual shows what a line of apidiff's report is about: a package's path, a qualified name, or a word of the status.
func shows(manual, line string) bool {
	has := func(name string) bool { return regexp.MustCompile(regexp.QuoteMeta(name) + `\b`).MatchString(manual) }
	if match := removedPackage.FindStringSubmatch(line); match != nil {
		return has(match[1])
	}
	match := changedName.FindStringSubmatch(line)
	if match == nil {
		return true // A line that is not understood must not pass unseen.
	}
	pkg, name, member := match[1], match[2], match[3]
	if word := statusWord.FindStringSubmatch(name); word != nil && member == "" && has("`"+word[1]) {
		return true
	}
	return has(pkg+"."+name) && has(strings.TrimPrefix(member, "."))
}

func TestTheGoAPIThatEachReleasesManualShowsIsCompatible(t *testing.T) {
	t.Parallel()
	repo.ForEachRelease(t, func(t *testing.T, tree string) {
		out := strings.Fields(runIn(t, repo.Path("."), "go", "tool", "-modfile=hack/tools.mod", "-n", "apidiff"))
		apidiff := out[len(out)-1] // Go may report downloads first.
		export := func(tree string) string {
			file := filepath.Join(t.TempDir(), "api")
			runIn(t, tree, apidiff, "-m", "-w", file, "github.com/modelkeel/modelkeel/pkg")
			return file
		}
		released, manual := export(tree), manualOf(t, tree)
		changesIn := func(tree string) []string {
			return regexp.MustCompile(`(?m)^- .*`).FindAllString(runIn(t, tree, apidiff, "-m", "-incompatible", released, export(tree)), -1)
		}
		shownIn := func(manual string, changes []string) string {
			return strings.Join(slices.DeleteFunc(slices.Clone(changes), func(line string) bool { return !shows(manual, line) }), "\n")
		}
		assert.Empty(t, shownIn(manual, changesIn(repo.Path("."))))

		broken := t.TempDir()
		write(t, broken+"/go.mod", "module github.com/modelkeel/modelkeel\n")
		write(t, broken+"/pkg/apis/v1alpha1/api.go", "package v1alpha1\nconst ReasonModelTampered = \"Renamed\"\ntype Model struct{}\n")
		changes := changesIn(broken)
		report := shownIn(manual, changes)
		assert.Contains(t, report, "ReasonModelTampered: value changed")
		assert.Contains(t, report, "pkg/oms: removed")
		assert.NotRegexp(t, `ModelServerSpec|Model\.Path|DeepCopy`, report)
		report = shownIn("v1alpha1.ModelServerSpec{Models: []v1alpha1.Model{{Path: path}}}", changes)
		assert.Contains(t, report, "ModelServerSpec: removed")
		assert.Contains(t, report, "Model.Path: removed")
		assert.NotContains(t, report, "Model.Digest")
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

// droppedDefaults are the schema's defaults that were given up on purpose, by the field's path below a ModelServer's spec.
var droppedDefaults = map[string]string{
	"proxy.enabled":                       "false",
	"continuousValidation.cutConnections": "false",
	"continuousValidation.interval":       "5m",
	"placements[].weight":                 "1",
}

func dropDefaults(found features) {
	for field, value := range droppedDefaults {
		found.Delete("v1alpha1/ModelServer.spec." + field + " defaults to " + value)
	}
}

// replacedFields are the fields of a ModelServer that were given up on purpose, each with the field that replaces it.
var replacedFields = map[string]string{"status.models[].clusters": "status.models[].clusterNames"}

func dropReplacedFields(found features) {
	for field := range replacedFields {
		maps.DeleteFunc(found, func(feature string, _ sets.Empty) bool {
			return strings.HasPrefix(feature, "v1alpha1/ModelServer."+field+" ")
		})
	}
}

func TestTheChangelogNamesEachReplacedField(t *testing.T) {
	t.Parallel()
	changelog, today := model.Read(t, repo.Path("CHANGELOG.md")), chartFeatures(t, loadChart(t, repo.Path(".")))
	for field, replacement := range replacedFields {
		assert.Contains(t, changelog, "`"+field+"`")
		assert.Contains(t, changelog, "`"+replacement+"`")
		assert.False(t, today.Has("v1alpha1/ModelServer."+field+" exists"), "the list has %s, which is still there", field)
		assert.True(t, today.Has("v1alpha1/ModelServer."+replacement+" exists"), "there is no %s", replacement)
	}
}

func TestTheChangelogNamesEachDroppedDefault(t *testing.T) {
	t.Parallel()
	changelog, today := model.Read(t, repo.Path("CHANGELOG.md")), chartFeatures(t, loadChart(t, repo.Path(".")))
	assert.Contains(t, changelog, loadChart(t, repo.Path(".")).Metadata.Version)
	for field := range droppedDefaults {
		assert.Contains(t, changelog, field)
	}
	kept := today.Clone()
	dropDefaults(kept)
	assert.Empty(t, today.Difference(kept), "the list has a default that is still there")
}

func TestNoCRDFieldEnumValueOrChartValueOfAReleaseIsGone(t *testing.T) {
	t.Parallel()
	repo.ForEachRelease(t, func(t *testing.T, tree string) {
		released := chartFeatures(t, loadChart(t, tree))
		dropDefaults(released)
		dropReplacedFields(released)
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
