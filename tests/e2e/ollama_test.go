//go:build e2e

package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"syscall"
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

var ollamaBin = flag.String("ollama", "", "the bin folder of conda-forge's Ollama")

// ollamaStore makes a signed store that has the tiny llama as "llm", in the way that the examples describe.
func ollamaStore(s *node.Space) *model.Model {
	s.Helper()
	free, err := new(net.ListenConfig).Listen(s.Context(), "tcp", "127.0.0.1:0")
	require.NoError(s, err)
	require.NoError(s, free.Close())
	work, store := s.TempDir(), s.Dir+"/ollama-v1"
	require.NoError(s, errors.Join(os.WriteFile(work+"/tiny.gguf", model.GGUF(1), 0o644), os.WriteFile(work+"/Modelfile", []byte("FROM ./tiny.gguf"), 0o644)))
	ctx, stop := context.WithCancel(s.Context())
	ollama := func(args ...string) *exec.Cmd {
		cmd := exec.CommandContext(ctx, *ollamaBin+"/ollama", args...)
		cmd.Dir, cmd.Env = work, []string{"HOME=" + work, "OLLAMA_HOST=" + free.Addr().String(), "OLLAMA_MODELS=" + store, "OLLAMA_NO_CLOUD=1"}
		return cmd
	}
	serve := ollama("serve")
	require.NoError(s, serve.Start())
	defer func() {
		stop()
		_ = serve.Wait()
	}()
	s.AwaitAnswer("http://"+free.Addr().String(), "Ollama is running")
	out, err := ollama("create", "llm").CombinedOutput()
	require.NoError(s, err, string(out))
	require.NoError(s, exec.CommandContext(ctx, "chmod", "-R", "a+rX", store).Run())
	return model.Of(s, store, nil)
}

// ollamaServer is the example, with the node's files in place of its image, its claim and its GPU.
func ollamaServer(s *node.Space) *v1alpha1.ModelServer {
	s.Helper()
	server := kube.Parse[v1alpha1.ModelServer](s, model.Read(s, repo.Path("examples/ollama.yaml")))
	server.Spec.Models[0].Signer = v1alpha1.Signer{PublicKey: ollamaStore(s).Key.Public}
	server.Spec.Template.Spec.Volumes[0] = node.HostPath("models", s.Dir)
	node.MountProgram(server, *ollamaBin)
	main := node.Main(server)
	main.Image, main.Command, main.Resources = "localhost/standin:test", []string{"/program/bin/ollama"}, corev1.ResourceRequirements{}
	main.Env = append(main.Env, corev1.EnvVar{Name: "PATH", Value: "/program/bin"})
	main.StartupProbe.PeriodSeconds, main.StartupProbe.FailureThreshold, main.ReadinessProbe.PeriodSeconds = 1, 120, 1
	return server
}

// streamFromOllama is like [streamFromLlama]. Its last event has ollamaEnd.
// It asks for one thread: several spin while they wait for each other, and on busy cores a token then takes a second.
func streamFromOllama(s *node.Space, url string) *node.Stream {
	s.Helper()
	return generateWithOllama(s, url, 700)
}

func generateWithOllama(s *node.Space, url string, tokens int) *node.Stream {
	s.Helper()
	return s.Stream(url+"/api/generate", fmt.Sprintf(
		`{"model": "llm", "prompt": "hello", "raw": true, "logprobs": true, "top_logprobs": 20, "options": {"num_thread": 1, "num_predict": %d, "seed": 1, "temperature": 2, "top_k": 20}}`, tokens))
}

const ollamaEnd = `"done":true`

func TestAnAutoscalerScalesOllamaWithNoMetricsAndStopsTheIdlePod(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	server := ollamaServer(s)
	url := s.Serve(server, "Ollama is running")
	busy := s.Pod(server)
	a := kube.Parse[v1alpha1.Autoscaler](t, `{metadata: {name: ollama}, spec: {maxReplicas: 2, interval: 1s, scaleDownDelay: 0s,
  scaleTargetRef: {apiVersion: modelkeel.dev/v1alpha1, kind: ModelServer, name: ollama},
  load: {capacityPerReplica: 1}, policy: {type: Counter, counter: {bufferSize: 0}}}}`)
	s.Create(a)
	s.AwaitPolicies(a, 1, "0=Applied")

	streams := []*node.Stream{streamFromOllama(s, url), streamFromOllama(s, url)}
	s.AwaitPolicies(a, 2, "0=Applied")
	awaitReplicas(s, server, 2)
	// Left to itself, Kubernetes stops the pod that has been ready for the shorter time. So that one must be the busy one.
	pods := s.Pods(server)
	busy = &pods[slices.IndexFunc(pods, func(pod corev1.Pod) bool { return pod.UID != busy.UID })]
	last := streamFromOllama(s, "http://"+busy.Status.PodIP+":9914")
	for _, stream := range streams {
		stream.AssertEndsWith(ollamaEnd)
	}
	s.AwaitPolicies(a, 1, "0=Applied")
	assert.Equal(t, busy.Name, s.Pod(server).Name)
	last.AssertEndsWith(ollamaEnd)

	assertADeadRunnerCountsAsAnError(s, busy)
}

// assertADeadRunnerCountsAsAnError kills the process in which Ollama runs the model. The reply is too long to be over by then.
func assertADeadRunnerCountsAsAnError(s *node.Space, pod *corev1.Pod) {
	s.Helper()
	awaitCounted(s, pod, "error", 0)
	stream := generateWithOllama(s, "http://"+pod.Status.PodIP+":9914", 20_000)
	require.NoError(s, syscall.Kill(s.PIDInPod(pod, "runner"), syscall.SIGKILL))
	stream.AssertEndsWith(`{"error":"`)
	awaitCounted(s, pod, "error", 1)
}
