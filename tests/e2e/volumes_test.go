//go:build e2e

package e2e

import (
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/node"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/oms"
)

func configMapOf(t *testing.T, m *model.Model, names ...string) *corev1.ConfigMap {
	t.Helper()
	configMap := &corev1.ConfigMap{ObjectMeta: kube.Named("model"), BinaryData: map[string][]byte{}}
	for _, name := range names {
		data, err := os.ReadFile(m.Path(name))
		require.NoError(t, err)
		configMap.BinaryData[name] = data
	}
	return configMap
}

func configMapVolume(name string) corev1.Volume {
	return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{
		ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: "model"}},
	}}
}

func emptyDir(name string) corev1.Volume {
	return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}
}

func TestAModelThatAnInitContainerFetchesIsVerifiedAfterIt(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	server := s.Server("llm", s.NewModel())
	pod := &server.Spec.Template.Spec
	pod.Volumes = []corev1.Volume{emptyDir("models"), node.HostPath("remote", s.Dir)}
	pod.InitContainers = []corev1.Container{{
		Name: "download", Image: node.Main(server).Image, Args: []string{"--download", "/remote/llm", node.ModelPath},
		VolumeMounts: []corev1.VolumeMount{{Name: "models", MountPath: "/models"}, {Name: "remote", MountPath: "/remote"}},
	}}
	s.Serve(server, model.Answer)
}

func TestAModelMountedInsideAnotherVolumeStarts(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	m := s.NewModel()
	server := s.Server("llm", m)
	server.Spec.Template.Spec.Volumes = []corev1.Volume{emptyDir("cache"), node.HostPath("models", s.Dir)}
	main := node.Main(server)
	main.Env = []corev1.EnvVar{{Name: "STEM", Value: "l"}, {Name: "MODEL", Value: "$(STEM)lm"}}
	main.VolumeMounts = []corev1.VolumeMount{
		{Name: "cache", MountPath: "/models"},
		{Name: "models", MountPath: node.ModelPath, SubPathExpr: "$(MODEL)"},
	}
	url := s.Serve(server, model.Answer)

	m.Flip(model.Weights)
	s.AwaitRefusal(url)
}

func TestASingleFileMountedBySubPathFindsItsSignatureBesideIt(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	m := s.NewModel()
	_, err := oms.Sign(t.Context(), m.Path(model.Weights), m.Key.Private, oms.SignOptions{Signature: "$(HOSTNAME).sig"})
	require.NoError(t, err)
	server := s.Server("llm", m)
	node.Main(server).Args = []string{"--weights", "/one.bin"}
	node.Main(server).VolumeMounts = []corev1.VolumeMount{{Name: "models", MountPath: "/one.bin", SubPath: "llm/" + model.Weights}}
	server.Spec.Models[0].Path, server.Spec.Models[0].Signature = "/one.bin", "$(HOSTNAME).sig"
	url := s.Serve(server, model.Answer)

	m.Flip(model.Weights)
	s.AwaitRefusal(url)
	s.AwaitBlocked(server, v1alpha1.ReasonModelTampered, `"/one.bin" differs`)
}

func TestBytecodeThatTheServerWritesRevokesItAndAdvisesAReadOnlyMount(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, map[string]string{v1alpha1.LabelVerification: v1alpha1.VerificationRequired})
	m := model.Of(t, s.Dir+"/llm", map[string]string{"1/model.py": model.Answer})
	require.NoError(t, os.Chmod(m.Path("1"), 0o777))
	server := s.Server("llm", m)
	node.Main(server).Args = []string{"--weights", node.ModelPath + "/1/model.py"}
	node.Main(server).VolumeMounts[0].ReadOnly = false
	server.Spec.Models[0].Signer, _ = s.NamedSigner(s.Cluster, server.Spec.Models[0].Signer)
	url := s.Serve(server, model.Answer)
	require.ErrorContains(t, s.TryEdit(server, func() { server.Spec.Models[0].IgnorePaths = []string{"1/__pycache__"} }), "ignorePaths must be empty")

	if _, err := node.Get(url + "/compile"); err != nil {
		require.ErrorIs(t, err, syscall.ECONNRESET, "only the revocation may cut this very reply")
	}
	s.AwaitRefusal(url)
	s.AwaitBlocked(server, v1alpha1.ReasonModelTampered, "1/__pycache__/model.pyc", "readOnly: true", "--ignore-paths")
	assert.NotContains(t, server.Status.Blockers[0].Message, "ignorePaths", "this namespace refuses that field")
}
