//go:build e2e

package e2e

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/internal/test/node"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

func TestALongPostStartHookIsNamedWithItsStart(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"alone", "after the agent"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := node.NewSpace(t, nil)
			server := s.Server("llm", s.NewModel())
			if name == "alone" {
				server.Spec.Models, server.Spec.Proxy.Enabled = nil, new(false)
			}
			node.Main(server).Lifecycle = kube.Parse[corev1.Lifecycle](t, "postStart: {exec: {command: [/modelkeel/bin/standin, --await, /models/pulled, --download, /models/llm, /dev/shm/llm]}}")
			s.Create(server)
			s.AwaitBlocked(server, v1alpha1.ReasonInstancesProvisioning, `the postStart hook of container "server" is still running`, "running since 20")
			assert.Len(t, server.Status.Blockers, 1)

			require.NoError(t, os.WriteFile(s.Dir+"/pulled", nil, 0o644))
			s.AwaitReady(server)
		})
	}
}

func TestALongInitContainerIsNamedAndThenTheFolderThatItLeftEmpty(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	server := s.Server("llm", s.NewModel())
	require.NoError(t, os.Mkdir(s.Dir+"/nothing", 0o755))
	pod := &server.Spec.Template.Spec
	pod.Volumes = []corev1.Volume{emptyDir("models"), node.HostPath("remote", s.Dir)}
	pod.InitContainers = []corev1.Container{{
		Name: "fetch", Image: node.Main(server).Image, Args: []string{"--await", "/remote/go", "--download", "/remote/nothing", node.ModelPath},
		VolumeMounts: []corev1.VolumeMount{{Name: "models", MountPath: "/models"}, {Name: "remote", MountPath: "/remote"}},
	}}
	s.Create(server)
	s.AwaitBlocked(server, v1alpha1.ReasonInstancesProvisioning, `init container "fetch" is still running`, "running since 20", "-c fetch")

	require.NoError(t, os.WriteFile(s.Dir+"/go", nil, 0o644))
	s.AwaitBlocked(server, v1alpha1.ReasonModelNotFound, `init container "fetch" finished without an error, but left "/models/llm" empty`, "is an empty folder")
	assert.NotContains(t, server.Status.Blockers[0].Message, "needs an init container")
	s.AwaitCondition(server, v1alpha1.ConditionModelVerified, "False", v1alpha1.ReasonModelNotFound, `init container "fetch"`)
}
