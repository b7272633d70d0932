//go:build integration

package integration

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/internal/test/apiserver"
	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/cli"
)

func TestWhyWithoutANameListsTheServersThatNeedALook(t *testing.T) {
	s := newSpace(t)
	assert.Contains(t, mustPlugin(s, "why"), "There are no ModelServers in the namespace")
	named := func(name string) *v1alpha1.ModelServer {
		server := newServer(s)
		server.Name, mainContainer(server).ReadinessProbe = name, kube.Parse[corev1.Probe](t, "httpGet: {port: 8000}")
		return server
	}
	serve(s, named("fine"))
	assert.Contains(t, mustPlugin(s, "why"), "is ready and has no warning (1 in all)")

	serve(s, newServer(s))
	assert.Regexp(t, `^NAME +READY +REASON +WARNINGS +MESSAGE\nllm +true +- +DefaultProbe +container "server" .*\n$`, mustPlugin(s, "why"))

	blocked := named("blocked")
	mainContainer(blocked).Image = stuckImage
	s.Create(blocked)
	require.NoError(t, setPodStatus(t.Context(), s.Pod(blocked), noImage))
	s.AwaitBlocked(blocked, v1alpha1.ReasonImageUnavailable)
	code, out := plugin(s, "why")
	assert.Equal(t, 1, code)
	assert.Regexp(t, `^NAME.*\nblocked +false +ImageUnavailable +- +.*cannot get its image.*\nllm +true.*\n$`, out)
	_, out = plugin(s, "why", "-A")
	assert.Regexp(t, `(?m)^`+s.Namespace+` +blocked +false +ImageUnavailable`, out)

	for says, args := range map[string][]string{"not both": {"why", "llm", "-A"}, "deleted server leaves no record": {"models", "gone", "--at", "1h"}} {
		code, out := plugin(s, args...)
		assert.Equal(t, 2, code)
		assert.Contains(t, out, says)
	}
}

func TestWhyShowsTheAutoscalerAndWorksForAUserWhoMayNotListThem(t *testing.T) {
	s := newSpace(t)
	serve(s, newServer(s))
	a := newAutoscaler(s, "scaleTargetRef: {apiVersion: modelkeel.dev/v1alpha1, kind: ModelServer, name: llm}, policy: "+fixedAt(1))
	other := newAutoscaler(s, "policy: "+fixedAt(1))
	other.Name = "of-a-statefulset"
	s.Create(a, other,
		kube.Parse[rbacv1.Role](t, `{metadata: {name: r}, rules: [{apiGroups: ["", apps, modelkeel.dev], resources: [pods, deployments, modelservers], verbs: [get, list]}]}`),
		kube.Parse[rbacv1.RoleBinding](t, `{metadata: {name: r}, roleRef: {kind: Role, name: r}, subjects: [{kind: User, name: ada}]}`))
	s.AwaitPolicies(a, 1, "0=Applied")
	out := mustPlugin(s, "why", "llm")
	assert.Contains(t, out, "✓ autoscaler/llm  PolicyApplied, 1 desired")
	assert.NotContains(t, out, other.Name)
	assert.Equal(t, 1, strings.Count(out, "DefaultProbe"), out)
	assert.Regexp(t, `"reason": "DefaultProbe",\s+"message": "container \\"server\\"`, mustPlugin(s, "why", "llm", "-o", "json"))
	assert.Regexp(t, `! autoscaler unknown .*forbidden`, mustPlugin(s, "why", "llm", "--as", "ada"))
}

func TestHistoryAndDiffShowAModelsPathAndDigest(t *testing.T) {
	s := newSpace(t)
	server := newServer(s)
	addModel(s, server)
	digest := func(digit string) string { return "sha256:" + strings.Repeat(digit, 64) }
	mainContainer(server).Image = stuckImage
	server.Spec.Models[0].Path, server.Spec.Models[0].Digest = "/models/v1", digest("1")
	s.Create(server)
	s.Pod(server)
	s.Edit(server, func() { server.Spec.Models[0].Path, server.Spec.Models[0].Digest = "/models/v2", digest("2") })
	s.AwaitObject(revision(2), func(*assert.CollectT) {})
	assert.Regexp(t, `\n1 .* /models/v1@sha256:1{12} +-\n2 .* /models/v2@sha256:2{12} +-\n`, mustPlugin(s, "history", "llm"))
	diff := mustPlugin(s, "diff", "llm")
	for _, line := range []string{`- +"path": "/models/v1",`, `\+ +"path": "/models/v2",`, `- +"digest": "sha256:1{64}",`, `\+ +"digest": "sha256:2{64}",`} {
		assert.Regexp(t, "(?m)^"+line+"$", diff)
	}
}

// The servers are on an API server of their own, where no controller makes pods for them.
func TestTheFleetViewsMakeAsManyRequestsForAThousandServersAsForOne(t *testing.T) {
	s := newSpace(t)
	own, err := apiserver.Start(t.TempDir())
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, own.Stop()) })
	c, err := kube.NewClient(own.Config)
	require.NoError(t, err)
	for _, name := range []string{"modelservers.modelkeel.dev", "modelserverrevisions.modelkeel.dev"} {
		crd := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}}
		require.NoError(t, admin.Get(t.Context(), client.ObjectKey{Name: name}, crd))
		crd.SetResourceVersion("")
		require.NoError(t, c.Create(t.Context(), crd))
	}
	create := func(i int) error {
		server := newServer(s)
		server.Namespace, server.Name = []string{"default", "kube-public"}[i%2], fmt.Sprint("llm-", i)
		return c.Create(t.Context(), server)
	}
	s.Await("the CRDs", func(t *assert.CollectT) {
		require.NoError(t, c.List(s.Context(), &v1alpha1.ModelServerRevisionList{}))
		require.NoError(t, create(0))
	})

	address, err := url.Parse(own.Config.Host)
	require.NoError(t, err)
	forward := httputil.NewSingleHostReverseProxy(address)
	forward.Transport, err = rest.TransportFor(own.Config)
	require.NoError(t, err)
	var requests atomic.Int32
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		forward.ServeHTTP(w, r)
	}))
	defer proxy.Close()
	kubeconfig := t.TempDir() + "/kubeconfig"
	require.NoError(t, writeKubeconfig(kubeconfig, proxy.URL))
	count := func(servers int) (counts []int32) {
		for _, command := range []string{"why", "models", "models --at 1h"} {
			var out strings.Builder
			cli.Run(t.Context(), append(strings.Fields(command), "-A", "--kubeconfig", kubeconfig), &out, &out)
			require.Equal(t, servers, strings.Count(out.String(), "llm-"), "%s: %.500s", command, out.String())
			counts = append(counts, requests.Swap(0))
		}
		return counts
	}

	forOne := count(1)
	workqueue.ParallelizeUntil(t.Context(), 8, 999, func(i int) { assert.NoError(t, create(i+1)) })
	assert.Equal(t, forOne, count(1000))
	t.Log("requests, with discovery:", forOne)
}
