package chart

import (
	"crypto/elliptic"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"

	monitoringv1 "github.com/prometheus-operator/prometheus-operator/pkg/apis/monitoring/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"helm.sh/helm/v3/pkg/action"
	"helm.sh/helm/v3/pkg/chartutil"
	"helm.sh/helm/v3/pkg/kube/fake"
	"helm.sh/helm/v3/pkg/releaseutil"
	"helm.sh/helm/v3/pkg/storage"
	"helm.sh/helm/v3/pkg/storage/driver"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"github.com/modelkeel/modelkeel/internal/test/chart"
	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/repo"
)

// everything turns on each object that the chart can make, but for Karmada's.
const everything = `
replicas: 2
networkPolicy: {enabled: true}
monitoring: {podMonitors: {enabled: true}, alerts: {enabled: true}, dashboard: {enabled: true}}
`

func TestRenderingIsRepeatableAndHasNoDuplicateKey(t *testing.T) {
	first, err := chart.Render(chart.Release, everything, "1.30.0")
	require.NoError(t, err)
	for range 3 {
		again, err := chart.Render(chart.Release, everything, "1.34.0")
		require.NoError(t, err)
		assert.Equal(t, first.Manifest, again.Manifest)
	}
	for _, text := range releaseutil.SplitManifests(first.Manifest) {
		assert.NoError(t, yaml.UnmarshalStrict([]byte(text), new(any)), "Flux would refuse it")
	}
}

func TestAnUpgradeThatReusesValuesHasTheDefaultsOfABlockThatTheEarlierChartLacked(t *testing.T) {
	want, err := chart.Render(chart.Release, "", "1.30.0")
	require.NoError(t, err)
	for block := range want.Chart.Values {
		t.Run(block, func(t *testing.T) {
			t.Parallel()
			earlier, err := chart.Load()
			require.NoError(t, err)
			today, err := chart.Load()
			require.NoError(t, err)
			delete(earlier.Values, block)
			capabilities := chartutil.DefaultCapabilities.Copy()
			capabilities.KubeVersion = chartutil.KubeVersion{Version: "v1.30.0"}
			helm := &action.Configuration{
				Releases: storage.Init(driver.NewMemory()), KubeClient: &fake.PrintingKubeClient{Out: io.Discard},
				Capabilities: capabilities, Log: func(string, ...any) {},
			}
			install, upgrade := action.NewInstall(helm), action.NewUpgrade(helm)
			install.ReleaseName, install.Namespace, upgrade.ReuseValues = chart.Release, chart.Namespace, true
			_, err = install.Run(earlier, nil)
			require.NoError(t, err)
			got, err := upgrade.Run(chart.Release, today, nil)
			require.NoError(t, err)
			assert.Equal(t, want.Manifest, got.Manifest)
		})
	}
}

// Helm does not say in which order it renders.
func TestEveryTemplateBeginsWithTheDefaults(t *testing.T) {
	loaded, err := chart.Load()
	require.NoError(t, err)
	for _, template := range loaded.Templates {
		if !strings.HasSuffix(template.Name, ".tpl") {
			assert.True(t, strings.HasPrefix(string(template.Data), `{{- include "modelkeel.defaults" . -}}`), template.Name)
		}
	}
}

type valueSchema struct {
	Properties           map[string]valueSchema
	AdditionalProperties json.RawMessage
	Description          string
}

func TestEveryValueIsInTheSchemaAndInTheReferenceAndAMisspeltOneIsNamed(t *testing.T) {
	loaded, err := chart.Load()
	require.NoError(t, err)
	var root valueSchema
	require.NoError(t, json.Unmarshal(loaded.Schema, &root))
	maps.DeleteFunc(root.Properties, func(_ string, s valueSchema) bool { return strings.HasSuffix(s.Description, "It is not read.") })
	reference := model.Read(t, repo.Path("docs/reference/values.md"))
	assert.NotContains(t, reference, "|  |", "a value has no comment")

	var check func(path, around string, schema valueSchema, values map[string]any)
	check = func(path, around string, schema valueSchema, values map[string]any) {
		assert.ElementsMatch(t, slices.Collect(maps.Keys(schema.Properties)), slices.Collect(maps.Keys(values)), path)
		_, err := chart.Render(chart.Release, fmt.Sprintf(around, "{misspelt: 1}"), "1.30.0")
		assert.ErrorContains(t, err, "misspelt", path)
		for key, value := range values {
			inner := fmt.Sprintf(around, "{"+key+": %s}")
			if !strings.Contains(reference, "| `"+path+key+"` |") {
				require.IsType(t, values, value, "%s%s is not in the reference", path, key)
				check(path+key+".", inner, schema.Properties[key], value.(map[string]any))
				continue
			}
			_, err := chart.Render(chart.Release, fmt.Sprintf(inner, "[[1]]"), "1.30.0")
			assert.ErrorContains(t, err, "/"+key, "a value of the wrong type")
		}
	}
	check("", "%s", root, loaded.Values)
}

