package chart

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/modelkeel/modelkeel/internal/test/chart"
)

const routerName = "modelkeel-router-main"

func TestARouterIsRestrictedAndReadsOnlyItsNamespaces(t *testing.T) {
	const values = `{routers: {main: {namespaces: {search: [llama-3, "org/*"]}, keysSecret: keys}}, monitoring: {podMonitors: {enabled: true}, dashboard: {enabled: true}}}`
	router := chart.Object[appsv1.Deployment](t, values, "Deployment", routerName)
	assertRestricted(t, router.Spec.Template)
	assert.NotEqual(t, chart.Object[appsv1.Deployment](t, values, "Deployment", "modelkeel").Spec.Template.Labels["app.kubernetes.io/name"], router.Spec.Template.Labels["app.kubernetes.io/name"])
	role := chart.Object[rbacv1.Role](t, values, "Role", routerName)
	assert.Equal(t, "search", role.Namespace)
	assert.Equal(t, []rbacv1.PolicyRule{{APIGroups: []string{"modelkeel.dev"}, Resources: []string{"modelservers"}, Verbs: []string{"list", "watch"}}}, role.Rules)
	assert.NotContains(t, strings.Join(slices.Collect(maps.Values(chart.Manifests(t, values, "ClusterRoleBinding"))), ""), routerName)
	for _, kind := range []string{"Service", "PodDisruptionBudget", "PodMonitor"} {
		assert.Contains(t, chart.Manifests(t, values, kind), routerName)
	}
	assert.Contains(t, chart.Object[corev1.ConfigMap](t, values, "ConfigMap", "modelkeel-dashboard").Data["modelkeel.json"], "modelkeel_router_tokens_total")
}

func TestARouterThatIsOpenByAccidentOrHasOverlappingGrantsDoesNotRender(t *testing.T) {
	for router, want := range map[string]string{
		`namespaces: {a: [x]}`:                                       "needs either keysSecret",
		`namespaces: {a: [x]}, anonymous: false`:                     "needs either keysSecret",
		`namespaces: {a: [x]}, anonymous: true, keysSecret: k`:       "needs either keysSecret",
		`anonymous: true`:                                            "needs namespaces",
		`namespaces: {a: [x], b: [x]}, anonymous: true`:              `"x" of b overlaps "x" of a`,
		`namespaces: {a: ["org/*"], b: [org/x]}, anonymous: true`:    "overlaps",
		`namespaces: {a: ["org/x*"], b: ["org/*"]}, anonymous: true`: "overlaps",
		`namespaces: {a: ["a*b"]}, anonymous: true`:                  "does not match",
	} {
		_, err := chart.Render(chart.Release, "routers: {main: {"+router+"}}", "1.30.0")
		assert.ErrorContains(t, err, want, router)
	}
	_, err := chart.Render(chart.Release, `routers: {main: {namespaces: {a: [x, "x*"], b: ["y*"]}, anonymous: true}}`, "1.30.0")
	assert.NoError(t, err)
}
