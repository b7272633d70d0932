package node

import (
	"context"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"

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

// DropFromPeers makes a pod drop what other pods send to its proxy, as a network policy would. It returns a function that ends that.
func (s *Space) DropFromPeers(pod *corev1.Pod, peers []corev1.Pod) (undo func()) {
	s.Helper()
	var addresses []string
	for _, peer := range peers {
		if peer.UID != pod.UID {
			addresses = append(addresses, peer.Status.PodIP)
		}
	}
	rule := func(action string) {
		s.run("nsenter", "--net", "--target", strconv.Itoa(s.AgentPID(pod)),
			"iptables", "--wait", action, "INPUT", "--source", strings.Join(addresses, ","), "--protocol", "tcp", "--dport", "9914", "--jump", "DROP")
	}
	rule("--append")
	return func() { rule("--delete") }
}

// TakeOverAddress listens on the proxy's port of a pod that has gone, as the next pod to get its address could. The neighbours are pods that knew it.
func (s *Space) TakeOverAddress(gone *corev1.Pod, neighbours []corev1.Pod) net.Listener {
	s.Helper()
	s.run("ip", "address", "add", gone.Status.PodIP+"/32", "dev", "lo")
	s.Cleanup(func() { s.run("ip", "address", "delete", gone.Status.PodIP+"/32", "dev", "lo") })
	listener, err := new(net.ListenConfig).Listen(s.Context(), "tcp", net.JoinHostPort(gone.Status.PodIP, "9914"))
	require.NoError(s, err)
	s.Cleanup(func() { _ = listener.Close() })
	for i := range neighbours {
		s.run("nsenter", "--net", "--target", strconv.Itoa(s.AgentPID(&neighbours[i])), "ip", "neighbour", "flush", "all")
	}
	return listener
}

func (s *Space) run(program string, args ...string) {
	s.Helper()
	out, err := exec.CommandContext(context.WithoutCancel(s.Context()), program, args...).CombinedOutput()
	require.NoError(s, err, string(out))
}