func TestCommonLabelsAndAnnotationsReachEveryObjectAsTextAndReplaceNoneOfOurs(t *testing.T) {
	const odd = "a: \"b\"\n---\n{{ fail }} # c"
	rendered, err := chart.Render("123", everything+fmt.Sprintf(`
commonLabels: {team: "007", app.kubernetes.io/name: other}
commonAnnotations: {note: %q, helm.sh/resource-policy: other}`, odd), "1.30.0")
	require.NoError(t, err)
	texts := slices.Collect(maps.Values(releaseutil.SplitManifests(rendered.Manifest)))
	for _, hook := range rendered.Hooks {
		texts = append(texts, hook.Manifest)
	}
	for _, text := range texts {
		var object metav1.PartialObjectMetadata
		require.NoError(t, yaml.Unmarshal([]byte(text), &object))
		assert.Subset(t, object.Labels, map[string]string{"team": "007", "app.kubernetes.io/instance": "123"}, object.Kind)
		assert.Contains(t, object.Labels["app.kubernetes.io/name"], "modelkeel")
		assert.Equal(t, odd, object.Annotations["note"], object.Kind)
		if object.Kind == "CustomResourceDefinition" {
			assert.Equal(t, "keep", object.Annotations["helm.sh/resource-policy"])
		}
	}
}

func TestThePodsValuesReachThePod(t *testing.T) {
	digest := "sha256:" + strings.Repeat("0", 64)
	d := chart.Object[appsv1.Deployment](t, `
image: {tag: old, digest: "`+digest+`"}
replicas: 0
imagePullSecrets: [{name: registry}]
nodeSelector: {pool: system, kubernetes.io/os: null}
tolerations: [{operator: Exists}]
affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone}]}}
topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway}]
priorityClassName: urgent
podLabels: {a: "1", app.kubernetes.io/instance: other}
podAnnotations: {b: "true"}
log: {level: warn, format: text}`, "Deployment", chart.Release)
	pod, container := d.Spec.Template, d.Spec.Template.Spec.Containers[0]
	assert.Zero(t, *d.Spec.Replicas)
	assert.Equal(t, "localhost/modelkeel@"+digest, container.Image)
	assert.Subset(t, container.Args, []string{"--agent-image=" + container.Image, "--log-level=warn", "--log-format=text"})
	assert.Equal(t, []corev1.LocalObjectReference{{Name: "registry"}}, pod.Spec.ImagePullSecrets)
	assert.Equal(t, map[string]string{"pool": "system"}, pod.Spec.NodeSelector)
	assert.Len(t, pod.Spec.Tolerations, 1)
	assert.NotNil(t, pod.Spec.Affinity.PodAntiAffinity)
	assert.Equal(t, d.Spec.Selector, pod.Spec.TopologySpreadConstraints[0].LabelSelector)
	assert.Equal(t, "urgent", pod.Spec.PriorityClassName)
	assert.Subset(t, pod.Labels, labels.Merge(d.Spec.Selector.MatchLabels, labels.Set{"a": "1"}))
	assert.Equal(t, "true", pod.Annotations["b"])
}

func TestTheOptionalObjectsSelectTheControllerAndAreOffByDefault(t *testing.T) {
	selector := *chart.Object[appsv1.Deployment](t, everything, "Deployment", chart.Release).Spec.Selector
	assert.Equal(t, selector, *chart.Object[policyv1.PodDisruptionBudget](t, everything, "PodDisruptionBudget", chart.Release).Spec.Selector)
	assert.Equal(t, selector, chart.Object[networkingv1.NetworkPolicy](t, everything, "NetworkPolicy", chart.Release).Spec.PodSelector)
	assert.Equal(t, selector, chart.Object[monitoringv1.PodMonitor](t, everything, "PodMonitor", chart.Release).Spec.Selector)
	agents := chart.Object[monitoringv1.PodMonitor](t, everything, "PodMonitor", chart.Release+"-agents").Spec
	assert.False(t, agents.PodMetricsEndpoints[0].HonorLabels, "a tenant could write series of another namespace")

	plain, err := chart.Render(chart.Release, "crds: {install: false}", "1.30.0")
	require.NoError(t, err)
	assert.NotRegexp(t, `(?m)^kind: (PodDisruptionBudget|NetworkPolicy|PodMonitor|PrometheusRule|CustomResourceDefinition)$`, plain.Manifest)
	assert.Len(t, chart.Alerts(t, "ModelkeelServerStalled").Groups[0].Rules, len(chart.Alerts(t, "").Groups[0].Rules)-1)
}

