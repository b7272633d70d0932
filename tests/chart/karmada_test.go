package chart

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"helm.sh/helm/v3/pkg/releaseutil"
	appsv1 "k8s.io/api/apps/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"github.com/modelkeel/modelkeel/internal/test/chart"
)

func TestTheReleaseOnAHubHasNothingThatNeedsAPod(t *testing.T) {
	rendered, err := chart.Render(chart.Release, `{karmada: {apiServer: true, namespaces: [team]}, replicas: 2, networkPolicy: {enabled: true},
		monitoring: {podMonitors: {enabled: true}, alerts: {enabled: true}, dashboard: {enabled: true}}}`, "1.30.0")
	require.NoError(t, err)
	kinds := map[string]bool{}
	for _, text := range releaseutil.SplitManifests(rendered.Manifest) {
		var object metav1.TypeMeta
		require.NoError(t, yaml.Unmarshal([]byte(text), &object))
		kinds[object.Kind] = true
	}
	assert.Equal(t, []string{
		"ClusterRole", "ClusterRoleBinding", "CustomResourceDefinition", "Lease", "ResourceInterpreterCustomization", "Role", "RoleBinding",
		"ServiceAccount", "ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding",
	}, slices.Sorted(maps.Keys(kinds)))
	assert.Empty(t, rendered.Hooks)
	assert.Contains(t, rendered.Info.Notes, "ServiceAccount modelkeel/modelkeel-hub")
}

func TestTheHubControllerIsASecondDeploymentWithTheControllersSettings(t *testing.T) {
	const values = `{karmada: {hubController: {enabled: true, kubeconfigSecret: "1e3"}, namespaces: ["123", team]}, replicas: 2, networkPolicy: {enabled: true},
		topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway}]}`
	controller := chart.Object[appsv1.Deployment](t, values, "Deployment", "modelkeel").Spec
	hub := chart.Object[appsv1.Deployment](t, values, "Deployment", "modelkeel-hub").Spec
	assertRestricted(t, hub.Template)
	assert.Equal(t, controller.Replicas, hub.Replicas)
	assert.Equal(t, new(false), hub.Template.Spec.AutomountServiceAccountToken)
	assert.Equal(t, "1e3", hub.Template.Spec.Volumes[0].Secret.SecretName)
	assert.Subset(t, hub.Template.Spec.Containers[0].Args, []string{"--hub", "--hub-namespace=123", "--hub-namespace=team", "--leader-elect"})

	assert.False(t, labels.SelectorFromSet(controller.Selector.MatchLabels).Matches(labels.Set(hub.Template.Labels)))
	assert.True(t, labels.SelectorFromSet(hub.Selector.MatchLabels).Matches(labels.Set(hub.Template.Labels)))
	assert.Equal(t, hub.Selector, hub.Template.Spec.TopologySpreadConstraints[0].LabelSelector)
	assert.Equal(t, hub.Selector, chart.Object[policyv1.PodDisruptionBudget](t, values, "PodDisruptionBudget", "modelkeel-hub").Spec.Selector)
	assert.Equal(t, *hub.Selector, chart.Object[networkingv1.NetworkPolicy](t, values, "NetworkPolicy", "modelkeel-hub").Spec.PodSelector)
}

func TestKarmadaValuesThatCannotWorkAreRefused(t *testing.T) {
	for values, says := range map[string]string{
		"hubController: {enabled: true}":                                       "kubeconfigSecret must name a Secret",
		"hubController: {enabled: true, kubeconfigSecret: Hub Secret}":         "kubeconfigSecret",
		"hubController: {enabled: true, kubeconfigSecret: a}, apiServer: true": "belong to different releases",
		"namespaces: [karmada-cluster]":                                        "cannot list karmada-cluster",
		"namespaces: [kube-system]":                                            "cannot list kube-system",
		`namespaces: ["*"]`:                                                    "namespaces/0",
		`namespaces: [""]`:                                                     "namespaces/0",
		"namespaces: [a, a]":                                                   "namespaces",
	} {
		_, err := chart.Render(chart.Release, "karmada: {"+values+"}", "1.30.0")
		assert.ErrorContains(t, err, says, values)
	}
}
