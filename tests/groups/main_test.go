//go:build e2e

package groups

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/node"
	"github.com/modelkeel/modelkeel/internal/test/repo"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

var (
	helm       = flag.String("helm", "", "the path of Helm")
	pluginPath = flag.String("plugin", "", "the path of kubectl-modelkeel")
	torch      = flag.String("torch", "", "the bin folder of a Python with PyTorch and transformers")
)

const setCRD = "crd/leaderworkersets.leaderworkerset.x-k8s.io"

func run(s *node.Space, program string, args ...string) string {
	s.Helper()
	return repo.Output(s, exec.CommandContext(s.Context(), program, args...))
}

// newSpace installs LeaderWorkerSet if no earlier test has.
func newSpace(tb testing.TB) *node.TwoNodes {
	tb.Helper()
	s := node.NewTwoNodes(tb)
	if run(s.Space, "kubectl", "get", setCRD, "--ignore-not-found") == "" {
		s.InstallLeaderWorkerSet(*helm, os.Getenv("KUBECONFIG"))
	}
	return s
}

func newParallelSpace(t *testing.T) *node.TwoNodes {
	t.Helper()
	s := newSpace(t)
	t.Parallel()
	return s
}

// copies are one signed model in a folder for each pod of a group, as if each node had its own.
type copies struct{ leader, worker *model.Model }

// groupServer returns a server with groups of two, whose pods run on different nodes and mount different copies.
func groupServer(s *node.TwoNodes, leader *model.Model) (*v1alpha1.ModelServer, copies) {
	s.Helper()
	const name = "llm"
	for _, index := range []string{"0", "1"} {
		require.NoError(s, os.CopyFS(fmt.Sprintf("%s/%s-%s/llm", s.Dir, name, index), os.DirFS(leader.Dir)))
	}
	worker := *leader
	leader = new(*leader)
	leader.Dir, worker.Dir = s.Dir+"/"+name+"-0/llm", s.Dir+"/"+name+"-1/llm"

	server := s.Server(name, leader)
	server.Spec.Group = &v1alpha1.Group{Size: 2}
	main, pod := node.Main(server), &server.Spec.Template.Spec
	main.Args = append(main.Args, "--stream-until", "/signals/end")
	main.Env = []corev1.EnvVar{*kube.Parse[corev1.EnvVar](s, `{name: INDEX, valueFrom: {fieldRef: {fieldPath: "metadata.labels['leaderworkerset.sigs.k8s.io/worker-index']"}}}`)}
	main.VolumeMounts[0].SubPathExpr = name + "-$(INDEX)"
	require.NoError(s, os.MkdirAll(s.Dir+"/signals", 0o755))
	pod.Volumes = append(pod.Volumes, node.HostPath("signals", s.Dir+"/signals"))
	main.VolumeMounts = append(main.VolumeMounts, corev1.VolumeMount{Name: "signals", MountPath: "/signals"})
	pod.Affinity = kube.Parse[corev1.Affinity](s, `podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname,
		labelSelector: {matchLabels: {modelkeel.dev/server: `+name+`}}, matchLabelKeys: [leaderworkerset.sigs.k8s.io/group-key]}]}`)
	return server, copies{leader, &worker}
}

func signal(s *node.TwoNodes, name string) {
	s.Helper()
	require.NoError(s, os.WriteFile(s.Dir+"/signals/"+name, nil, 0o644))
}

// onlyGroup waits until the server has one leader and one worker.
func onlyGroup(s *node.TwoNodes, server *v1alpha1.ModelServer) (leader, worker *corev1.Pod) {
	s.Helper()
	s.Await("one group", func(c *assert.CollectT) {
		leaders, workers := s.PodsWithRole(server, v1alpha1.RoleStable), s.PodsWithRole(server, v1alpha1.RoleWorker)
		require.True(c, len(leaders) == 1 && len(workers) == 1)
		leader, worker = &leaders[0], &workers[0]
	})
	return leader, worker
}

func assertNoServerHasStarted(s *node.TwoNodes, server *v1alpha1.ModelServer) {
	s.Helper()
	for _, pod := range s.Pods(server) {
		assert.False(s, slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.ContainerID != "" }), pod.Name)
	}
}

func plugin(s *node.TwoNodes, args ...string) string {
	out, _ := exec.CommandContext(s.Context(), *pluginPath, append(args, "--namespace", s.Namespace)...).CombinedOutput() // The tests read what it says.
	return string(out)
}

func setSuffix(s *node.TwoNodes, server *v1alpha1.ModelServer, suffix string) {
	s.Helper()
	s.Edit(server, func() {
		node.Main(server).Env = append(node.Main(server).Env[:1], corev1.EnvVar{Name: "SUFFIX", Value: suffix})
	})
}