func TestADamagedSignerFailsTheInstallAndAPastedOneDoesNot(t *testing.T) {
	key, authority := model.NewKey(t).Public, model.NewChain().Certify(model.New(t, t.TempDir()))
	withoutLine := func(text string, number int) string {
		return strings.Join(slices.Delete(strings.SplitAfter(text, "\n"), number-1, number), "")
	}
	render := func(signer string) error {
		_, err := chart.Render(chart.Release, "trust: {signers: {release: "+signer+"}}", "1.30.0")
		return err
	}
	for signer, says := range map[string]string{
		"{}": "exactly one",
		fmt.Sprintf("{publicKey: %q, certificateAuthority: a}", key):                     "exactly one",
		fmt.Sprintf("{publicKey: %q}", strings.ReplaceAll(key, "\n", " ")):               "line breaks",
		fmt.Sprintf("{publicKey: %q}", key+"-----BEGIN PRIVATE KEY-----"):                "no private key",
		fmt.Sprintf("{publicKey: %q}", strings.Join(strings.Split(key, ""), "\x00")):     "UTF-16",
		fmt.Sprintf("{publicKey: %q}", withoutLine(key, 3)):                              "block 1 is cut short",
		fmt.Sprintf("{publicKey: %q}", key+withoutLine(key, 2)):                          "block 2 is cut short",
		fmt.Sprintf("{publicKey: %q}", key+withoutLine(key, 4)):                          "block 2 is cut short",
		fmt.Sprintf("{certificateAuthority: %q}", withoutLine(authority, 4)):             "block 1 is cut short",
		fmt.Sprintf("{certificateAuthority: %q}", key):                                   "CERTIFICATE",
		`{keyless: {identity: a, issuer: b, trustedRoot: ./trusted_root.json}}`:          "--set-file",
		`{keyless: {issuer: b, trustedRoot: '{"mediaType": "a"}'}}`:                      "identityRegexp",
		`{keyless: {identityRegexp: "(", issuer: b, trustedRoot: '{"mediaType": "a"}'}}`: "identityRegexp",
	} {
		err := render(signer)
		assert.ErrorContains(t, err, "trust.signers.release", signer)
		assert.ErrorContains(t, err, says, signer)
	}
	for _, pasted := range []string{strings.ReplaceAll(key, "\n", "\r\n"), "\ufeffour key:\n" + key + key, "  " + strings.ReplaceAll(key, "\n", "\n  ")} {
		assert.NoError(t, render(fmt.Sprintf("{publicKey: %q}", pasted)), pasted)
	}
	// The lengths of these take two bytes and three.
	assert.NoError(t, render(fmt.Sprintf("{publicKey: %q}", strings.TrimSpace(key)+model.NewKeyOn(t, elliptic.P521()).Public)))
	assert.NoError(t, render(fmt.Sprintf("{certificateAuthority: %q}", authority)))
	rendered, err := chart.Render(chart.Release, fmt.Sprintf("trust: {signers: {b: {publicKey: %[1]q}, gone: null, a: {publicKey: %[1]q}}}", key), "1.30.0")
	require.NoError(t, err)
	assert.Contains(t, rendered.Info.Notes, "Trusted signers: a, b.")
}

func TestAWithdrawnSignerHasNoKeyWhateverElseItsValuesSay(t *testing.T) {
	key := model.NewKey(t).Public
	values := fmt.Sprintf(`trust: {signers: {kept: {publicKey: %[1]q, withdrawn: false},
  leaked: {publicKey: %[1]q, withdrawn: true}, damaged: {publicKey: a, withdrawn: true}, bare: {withdrawn: true}}}`, key)
	assert.Equal(t, map[string]string{"kept": fmt.Sprintf(`{"publicKey":%q}`, key), "leaked": "", "damaged": "", "bare": ""},
		chart.Object[corev1.ConfigMap](t, values, "ConfigMap", "modelkeel-signers").Data)
	rendered, err := chart.Render(chart.Release, values, "1.30.0")
	require.NoError(t, err)
	assert.Contains(t, rendered.Info.Notes, "Trusted signers: kept.\nWithdrawn signers: bare, damaged, leaked.\n")

	_, err = chart.Render(chart.Release, `trust: {signers: {release: {withdrawn: "false"}}}`, "1.30.0")
	assert.ErrorContains(t, err, "withdrawn")
}
