//go:build integration

package hub

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

func TestEachWrongSetUpGivesOneErrorThatNamesIt(t *testing.T) {
	file := func(content string) string {
		name := filepath.Join(t.TempDir(), "kubeconfig")
		require.NoError(t, os.WriteFile(name, []byte(content), 0o600))
		return name
	}
	refusing := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) }))
	defer refusing.Close()
	const clusters = "clusters: [{name: c, cluster: {server: '@'}}]\ncontexts: [{name: c, context: {cluster: c}}]\n"
	toRefusing := strings.Replace(clusters, "@", refusing.URL, 1)
	const secret = "karmada.hubController.kubeconfigSecret"

	for _, row := range []struct{ name, printed, want string }{
		{"no Secret", failureOf(t.Context(), t.TempDir()+"/kubeconfig"), secret + ".*no such file"},
		{"an empty key", failureOf(t.Context(), file("")), secret + ".*is empty"},
		{"no context", failureOf(t.Context(), file(toRefusing)), secret + ".*no current-context"},
		{"a bare token", failureOf(t.Context(), file("eyJhbGciOi.secret")), secret + ".*error loading config file"},
		{"a wrong token", failureOf(t.Context(), file(toRefusing+"current-context: c")), "cannot use the hub at " + refusing.URL + ".*credentials"},
		{"another cluster", withoutKarmada, "is not a Karmada API server, as it has no kind ResourceBinding"},
		{"no chart on the hub", withoutChart, "install the chart on .* with karmada.apiServer: true"},
		{"another user", failureOf(t.Context(), kubeconfigAs(t, "someone")), `the token of its ServiceAccount.*"someone" cannot list`},
		{"lists that differ", failureOf(t.Context(), kubeconfigAs(t, controllerUser), "--hub-namespace=default"), `karmada.namespaces must list "default"`},
	} {
		assert.Regexp(t, "^error: .*"+row.want+".*\n$", row.printed, row.name)
	}
}

func TestTheControllersTokenCanDoLittleElse(t *testing.T) {
	s := newSpace(t, listed)
	server := load(t, "serving").createServer(s)
	controller := clientAs(t, controllerUser)
	patch := func(text string) error {
		return controller.Patch(t.Context(), server.DeepCopy(), client.RawPatch(types.MergePatchType, []byte(text)), client.DryRunAll)
	}
	for _, text := range []string{
		`{"spec": {"replicas": 9}}`, `{"metadata": {"labels": {"a": "b"}}}`, `{"metadata": {"finalizers": ["a.io/b"]}}`,
		`{"metadata": {"annotations": {"modelkeel.dev/restarted-at": "now"}}}`, `{"metadata": {"annotations": null}}`,
		`{"metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "Secret", "name": "a", "uid": "a"}]}}`,
	} {
		s.Await("a refusal of "+text, func(c *assert.CollectT) { assert.True(c, apierrors.IsForbidden(patch(text))) })
	}
	assert.NoError(t, patch(`{"metadata": {"annotations": {"modelkeel.dev/hub-references": "{}"}}}`))

	assert.NoError(t, controller.List(t.Context(), &corev1.SecretList{}, client.InNamespace(listed)))
	for name, err := range map[string]error{
		"all Secrets":       controller.List(t.Context(), &corev1.SecretList{}),
		"other Secrets":     controller.List(t.Context(), &corev1.SecretList{}, client.InNamespace("modelkeel")),
		"writing a Secret":  controller.Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: listed, Name: "a"}}),
		"deleting a server": controller.Delete(t.Context(), server),
		"a new server":      controller.Create(t.Context(), &v1alpha1.ModelServer{ObjectMeta: metav1.ObjectMeta{Namespace: listed, Name: "a"}, Spec: server.Spec}),
		"another lease":     controller.Create(t.Context(), &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: "a"}}),
	} {
		assert.True(t, apierrors.IsForbidden(err), "%s: %v", name, err)
	}
}
