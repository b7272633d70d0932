package node

import (
	"os"
	"strconv"
	"strings"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
)

// AgentPID returns the process of the pod's agent. The agent must have started: until then its startup probe has the same environment.
func (s *Space) AgentPID(pod *corev1.Pod) int {
	s.Helper()
	return s.process("environ", "MODELKEEL_POD_UID="+string(pod.UID))
}

// PIDWithEnv returns the process that has an environment variable.
func (s *Space) PIDWithEnv(variable corev1.EnvVar) int {
	s.Helper()
	return s.process("environ", variable.Name+"="+variable.Value+"\x00")
}

// PIDWithArg returns the process that has an argument.
func (s *Space) PIDWithArg(arg string) int {
	s.Helper()
	return s.process("cmdline", "\x00"+arg+"\x00")
}

// PIDInPod returns the process of the pod that has an argument.
func (s *Space) PIDInPod(pod *corev1.Pod, arg string) int {
	s.Helper()
	return s.processWith(map[string]string{"environ": "HOSTNAME=" + pod.Name + "\x00", "cmdline": "\x00" + arg + "\x00"})
}

// ControllerPID returns the process in a pod of the controller.
func (s *Space) ControllerPID(pod *corev1.Pod) int {
	s.Helper()
	return s.process("environ", "HOSTNAME="+pod.Name+"\x00")
}

// APIServerPID returns the process of the cluster's API server.
func (s *Space) APIServerPID() int {
	s.Helper()
	return s.process("comm", "kube-apiserver")
}

func (s *Space) process(file, part string) int {
	s.Helper()
	return s.processWith(map[string]string{file: part})
}

// processWith looks among the node's processes, which are the only ones that it can see. Each named file in /proc must have its part.
func (s *Space) processWith(parts map[string]string) int {
	s.Helper()
	processes, err := os.ReadDir("/proc")
	require.NoError(s, err)
	for _, process := range processes {
		pid, err := strconv.Atoi(process.Name())
		matches := err == nil
		for file, part := range parts {
			content, _ := os.ReadFile("/proc/" + process.Name() + "/" + file)
			matches = matches && strings.Contains(string(content), part)
		}
		if matches {
			return pid
		}
	}
	require.FailNow(s, "no such process is running", "%q", parts)
	return 0
}
