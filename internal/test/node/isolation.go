package node

import (
	"net"
	"os"
	"os/exec"
	"strconv"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// CreateWithoutEgress creates a server of [Space.Server] whose one pod answers, but can open no connection beyond itself.
// An init container holds the pod back until that is so, and so the agent never has a network.
func (s *Space) CreateWithoutEgress(server *v1alpha1.ModelServer) {
	s.Helper()
	require.NoError(s, os.Mkdir(s.Dir+"/nothing", 0o755))
	marker, pod := corev1.EnvVar{Name: "AWAITS_ISOLATION", Value: s.Namespace}, &server.Spec.Template.Spec
	pod.InitContainers = append(pod.InitContainers, corev1.Container{
		Name: "hold", Image: Main(server).Image, Env: []corev1.EnvVar{marker}, VolumeMounts: Main(server).VolumeMounts,
		Args: []string{"--await", "/models/isolated", "--download", "/models/nothing", "/models/nothing"}, // It copies no file, and exits.
	})
	s.Create(server)
	s.Await("the init container", func(c *assert.CollectT) {
		pods := s.Pods(server)
		require.Len(c, pods, 1)
		require.NotEmpty(c, pods[0].Status.InitContainerStatuses)
		first := pods[0].Status.InitContainerStatuses[0]
		assert.Equal(c, "hold", first.Name, "no container may run before it")
		assert.NotNil(c, first.State.Running)
	})
	pid := strconv.Itoa(s.PIDWithEnv(marker))
	inPod := func(command ...string) (string, error) {
		out, err := exec.CommandContext(s.Context(), "nsenter", append([]string{"--net", "--target", pid}, command...)...).CombinedOutput()
		return string(out), err
	}
	listener, err := new(net.ListenConfig).Listen(s.Context(), "tcp", net.JoinHostPort(s.IP(), "0"))
	require.NoError(s, err)
	defer listener.Close()
	host, port, err := net.SplitHostPort(listener.Addr().String())
	require.NoError(s, err)
	dialNode := []string{"bash", "-c", ": >/dev/tcp/" + host + "/" + port}

	out, err := inPod(dialNode...)
	require.NoError(s, err, "the pod must reach the node at first, or the refusal below proves nothing: %s", out)
	out, err = inPod("iptables", "--wait", "--append", "OUTPUT", "!", "--out-interface", "lo", "--match", "conntrack", "--ctstate", "NEW", "--jump", "REJECT")
	require.NoError(s, err, out)
	_, err = inPod(dialNode...)
	require.Error(s, err, "the pod still reaches the node")
	require.NoError(s, os.WriteFile(s.Dir+"/isolated", nil, 0o644))
}
