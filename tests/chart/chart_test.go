package chart

import (
	"encoding/json"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"helm.sh/helm/v3/pkg/action"
	"helm.sh/helm/v3/pkg/ignore"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	podsecurity "k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"

	"github.com/modelkeel/modelkeel/internal/test/chart"
	"github.com/modelkeel/modelkeel/internal/test/repo"
)

func TestTheChartLintsAndItsLockIsInStep(t *testing.T) {
	lint := action.NewLint()
	lint.Strict = true
	assert.Empty(t, lint.Run([]string{repo.Path(".")}, nil).Errors)

	loaded, err := chart.Load()
	require.NoError(t, err)
	require.Len(t, loaded.Lock.Dependencies, 1)
	assert.Equal(t, loaded.Dependencies()[0].Metadata.Version, loaded.Lock.Dependencies[0].Version)
}

func TestOnlyTheChartGoesIntoARelease(t *testing.T) {
	rendered, err := chart.Render(chart.Release, "", "1.30.0")
	require.NoError(t, err)
	for _, file := range rendered.Chart.Files {
		assert.Regexp(t, `^(LICENSE|README\.md|files/(alerts|dashboard|defaults)\.yaml|files/karmada/\w+\.lua)$`, path.Clean(file.Name))
	}
	stored, err := json.Marshal(rendered)
	require.NoError(t, err)
	assert.Less(t, len(stored), 512<<10, "a release must fit in a Secret even before it is compressed")
}

func TestWhatAUserLeavesInTheCheckoutStaysOutOfARelease(t *testing.T) {
	rules, err := ignore.ParseFile(repo.Path(".helmignore"))
	require.NoError(t, err)
	info, err := os.Stat(repo.Path("LICENSE"))
	require.NoError(t, err)
	for _, name := range []string{"key.pem", "chain.pem", "cosign.key", "password.txt", "token", "credentials", "models", "v1", "kubeconfig", "values-prod.yaml", ".env"} {
		assert.True(t, rules.Ignore(name, info), name)
	}
}

func TestEachCRDIsSmallAndOutlivesTheRelease(t *testing.T) {
	for name, text := range chart.Manifests(t, "", "CustomResourceDefinition") {
		assert.Less(t, len(text), 100_000, name)
		crd := chart.Object[apiextensionsv1.CustomResourceDefinition](t, "", "CustomResourceDefinition", name)
		assert.Equal(t, "keep", crd.Annotations["helm.sh/resource-policy"])
		assert.Contains(t, crd.Annotations["argocd.argoproj.io/sync-options"], "Prune=false")
	}
}

func assertRestricted(t *testing.T, pod corev1.PodTemplateSpec) {
	t.Helper()
	evaluator, err := policy.NewEvaluator(policy.DefaultChecks(), nil)
	require.NoError(t, err)
	restricted := podsecurity.LevelVersion{Level: podsecurity.LevelRestricted, Version: podsecurity.LatestVersion()}
	result := policy.AggregateCheckResults(evaluator.EvaluatePod(restricted, &pod.ObjectMeta, &pod.Spec))
	assert.True(t, result.Allowed, result.ForbiddenDetail())
}

func TestTheControllerIsRestrictedAndNamesItsOwnImageForTheAgent(t *testing.T) {
	pod := chart.Object[appsv1.Deployment](t, `image: {repository: example.com/mk, tag: "1.10"}`, "Deployment", chart.Release).Spec.Template
	assertRestricted(t, pod)
	assert.Equal(t, "example.com/mk:1.10", pod.Spec.Containers[0].Image)
	assert.Contains(t, pod.Spec.Containers[0].Args, "--agent-image=example.com/mk:1.10")
}

func TestTheControllerHasNoWildcardAndWritesNoSecretByDefault(t *testing.T) {
	for _, rule := range chart.Object[rbacv1.ClusterRole](t, "", "ClusterRole", chart.Release).Rules {
		assert.NotContains(t, strings.Join(slices.Concat(rule.APIGroups, rule.Resources, rule.Verbs), " "), "*")
		if slices.Contains(rule.Resources, "secrets") {
			assert.Subset(t, []string{"get", "list", "watch"}, rule.Verbs)
		}
	}
}

func TestBadValuesAndOldClustersAreRefusedByName(t *testing.T) {
	for values, says := range map[string]string{
		"replica: 2": "replica", "image: {tag: 1.10}": "tag", "replicas: two": "replicas", "resources: {limit: {}}": "limit",
		"resources: {limits: {memroy: 1Gi}}": "memroy", "resources: {limits: {memory: 1GB}}": "memory", "image: {digest: latest}": "digest",
		"tolerations: [{efect: NoSchedule}]": "efect", "podLabels: {a: 1}": "podLabels/a", "log: {level: verbose}": "log/level",
		"affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {terms: []}}}": "terms",
		"networkPolicy: {ingress: [{from: [{namespaceSelector: {matchLabel: {}}}]}]}":             "matchLabel",
		"monitoring: {alerts: {enabled: true, disabled: [Absent]}}":                               `disabled: there is no alert "Absent"`,
		"addons: {pdb: {phase: last}}":                                                            "phase", "addons: {mine: {kind: Widget}}": "template",
		"addons: {mine: {apiVersion: v1, kind: Secret, resource: secrets, phase: deploy, template: x}}": "addons.mine: an add-on cannot be",
	} {
		_, err := chart.Render(chart.Release, values, "1.30.0")
		assert.ErrorContains(t, err, says)
	}
	_, err := chart.Render(chart.Release, "", "1.29.9")
	require.ErrorContains(t, err, ">=1.30")
	_, err = chart.Render(chart.Release, "", "1.30.2-eks-1552ad0")
	assert.NoError(t, err)
}

func TestAWithdrawnAddonTakesItsRightsWithIt(t *testing.T) {
	role := func(values string) string { return chart.Manifests(t, values, "ClusterRole")[chart.Release] }
	assert.Contains(t, role(""), "httproutes")
	assert.NotContains(t, role("addons: {httproute: null}"), "httproutes")
}
