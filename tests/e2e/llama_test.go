//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"flag"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/node"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

var llamaBin = flag.String("llama", "", "the bin folder of conda-forge's llama.cpp")

func llamaServer(s *node.Space, m *model.Model) *v1alpha1.ModelServer {
	require.FileExists(s, *llamaBin+"/llama-server")
	server := s.Server("llama", m)
	node.MountProgram(server, *llamaBin)
	main := node.Main(server)
	main.Command = []string{"/program/bin/llama-server"}
	main.Args = []string{"--model", node.ModelPath + "/tiny.gguf", "--host", "0.0.0.0", "--port", "8000", "--ctx-size", "256", "--threads", "1"}
	return server
}

func tinyLlama(s *node.Space) *model.Model {
	return model.Of(s, s.Dir+"/llm", map[string]string{"tiny.gguf": string(model.GGUF(1))})
}

// streamFromLlama begins a completion of some megabytes, since each token comes with its alternatives. Its last event has llamaEnd.
func streamFromLlama(s *node.Space, url string) *node.Stream {
	s.Helper()
	return s.Stream(url+"/completion", `{"prompt": "hello", "n_predict": 200, "n_probs": 200, "stream": true}`)
}

const llamaEnd = `"stop":true`

func complete(url string) (string, error) {
	body, err := node.Request(http.MethodPost, url+"/completion", `{"prompt": "hello", "n_predict": 24, "temperature": 0, "cache_prompt": false}`)
	if err != nil {
		return "", err
	}
	var answer struct{ Content string }
	err = json.Unmarshal([]byte(body), &answer)
	return answer.Content, err
}

func awaitCompletion(s *node.Space, url string) (answer string) {
	s.Helper()
	s.Await("a completion", func(c *assert.CollectT) {
		var err error
		answer, err = complete(url)
		assert.NoError(c, err)
	})
	require.Len(s, answer, 24)
	return answer
}

// keepBusy has so many clients each ask for one completion after another, for five minutes at most.
// The function that it returns ends that. A request that fails, fails the test.
func keepBusy(s *node.Space, url string, clients int, pause time.Duration) (stop func()) {
	ctx, cancel := context.WithTimeout(s.Context(), 5*time.Minute)
	var sent atomic.Int32
	var done sync.WaitGroup
	for range clients {
		done.Go(func() {
			for pace := time.Tick(pause); ctx.Err() == nil; <-pace {
				sent.Add(1)
				if answer, err := complete(url); !assert.NoError(s, err) || !assert.Len(s, answer, 24) {
					return
				}
			}
		})
	}
	s.Cleanup(done.Wait)
	return func() {
		cancel()
		done.Wait()
		s.Logf("%d clients sent %d requests", clients, sent.Load())
		assert.Greater(s, sent.Load(), int32(10), "too few requests to tell")
	}
}

func TestLlamaCppAutoscalesOnItsOwnMetricsWithNoFailedRequest(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	server := llamaServer(s, tinyLlama(s))
	node.Main(server).Args = append(node.Main(server).Args, "--metrics", "--parallel", "1")
	s.Create(server)
	s.AwaitReady(server)
	url := s.URL(server.Name)
	awaitCompletion(s, url)
	autoscaler := kube.Parse[v1alpha1.Autoscaler](t, `
metadata: {name: llama}
spec:
  scaleTargetRef: {apiVersion: modelkeel.dev/v1alpha1, kind: ModelServer, name: llama}
  maxReplicas: 2
  interval: 1s
  scaleDownDelay: 5s
  load: {metrics: ["llamacpp:requests_processing", "llamacpp:requests_deferred"], capacityPerReplica: 3}
  policy: {type: Counter, counter: {bufferSize: 1}}`)
	stopTrickle := keepBusy(s, url, 1, 200*time.Millisecond)
	s.Create(autoscaler)
	s.AwaitPolicies(autoscaler, 1, "0=Applied")

	stopRush := keepBusy(s, url, 8, time.Millisecond)
	s.AwaitPolicies(autoscaler, 2, "0=Applied")
	awaitReplicas(s, server, 2)
	stopRush()

	s.AwaitPolicies(autoscaler, 1, "0=Applied")
	s.Pod(server)
	s.AwaitDrained()
	stopTrickle()
}

func TestLlamaCppGivesTheOriginalAnswersAfterARepair(t *testing.T) {
	t.Parallel()
	for _, recovery := range []v1alpha1.Recovery{v1alpha1.RecoveryReplace, v1alpha1.RecoveryResume} {
		t.Run(string(recovery), func(t *testing.T) {
			t.Parallel()
			s := node.NewSpace(t, nil)
			good := string(model.GGUF(1))
			m := model.Of(t, s.Dir+"/llm", map[string]string{"tiny.gguf": good})
			server := llamaServer(s, m)
			server.Spec.ContinuousValidation.Recovery = recovery
			s.Create(server)
			s.AwaitReady(server)
			url := s.URL(server.Name)
			original := awaitCompletion(s, url)

			weights, err := os.OpenFile(m.Path("tiny.gguf"), os.O_WRONLY, 0)
			require.NoError(t, err)
			_, err = weights.Write(model.GGUF(2))
			require.NoError(t, err)
			require.NoError(t, weights.Close())
			s.AwaitRefusal(url)
			s.AwaitBlocked(server, v1alpha1.ReasonModelTampered, "tiny.gguf")

			m.Replace("tiny.gguf", good)
			if after := awaitCompletion(s, url); recovery == v1alpha1.RecoveryReplace {
				assert.Equal(t, original, after)
			} else {
				assert.NotEqual(t, original, after, "the old process still maps the bad bytes, which is why Replace is the default")
			}
		})
	}
}
