//go:build e2e

package karmada

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/node"
	"github.com/modelkeel/modelkeel/internal/test/repo"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// serverName is the one that the example policies select.
const serverName = "vllm"

// team is one test's namespace: on the hub, and in each member.
type team struct {
	*kube.Space
	one, two memberSpace
	// server is the hub's. It has three replicas of a signed model, and has not been created.
	server *v1alpha1.ModelServer
	signed *model.Model
}

type memberSpace struct {
	*kube.Space
	cluster cluster
	// dir has the member's own copy of the model, in llm.
	dir string
}

func newTeam(tb testing.TB) *team {
	tb.Helper()
	require.NotEmpty(tb, listedNamespaces, "raise the capacity of listedNamespaces")
	return newTeamIn(tb, <-listedNamespaces)
}

func newTeamIn(tb testing.TB, namespace string) *team {
	tb.Helper()
	space := func(c cluster) *kube.Space {
		return &kube.Space{TB: tb, Client: client.NewNamespacedClient(c, namespace), Namespace: namespace}
	}
	join := func(c cluster) memberSpace {
		m := memberSpace{Space: space(c), cluster: c, dir: filepath.Join(hubDir, "..", c.name, "shared", namespace)}
		m.AwaitObject(&corev1.ServiceAccount{ObjectMeta: kube.Named("default")}, func(*assert.CollectT) {})
		return m
	}
	s := &team{Space: space(hub), one: join(member1), two: join(member2)}
	s.signed = model.New(tb, s.one.dir+"/llm")
	require.NoError(tb, os.CopyFS(s.two.dir, os.DirFS(s.one.dir)))
	s.server = (&node.Space{Dir: node.SharedDir + "/" + namespace}).Server(serverName, s.signed)
	s.server.Spec.Replicas = new(int32(3))
	tb.Cleanup(func() {
		ctx := context.WithoutCancel(tb.Context())
		if tb.Failed() {
			state, _ := hub.run(ctx, "kubectl", "get", "modelservers,resourcebindings", "--output=yaml", "--namespace", namespace)
			tb.Logf("%.20000s", state)
		}
		assert.NoError(tb, hub.Delete(ctx, &corev1.Namespace{ObjectMeta: kube.Named(namespace)}))
	})
	return s
}

// example returns a file of examples/, after replacing some of its text.
func (s *team) example(name string, oldAndNew ...string) *unstructured.Unstructured {
	s.Helper()
	text := model.Read(s, repo.Path("examples/"+name))
	for i := 0; i < len(oldAndNew); i += 2 {
		require.Contains(s, text, oldAndNew[i])
	}
	return kube.Parse[unstructured.Unstructured](s, strings.NewReplacer(oldAndNew...).Replace(text))
}

func (s *team) policy(oldAndNew ...string) *unstructured.Unstructured {
	s.Helper()
	return s.example("karmada/propagation-policy.yaml", oldAndNew...)
}

// serve creates the example policy and the server, and waits until the hub is Ready.
func (s *team) serve() {
	s.Helper()
	s.Create(s.policy(), s.server)
	s.AwaitReady(s.server)
}

// needToken makes the server's pods need the Secret that it returns.
func (s *team) needToken() *corev1.Secret {
	node.Main(s.server).Env = []corev1.EnvVar{{Name: "TOKEN", ValueFrom: &corev1.EnvVarSource{
		SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: "token"}, Key: "token"},
	}}}
	return &corev1.Secret{ObjectMeta: kube.Named("token"), StringData: map[string]string{"token": "open sesame"}}
}

func (s *team) kubectl(args ...string) string {
	s.Helper()
	out, err := hub.run(s.Context(), "kubectl", append(args, "--namespace", s.Namespace)...)
	require.NoError(s, err)
	return out
}

// plugin returns what the plugin printed on the hub, and whether it succeeded.
func (s *team) plugin(args ...string) (out string, ok bool) {
	out, err := hub.run(s.Context(), *pluginPath, append(args, "--namespace", s.Namespace)...)
	return out, err == nil
}

// awaitClusters waits until each of the hub's clusters reads like "member1 2/2 RolledOut".
func (s *team) awaitClusters(want ...string) {
	s.Helper()
	s.AwaitObject(s.server, func(c *assert.CollectT) {
		require.Equal(c, s.server.Generation, s.server.Status.ObservedGeneration)
		assert.Equal(c, want, kube.Clusters(s.server))
	})
}

// record saves the server, its binding and the Clusters as they are, if the flag -record is set.
func (s *team) record(name string) {
	s.Helper()
	if *recordTo == "" {
		return
	}
	list := kube.Parse[unstructured.UnstructuredList](s, s.kubectl("get", "--output=json",
		"modelserver/"+serverName, "resourcebinding/"+serverName+"-modelserver", "cluster/member1", "cluster/member2"))
	server, binding, clusters := list.Items[0].Object, list.Items[1].Object, list.Items[2:]
	delete(server, "status")
	conditions := map[string]any{}
	for _, c := range clusters {
		conditions[c.GetName()], _, _ = unstructured.NestedSlice(c.Object, "status", "conditions")
	}
	text, err := yaml.Marshal(map[string]any{"server": server, "binding": binding, "clusterConditions": conditions})
	require.NoError(s, err)
	const header = "# Recorded by `make test-karmada KARMADA_FLAGS=-record=tests/hub/testdata`.\n"
	require.NoError(s, os.WriteFile(filepath.Join(*recordTo, name+".yaml"), append([]byte(header), text...), 0o644))
}

// copy returns an empty object for reading the member's copy of the server.
func (memberSpace) copy() *v1alpha1.ModelServer {
	return &v1alpha1.ModelServer{ObjectMeta: metav1.ObjectMeta{Name: serverName}}
}

func (m memberSpace) flipWeights() { model.Flip(m, m.dir+"/llm/"+model.Weights) }

// ask sends one request to the member's Service, from that member's first node.
func (m memberSpace) ask(t require.TestingT) (answer string, err error) {
	service := &corev1.Service{ObjectMeta: kube.Named(serverName)}
	require.NoError(t, m.Refresh(service))
	answer, err = repo.Run(m.Context(), "tests/cluster/karmada", "in", m.cluster.name,
		"curl", "--silent", "--show-error", "--fail", "--noproxy", "*", "--max-time", "5", "http://"+service.Spec.ClusterIP+":8000")
	return strings.TrimSpace(answer), err
}

func (m memberSpace) awaitAnswer(want string) {
	m.Helper()
	m.Await("an answer from "+m.cluster.name, func(c *assert.CollectT) {
		answer, err := m.ask(c)
		require.NoError(c, err)
		assert.Equal(c, want, answer)
	})
}

func (m memberSpace) awaitRefusal() {
	m.Helper()
	m.Await("a refusal from "+m.cluster.name, func(c *assert.CollectT) {
		_, err := m.ask(c)
		assert.ErrorContains(c, err, "curl: (7)") // It could not connect.
	})
}

// refusePods gives the member's namespace a quota of no pods, and returns it.
func (m memberSpace) refusePods() *corev1.ResourceQuota {
	m.Helper()
	quota := kube.Parse[corev1.ResourceQuota](m, `{metadata: {name: none}, spec: {hard: {pods: "0"}}}`)
	m.Create(quota)
	m.AwaitObject(quota, func(c *assert.CollectT) { assert.NotEmpty(c, quota.Status.Used) })
	return quota
}
