//go:build integration

package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

func setAddons(s *kube.Space, server *v1alpha1.ModelServer, text string) {
	s.Helper()
	s.Edit(server, func() { server.Spec.Addons = *kube.Parse[[]v1alpha1.Addon](s, text) })
}

// installCRD makes a kind that takes anything.
func installCRD(s *kube.Space, group, kind, plural string) {
	s.Helper()
	require.NoError(s, admin.Create(s.Context(), fromYAML(s, fmt.Sprintf(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[3]s.%[1]s, annotations: {api-approved.kubernetes.io: "unapproved, a test's stand-in"}}
spec:
  group: %[1]s
  scope: Namespaced
  names: {kind: %[2]s, plural: %[3]s}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]`,
		group, kind, plural))))
}

func assertSpec(s *kube.Space, kind, want string) {
	s.Helper()
	objects := listKind(s, kind)
	require.Len(s, objects, 1, kind)
	got, err := yaml.Marshal(objects[0].Object["spec"])
	require.NoError(s, err)
	assert.YAMLEq(s, want, string(got))
}

func TestTheShippedAddonsRollOutInPhasesOnceTheirCRDsArriveAndGoInReverse(t *testing.T) {
	s := newSpace(t)
	server := newServer(s)
	addModel(s, server)
	mainContainer(server).Image = stuckImage
	server.Spec.Addons = *kube.Parse[[]v1alpha1.Addon](t, `[{name: httproute, params: {hostname: llm.example.com}}, {name: podmonitor},
		{name: account}, {name: pdb, params: {minAvailable: 50%}}, {name: networkpolicy, params: {namespaces: "a, b", routers: main}}]`)
	s.Create(server)
	s.AwaitBlocked(server, v1alpha1.ReasonInstancesProvisioning)
	assert.Equal(t, []string{"poddisruptionbudgets", "networkpolicies", "serviceaccounts", "deployments", "services"},
		resourcesWritten(s, "PATCH"), "publish waits for deploy")

	require.NoError(t, setPodStatus(t.Context(), s.Pod(server), running(true)))
	s.AwaitBlocked(server, v1alpha1.ReasonApplyFailed, `add-on "httproute": the CRD of HTTPRoute in gateway.networking.k8s.io/v1 is not installed`)
	release := operator.holdWatch(t, "/apis/gateway.networking.k8s.io/v1/httproutes")
	installCRD(s, "gateway.networking.k8s.io", "HTTPRoute", "httproutes")
	installCRD(s, "monitoring.coreos.com", "PodMonitor", "podmonitors")
	s.AwaitReady(server)

	const selector = "{matchLabels: {modelkeel.dev/server: llm}}"
	assertSpec(s, kindBudget, "{minAvailable: 50%, unhealthyPodEvictionPolicy: AlwaysAllow, selector: {matchLabels: {modelkeel.dev/server: llm}, "+
		"matchExpressions: [{key: modelkeel.dev/role, operator: NotIn, values: [activator, canary]}]}}")
	assertSpec(s, "networking.k8s.io/v1 NetworkPolicy", `
podSelector: `+selector+`
policyTypes: [Ingress]
ingress:
  - from: [{namespaceSelector: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: [`+s.Namespace+`, a, b]}]}}]
  - from: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: modelkeel}}, podSelector: {matchExpressions: [{key: modelkeel.dev/router, operator: In, values: [main]}]}}]
  - from: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: modelkeel}}}]
    ports: [{protocol: TCP, port: 9913}]`)
	assertSpec(s, "gateway.networking.k8s.io/v1 HTTPRoute", `
parentRefs: [{name: gateway, namespace: `+s.Namespace+`}]
hostnames: [llm.example.com]
rules: [{matches: [{path: {type: PathPrefix, value: /}}], backendRefs: [{name: llm, port: 8000}], timeouts: {request: 0s}}]`)
	assertSpec(s, "monitoring.coreos.com/v1 PodMonitor", `
