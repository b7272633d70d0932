//go:build e2e

package e2e

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/node"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

var badAnswer = strings.ToUpper(model.Answer)

// serveKillable serves a server. The function that it returns kills the server's process, and waits until that has loaded an answer anew.
func serveKillable(s *node.Space, server *v1alpha1.ModelServer) (url string, reload func(answer string)) {
	s.Helper()
	marker := corev1.EnvVar{Name: "KILLABLE", Value: s.Namespace}
	node.Main(server).Env = append(node.Main(server).Env, marker)
	return s.Serve(server, model.Answer), func(answer string) {
		s.Helper()
		require.NoError(s, syscall.Kill(s.PIDWithEnv(marker), syscall.SIGKILL))
		s.AwaitAnswer("http://"+s.Pod(server).Status.PodIP+":8000", answer)
	}
}

// writeFirstLine keeps the rest of the weights.
func writeFirstLine(t *testing.T, m *model.Model, line string) {
	t.Helper()
	f, err := os.OpenFile(m.Path(model.Weights), os.O_WRONLY, 0)
	require.NoError(t, err)
	defer f.Close()
	_, err = f.WriteString(line)
	require.NoError(t, err)
}

func awaitReplacement(s *node.Space, server *v1alpha1.ModelServer, old *corev1.Pod, url string) {
	s.Helper()
	s.AwaitEvent("PodReplaced", old.Name)
	s.AwaitReady(server)
	s.AwaitAnswer(url, model.Answer)
	assert.NotEqual(s, old.UID, s.Pod(server).UID)
}

func TestWeightsThatGrowToATerabyteAreNotHashed(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	m := s.NewModel()
	server := s.Server("llm", m)
	server.Spec.ContinuousValidation.Recovery = v1alpha1.RecoveryResume // The pod that has seen the file at its signed size stays.
	url, reload := serveKillable(s, server)

	require.NoError(t, os.Truncate(m.Path(model.Weights), 1<<40))
	writeFirstLine(t, m, badAnswer)
	reload(badAnswer)
	s.AwaitBlocked(server, v1alpha1.ReasonModelTampered, `weights.bin" has changed in size`)
	s.AwaitRefusal(url)
	assert.Equal(t, v1alpha1.ReasonModelTampered, kube.Condition(server, v1alpha1.ConditionModelVerified).Reason)
}

func TestAWriteThatIsUndoneBeforeItsHashGetsThePodReplaced(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	m := s.NewModel()
	require.NoError(t, os.Truncate(m.Path(model.Weights), 200<<20))
	m.Sign()
	server := s.Server("llm", m)
	server.Spec.Agent.Resources = *kube.Parse[corev1.ResourceRequirements](t, "limits: {cpu: 100m}")
	url := s.Serve(server, model.Answer)
	pod := s.Pod(server)

	// With its first bytes read, the hash that this starts cannot see the write.
	require.NoError(t, os.Chmod(m.Path(model.Weights), 0o644))
	writeFirstLine(t, m, badAnswer)
	writeFirstLine(t, m, model.Answer)
	awaitReplacement(s, server, pod, url)
}

// It does not run beside the other tests, which would starve its agent. BenchmarkRevocation has the times.
func TestAModelOf200000FilesIsSignedAgainAndABadRenameIsSeen(t *testing.T) {
	s := node.NewSpace(t, nil)
	// On a disk, making and deleting the files would take most of the time.
	require.NoError(t, syscall.Mount("tmpfs", s.Dir, "tmpfs", 0, "mode=755"))
	t.Cleanup(func() { assert.NoError(t, syscall.Unmount(s.Dir, syscall.MNT_DETACH)) })
	m := s.NewModel()
	name, content := m.WriteMany(200_000)
	m.Sign()
	server := node.WithoutProxy(s.Server("llm", m), true) // The agent then has the least memory.
	node.Main(server).Resources = *kube.Parse[corev1.ResourceRequirements](t, "limits: {memory: 1Gi}")
	url := s.Serve(server, model.Answer)
	pod := s.Pod(server)
	require.Equal(t, "256Mi", pod.Spec.InitContainers[0].Resources.Limits.Memory().String())

	// Another hash gives another digest, which shows that the agent has read the signature. It also outdates all that the agent knows.
	m.Options.Hash = "blake3"
	m.Sign()
	assert.True(t, awaitVerdict(s, pod, func(c *assert.CollectT, v agentVerdict) { assert.Equal(c, m.Digest, v.Models[0].Digest) }).Ready)
	require.NoError(t, s.Refresh(pod))
	require.Zero(t, pod.Status.InitContainerStatuses[0].RestartCount)

	// No scan of so many files would see the first of these.
	m.Replace(name, strings.Repeat("x", len(content)))
	m.Replace(name, content)
	awaitReplacement(s, server, pod, url)
}

func TestALinkIntoAnotherVolumeGetsAdviceThatWorks(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	m := model.New(t, s.Dir+"/store/v1")
	require.NoError(t, os.Mkdir(s.Dir+"/links", 0o755))
	point(t, s.Dir+"/links/llm", "../store/v1")
	server := s.Server("llm", m)
	server.Spec.Template.Spec.Volumes = []corev1.Volume{node.HostPath("models", s.Dir+"/links"), node.HostPath("store", s.Dir+"/store")}
	node.Main(server).VolumeMounts = append(node.Main(server).VolumeMounts, corev1.VolumeMount{Name: "store", MountPath: "/store", ReadOnly: true})
	s.Create(server)
	s.AwaitBlocked(server, v1alpha1.ReasonModelNotFound, "leads out of the model's volumes", "/store/v1", "path")

	s.Edit(server, func() {
		server.Spec.Models[0].Path, node.Main(server).Args = "/store/v1", []string{"--weights", "/store/v1/" + model.Weights}
	})
	s.AwaitReady(server)
	s.AwaitAnswer(s.URL(server.Name), model.Answer)
}
