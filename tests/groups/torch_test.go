//go:build e2e

package groups

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/node"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// It does not run in parallel, since it needs both cores.
func TestAPretrainedModelSplitOverTwoNodesAnswersAsInOneProcess(t *testing.T) {
	const script, prompt = "tests/groups/testdata/split.py", "The capital of France is"
	s := newSpace(t)
	downloads, err := filepath.Glob(model.Pretrained(t) + "/../../../downloads/HuggingFaceTB/SmolLM2-135M-Instruct/*")
	require.NoError(t, err)
	require.NotEmpty(t, downloads)
	files := map[string]string{}
	for _, name := range []string{"config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"} {
		content, err := os.ReadFile(filepath.Join(downloads[0], name))
		require.NoError(t, err)
		files[name] = string(content)
	}
	m := model.Of(t, s.Dir+"/llm", files)
	alone := run(s.Space, *torch+"/python", "-I", "-B", script, m.Dir, "--alone", prompt, "--max-tokens", "20")
	require.Contains(t, alone, "Paris")

	server, copies := groupServer(s, m)
	code, err := os.ReadFile(script)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(s.Dir+"/signals/split.py", code, 0o644))
	node.MountProgram(server, *torch)
	main, pod := node.Main(server), &server.Spec.Template.Spec
	main.Command, main.Args = []string{"/program/bin/python", "-I", "-B", "/signals/split.py", node.ModelPath}, nil
	main.Env = append(main.Env, corev1.EnvVar{Name: "GLOO_SOCKET_IFNAME", Value: "eth0"})
	main.VolumeMounts = append(main.VolumeMounts, corev1.VolumeMount{Name: "tmp", MountPath: "/tmp"})
	pod.Volumes = append(pod.Volumes, corev1.Volume{Name: "tmp"})
	s.Create(server)
	s.AwaitReady(server)
	leader, worker := onlyGroup(s, server)
	assert.NotEqual(t, leader.Spec.NodeName, worker.Spec.NodeName)

	url := s.URL("llm")
	s.Await("the answer", func(c *assert.CollectT) {
		body, err := node.RequestWith(node.Patient, http.MethodPost, url+"/v1/completions", `{"prompt": "`+prompt+`", "max_tokens": 20}`)
		require.NoError(c, err)
		var reply struct{ Choices []struct{ Text string } }
		require.NoError(t, json.Unmarshal([]byte(body), &reply))
		assert.Equal(t, alone, reply.Choices[0].Text)
	})
	t.Logf("both answered %q", alone)

	copies.worker.Flip("model.safetensors")
	s.AwaitRefusal(url)
	s.AwaitBlocked(server, v1alpha1.ReasonModelTampered, "worker 1: ")
}