selector: `+selector+`
podMetricsEndpoints: [{port: modelkeel, path: /metrics, interval: 30s}, {port: modelkeel-agent, interval: 30s}]`)

	for _, when := range []string{"before its watch has synced", "afterwards"} {
		assertAtRest(s, server)
		s.Delete(&listKind(s, "gateway.networking.k8s.io/v1 HTTPRoute")[0])
		s.Await("the route to return "+when, func(c *assert.CollectT) { assert.Len(c, listKind(s, "gateway.networking.k8s.io/v1 HTTPRoute"), 1) })
		release()
	}
	assertAtRest(s, server)

	pods := s.PodNames(server)
	setAddons(s, server, "[{name: podmonitor}, {name: networkpolicy}]")
	s.AwaitGone(&policyv1.PodDisruptionBudget{ObjectMeta: kube.Named("llm")})
	assert.Equal(t, []string{"httproutes", "serviceaccounts", "poddisruptionbudgets"}, resourcesWritten(s, "DELETE"))
	assert.Equal(t, pods, s.PodNames(server))
}

// resourcesWritten returns the resources that got the method, in the order of the first time.
func resourcesWritten(s *kube.Space, method string) (resources []string) {
	for _, write := range operator.takeWrites(s) {
		_, rest, _ := strings.Cut(write, s.Namespace+"/")
		if resource, _, _ := strings.Cut(rest, "/"); strings.HasPrefix(write, method) && !slices.Contains(resources, resource) {
			resources = append(resources, resource)
		}
	}
	return resources
}

func TestWhatARevisionDropsStaysUntilItHasSucceeded(t *testing.T) {
	s := newSpace(t)
	server := newServer(s)
	server.Spec.Addons = []v1alpha1.Addon{{Name: "pdb"}}
	serve(s, server)
	budget := &policyv1.PodDisruptionBudget{ObjectMeta: kube.Named("llm")}
	s.Edit(budget, func() { budget.Spec.MaxUnavailable.IntVal = 9 })
	s.AwaitObject(budget, func(c *assert.CollectT) { assert.EqualValues(c, 1, budget.Spec.MaxUnavailable.IntVal) })

	s.Edit(server, func() {
		server.Spec.Addons, server.Spec.Service.Name, mainContainer(server).Image = nil, "next", stuckImage
	})
	s.AwaitBlocked(server, v1alpha1.ReasonInstancesProvisioning)
	assertAtRest(s, server)
	assertUnchanged(s, budget)
	require.NoError(t, s.Refresh(service("llm")))

	setImage(s, server, "v2")
	s.AwaitGone(budget)
	s.AwaitGone(service("llm"))
}

func TestAPlatformTeamsAddonKeepsAParamAsTextAndAdoptsNothing(t *testing.T) {
	s := newSpace(t)
	const note = "\"}\nautomountServiceAccountToken: true\n{{ .Name }}"
	foreign, server := &corev1.ServiceAccount{ObjectMeta: kube.Named("llm")}, newServer(s)
	server.Spec.Rollout.CollisionProtection = v1alpha1.CollisionNone
	server.Spec.Addons = []v1alpha1.Addon{{Name: "account", Params: map[string]string{"note": note}}}
	s.Create(foreign, server)
	s.AwaitBlocked(server, v1alpha1.ReasonObjectCollision, `ServiceAccount "llm"`, "an add-on adopts nothing")
	assert.Empty(t, listKind(s, "apps/v1 Deployment"), "deploy waits for identity")

	s.Delete(foreign)
	s.AwaitReady(server)
	require.NoError(t, s.Refresh(foreign))
	assert.Equal(t, note, foreign.Annotations["note"])
	assert.Nil(t, foreign.AutomountServiceAccountToken)
}

func TestABadAddonIsInvalidAndWhatServesGoesOn(t *testing.T) {
	s := newSpace(t)
	server := serve(s, newServer(s))
	pods := s.PodNames(server)
	// Only the first makes a revision. The faults of the later specs must be reported ahead of that revision's.
	for _, c := range []struct{ addons, says string }{
		{"[{name: class}]", `add-on "class": its kind is cluster-scoped`},
		{"[{name: pbd}]", `add-on "pbd": the chart defines no such add-on`},
		{"[{name: httproute, params: {hostname: 'a b'}}]", `add-on "httproute": the param "hostname" is "a b"`},
	} {
		setAddons(s, server, c.addons)
		s.AwaitBlocked(server, v1alpha1.ReasonInvalidSpec, c.says)
		assert.Equal(t, pods, s.PodNames(server))
	}
	code, out := plugin(s, "restart", "llm")
	assert.Equal(t, 1, code)
	assert.Contains(t, out, "while the spec is invalid")
	assert.Error(t, admin.Get(t.Context(), client.ObjectKey{Name: "urgent"}, &schedulingv1.PriorityClass{}))
}
