//go:build e2e

package e2e

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/node"
	"github.com/modelkeel/modelkeel/internal/test/repo"
	"github.com/modelkeel/modelkeel/internal/test/source"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

const (
	capitalQuestion = "What is the capital of France?"
	storyQuestion   = "Write a long story about a lighthouse."
)

// pretrained is SmolLM2, served by llama.cpp with the README's manifest.
type pretrained struct {
	*node.Space
	server *v1alpha1.ModelServer
	hf     *source.HuggingFace
	// streaming asks for streams, and waiting for whole answers.
	streaming, waiting *sdkClient
}

func TestAPretrainedModelKeepsTheREADMEsPromises(t *testing.T) {
	t.Parallel()
	original := model.Pretrained(t)
	s := node.NewSpace(t, nil)
	m := &model.Model{Dir: s.Dir + "/smollm"}
	require.NoError(t, os.CopyFS(m.Dir, os.DirFS(original)))
	publicKey, digest := signWithBothTools(s, m.Dir)

	p := pretrained{Space: s, hf: s.NewHuggingFace(m)}
	p.server = readmeServer(s, p.hf)
	s.Trust(s.Cluster, p.server.Spec.Models[0].Signer.Name, v1alpha1.Signer{PublicKey: publicKey})
	s.Create(p.server)
	url := s.URL(p.server.Name)
	p.streaming, p.waiting = newSDKClient(s, url), newSDKClient(s, url)

	p.awaitSensibleAnswer()
	assert.Equal(t, digest, p.server.Status.Models[0].Digest)
	p.rollOutInMidStream()
	p.awaitSensibleAnswer()
	p.changeOneByte()
	p.awaitSensibleAnswer()
	p.passCanaryWhileClientsCancel()
}

// signWithBothTools leaves the Python tool's signature in the folder. It also has that tool verify the plugin's, whose digest it returns.
func signWithBothTools(s *node.Space, dir string) (publicKey, digest string) {
	s.Helper()
	plugin, err := filepath.Abs(*pluginPath)
	require.NoError(s, err)
	work, python := s.TempDir(), source.Program(s, "python", "model_signing")
	run := func(program string, args ...string) string {
		cmd := exec.CommandContext(s.Context(), program, args...)
		cmd.Dir, cmd.Env = work, []string{"HOME=" + work}
		return strings.TrimSpace(repo.Output(s, cmd))
	}
	run(plugin, "keygen")
	digest = run(plugin, "sign", dir, "--private-key", "modelkeel.key", "--signature", "plugin.sig")
	assert.Contains(s, run(python, "verify", "key", dir, "--public_key", "modelkeel.pub", "--signature", "plugin.sig"), "Verification succeeded")
	run(python, "sign", "key", dir, "--private_key", "modelkeel.key", "--signature", dir+"/model.sig")
	return model.Read(s, work+"/modelkeel.pub"), digest
}

// readmeServer is the README's manifest, with the test's own stand-in for Hugging Face, and llama.cpp in place of vLLM.
func readmeServer(s *node.Space, hf *source.HuggingFace) *v1alpha1.ModelServer {
	s.Helper()
	manifest := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindStringSubmatch(model.Read(s, repo.Path("README.md")))
	require.NotNil(s, manifest)
	server := kube.Parse[v1alpha1.ModelServer](s, manifest[1])
	s.FetchFrom(server, hfURI, hf.Env())
	node.MountProgram(server, *llamaBin)
	main := node.Main(server)
	main.Image, main.Command = "localhost/standin:test", []string{"/program/bin/llama-server"}
	main.Args = []string{"--model", server.Spec.Models[0].Path + "/model.gguf", "--host", "0.0.0.0", "--port", "8000", "--ctx-size", "4096", "--threads", "1"}
	return server
}

func (p pretrained) awaitSensibleAnswer() {
	p.Helper()
	p.AwaitReady(p.server)
	p.AwaitAnswer(p.URL(p.server.Name)+"/health", `{"status":"ok"}`)
	first := p.streaming.begin(chatRequest{Question: capitalQuestion, Tokens: 10, Stream: true})
	whole := p.streaming.finish(first)
	require.Empty(p, whole.Error)
	p.Logf("%s %s", capitalQuestion, whole.Text)
	assert.Contains(p, whole.Text, "Paris")
	assert.NotContains(p, first.Text, "Paris", "the answer comes token by token")
}

