//go:build integration

package integration

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/cli"
)

// newSpace also lets the test run in parallel.
func newSpace(t *testing.T) *kube.Space {
	t.Helper()
	t.Parallel()
	return kube.NewSpace(t, admin, nil)
}

func newServer(s *kube.Space) *v1alpha1.ModelServer {
	return kube.Parse[v1alpha1.ModelServer](s, `
metadata: {name: llm}
spec:
  template:
    spec:
      containers:
        - {name: server, image: v1, ports: [{containerPort: 8000}], volumeMounts: [{name: models, mountPath: /models}]}
      volumes: [{name: models, emptyDir: {}}]
`)
}

func addModel(s *kube.Space, server *v1alpha1.ModelServer) {
	server.Spec.Models = []v1alpha1.Model{{Path: "/models", Signer: v1alpha1.Signer{PublicKey: model.NewKey(s).Public}}}
}

func serve(s *kube.Space, server *v1alpha1.ModelServer) *v1alpha1.ModelServer {
	s.Helper()
	s.Create(server)
	s.AwaitReady(server)
	return server
}

func mainContainer(server *v1alpha1.ModelServer) *corev1.Container {
	return &server.Spec.Template.Spec.Containers[0]
}

func setImage(s *kube.Space, server *v1alpha1.ModelServer, image string) {
	s.Helper()
	s.Edit(server, func() { mainContainer(server).Image = image })
}

func service(name string) *corev1.Service { return &corev1.Service{ObjectMeta: kube.Named(name)} }

func revision(number int64) *v1alpha1.ModelServerRevision {
	return &v1alpha1.ModelServerRevision{ObjectMeta: kube.Named(fmt.Sprint("llm-", number))}
}

// deployment waits until the server has exactly one.
func deployment(s *kube.Space) *appsv1.Deployment {
	s.Helper()
	var list appsv1.DeploymentList
	s.Await("one Deployment", func(c *assert.CollectT) {
		require.NoError(c, s.Client.List(s.Context(), &list, client.HasLabels{v1alpha1.LabelServer}))
		assert.Len(c, list.Items, 1)
	})
	return &list.Items[0]
}

// awaitHistory waits until the revisions are just these: a number, with a * if it is active.
func awaitHistory(s *kube.Space, want ...string) {
	s.Helper()
	s.Await("the revisions", func(c *assert.CollectT) {
		var list v1alpha1.ModelServerRevisionList
		require.NoError(c, s.Client.List(s.Context(), &list))
		var got []string
		for _, r := range list.Items {
			got = append(got, strconv.FormatInt(r.Spec.Revision, 10)+map[bool]string{true: "*"}[r.Spec.LifecycleState == v1alpha1.LifecycleActive])
		}
		assert.ElementsMatch(c, want, got)
	})
}

// assertAtRest is [assertRestsWithin] for a server that has only statuses left to write. It allows for their retries after conflicts.
func assertAtRest(s *kube.Space, server *v1alpha1.ModelServer) {
	s.Helper()
	assertRestsWithin(s, server, 12)
}

// assertRestsWithin has the server reconciled again and again, until ten times in a row have written nothing.
// It fails if the controller makes more than maxWrites writes between the call and that rest.
func assertRestsWithin(s *kube.Space, server *v1alpha1.ModelServer, maxWrites int) {
	s.Helper()
	operator.takeWrites(s)
	var writes []string
	var lastWrite time.Time
	pokes, quiet := 0, 0
	require.Eventually(s, func() bool {
		if taken := operator.takeWrites(s); len(taken) > 0 {
			writes, lastWrite, quiet = append(writes, taken...), time.Now(), 0
		}
		if quiet == 10 {
			return true
		}
		// A poke conflicts with a write of the status. On a slow machine, pokes without a pause would defeat each retry.
		if time.Since(lastWrite) < 500*time.Millisecond {
			return false
		}
		pokes, quiet = pokes+1, quiet+1
		poke := fmt.Appendf(nil, `{"metadata": {"labels": {"poke": "%d"}}}`, pokes)
		assert.NoError(s, s.Client.Patch(s.Context(), server.DeepCopy(), client.RawPatch(types.MergePatchType, poke)))
		return false
	}, kube.Patience, 100*time.Millisecond, "the controller never stops writing: %v", &writes)
	assert.LessOrEqual(s, len(writes), maxWrites, "the controller wrote too much before it came to rest: %v", writes)
}

// as returns the same namespace, seen by another user.
func as(s *kube.Space, user string) *kube.Space {
	s.Helper()
	c, err := kube.NewClient(impersonating(user))
	require.NoError(s, err)
	return &kube.Space{TB: s.TB, Client: client.NewNamespacedClient(c, s.Namespace), Namespace: s.Namespace}
}

const (
	kindRevision = "modelkeel.dev/v1alpha1 ModelServerRevision"
	kindBudget   = "policy/v1 PodDisruptionBudget"
)

// listKind takes "<apiVersion> <kind>".
func listKind(s *kube.Space, kind string, opts ...client.ListOption) []unstructured.Unstructured {
	s.Helper()
	apiVersion, kind, _ := strings.Cut(kind, " ")
	list := &unstructured.UnstructuredList{Object: map[string]any{"apiVersion": apiVersion, "kind": kind + "List"}}
	assert.NoError(s, s.Client.List(s.Context(), list, opts...))
	return list.Items
}

// configured makes the ConfigMap "config", and returns a server that takes its environment from it.
func configured(s *kube.Space, value string) *v1alpha1.ModelServer {
	s.Helper()
	s.Create(&corev1.ConfigMap{ObjectMeta: kube.Named("config"), Data: map[string]string{"VALUE": value}})
	server := newServer(s)
	mainContainer(server).EnvFrom = []corev1.EnvFromSource{*kube.Parse[corev1.EnvFromSource](s, "configMapRef: {name: config}")}
	return server
}

func configure(s *kube.Space, value string) {
	s.Helper()
	config := &corev1.ConfigMap{ObjectMeta: kube.Named("config")}
	s.Edit(config, func() { config.Data["VALUE"] = value })
}

// configOf returns the value that a pod of [configured] gets.
func configOf(s *kube.Space, pod *corev1.Pod) string {
	s.Helper()
	config := &corev1.ConfigMap{ObjectMeta: kube.Named(pod.Spec.Containers[0].EnvFrom[0].ConfigMapRef.Name)}
	require.NoError(s, s.Refresh(config))
	return config.Data["VALUE"]
}

// plugin runs `kubectl modelkeel` on the namespace, and returns its exit code and all that it printed.
func plugin(s *kube.Space, args ...string) (int, string) {
	var out strings.Builder
	code := cli.Run(s.Context(), append(args, "--kubeconfig", environment.Kubeconfig, "-n", s.Namespace), &out, &out)
	return code, out.String()
}

func mustPlugin(s *kube.Space, args ...string) string {
	s.Helper()
	code, out := plugin(s, args...)
	require.Zero(s, code, out)
	return out
}