// rollOutInMidStream pauses llama.cpp after its first token, so that the answer outlasts the rollout on a machine of any speed.
// If llama.cpp is sent SIGTERM meanwhile, it cuts the stream as soon as it runs again.
func (p pretrained) rollOutInMidStream() {
	old := p.Pod(p.server)
	llama := p.PIDWithArg(node.Main(p.server).Args[1])
	first := p.streaming.begin(chatRequest{Question: storyQuestion, Tokens: 150, Stream: true})
	require.NoError(p, syscall.Kill(llama, syscall.SIGSTOP))
	require.Empty(p, first.Error)

	p.Edit(p.server, func() { node.Main(p.server).Args = append(node.Main(p.server).Args, "--alias", "smollm") })
	p.AwaitObject(old, func(c *assert.CollectT) { assert.NotNil(c, old.DeletionTimestamp) })
	name := old.Name
	// An idle pod would be stopped after proxy.stopDelay, which is 5 s.
	require.Never(p, func() bool { return p.Refresh(&corev1.Pod{ObjectMeta: kube.Named(name)}) != nil }, 8*time.Second, time.Second, "the old pod has gone in mid-stream")
	assert.Contains(p, p.waiting.ask(chatRequest{Question: capitalQuestion, Tokens: 10}).Text, "Paris", "the new pod takes new requests")
	require.NoError(p, syscall.Kill(llama, syscall.SIGCONT))

	story := p.streaming.finish(first)
	require.Empty(p, story.Error, story.Text)
	assert.Equal(p, "length", story.Finish)
	assert.Greater(p, len(strings.Fields(story.Text)), 75, story.Text)
	assert.Contains(p, story.Text, "lighthouse")
	p.AwaitGone(old)
}

// changeOneByte writes into the weights that llama.cpp has mapped, while one connection streams and another is idle.
func (p pretrained) changeOneByte() {
	pod := p.Pod(p.server)
	weights := fetchedFile(p.Space, pod, "model.gguf")
	// No new pod can fetch the model for now, so any answer is the tampered pod's.
	p.hf.Gated.Store(true)
	defer p.hf.Gated.Store(false)
	first := p.streaming.begin(chatRequest{Question: storyQuestion, Tokens: 3000, Stream: true})
	require.Empty(p, first.Error)
	question := chatRequest{Question: capitalQuestion, Tokens: 10}
	require.Contains(p, p.waiting.ask(question).Text, "Paris")

	flipLastByte(p.Space, weights)
	cut := p.streaming.finish(first)
	p.Logf("the stream ended with %s", cut.Error)
	assert.Empty(p, cut.Finish)
	refused := p.waiting.ask(question)
	p.Logf("the idle client got %s", refused.Error)
	assert.Empty(p, refused.Text)

	p.AwaitEvent("PodReplaced", "model.gguf")
	p.AwaitGone(pod)
}

// passCanaryWhileClientsCancel ends at the promotion, which spares the fetch for the stable pod's replacement.
func (p pretrained) passCanaryWhileClientsCancel() {
	url, stable := p.URL(p.server.Name), p.Pod(p.server)
	p.Edit(p.server, func() {
		withCanary(p.Space, p.server, "steps: [{weight: 50, duration: 10s}]")
		args := node.Main(p.server).Args
		args[slices.Index(args, "--alias")+1] = canaryAlias
	})
	awaitWeight(p.Space, p.server, 50)

	ctx, stop := context.WithTimeout(p.Context(), kube.Patience)
	var clients sync.WaitGroup
	defer clients.Wait()
	defer stop()
	var streams streamsBySide
	for range 4 {
		clients.Go(func() {
			for range 500 {
				if err := streams.readOrCancel(ctx, url); ctx.Err() != nil || !assert.NoError(p, err) {
					return
				}
			}
		})
	}
	p.AwaitObject(p.server, func(c *assert.CollectT) { assert.True(c, p.server.Status.Rollback != nil || isPromoted(p.server)) })
	stop()
	require.Nil(p, p.server.Status.Rollback)
	p.Logf("the canary had %+v, and the stable pod %+v", p.server.Status.Canary.Canary, p.server.Status.Canary.Stable)
	assert.Positive(p, p.server.Status.Canary.Canary.Errors, "the canceled streams")
	assert.Positive(p, counted(p, stable, "canceled"))
}

// canaryAlias is the model's name in each event that the canary sends.
const canaryAlias = "smollm-next"

// streamsBySide counts the streams that have begun.
type streamsBySide struct{ stable, canary atomic.Int32 }

// readOrCancel asks for a few tokens, and leaves each side's fifth stream after its first event.
// If it chose at random, chance could keep the canary above the margin for hundreds of requests.
func (s *streamsBySide) readOrCancel(ctx context.Context, url string) error {
	body := `{"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 5, "ignore_eos": true, "temperature": 0, "stream": true}`
	response, err := node.Begin(ctx, http.MethodPost, url+chatPath, body, "")
	if err != nil {
		return err
	}
	defer response.Body.Close()
	events := bufio.NewReader(response.Body)
	first, err := events.ReadString('\n')
	if err != nil {
		return err
	}
	side := &s.stable
	if strings.Contains(first, canaryAlias) {
		side = &s.canary
	}
	if side.Add(1)%5 == 0 {
		return nil
	}
	rest, err := io.ReadAll(events)
	if err == nil && !strings.Contains(string(rest), "data: [DONE]") {
		return fmt.Errorf("the stream is incomplete: %s%s", first, rest)
	}
	return err
}

// flipLastByte changes a weight, since a GGUF file has its tensors at its end.
func flipLastByte(s *node.Space, path string) {
	s.Helper()
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	require.NoError(s, err)
	defer f.Close()
	info, err := f.Stat()
	require.NoError(s, err)
	last := make([]byte, 1)
	_, err = f.ReadAt(last, info.Size()-1)
	require.NoError(s, err)
	_, err = f.WriteAt([]byte{last[0] ^ 1}, info.Size()-1)
	require.NoError(s, err)
}
