//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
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

type sdkResult struct {
	Models                []string
	Chunks, Input, Output int
	Error                 string
}

func awaitRouted(s *node.Space, router, name string) {
	s.Helper()
	s.Await("the router to reach "+name, func(c *assert.CollectT) {
		_, err := node.Send(s.Context(), http.MethodPost, router+chatPath, fmt.Sprintf(`{"model": %q}`, name), node.RouterKey)
		assert.NoError(c, err)
	})
}

func TestTheOpenAISDKUsesTwoModelsThroughOneAddress(t *testing.T) {
	t.Parallel()
	model.Pretrained(t) // It skips the test if the SDK could not be installed.
	s := node.NewSpace(t, nil)
	m := model.New(s, s.Dir+"/plain")
	llama, plain := node.WithActivator(llamaServer(s, tinyLlama(s))), s.Server("plain", m)
	llama.Spec.ServedModels, plain.Spec.Models[0].Path = []string{"org/llama"}, "/models/plain"
	node.Main(plain).Args = nil
	s.Create(llama, plain)
	s.AwaitReady(llama)
	s.AwaitReady(plain)
	router := s.NewRouter()
	s.Create(s.Waker(llama, "1s", "5s"))
	sdk := func(key, what string) (result sdkResult) {
		out := inPipeline(s, nil, source.Program(s, "python", "python"), "-I", repo.Path("tests/e2e/testdata/router.py"), router, key, what)
		require.NoError(t, json.Unmarshal([]byte(out), &result))
		return result
	}
	s.Edit(plain, func() { plain.Spec.ServedModels = []string{"plain"} })
	awaitRouted(s, router, "plain")
	s.AwaitReady(plain)
	assert.EqualValues(t, 1, plain.Status.LatestRevision, "a name makes no revision")

	s.AwaitAsleep(llama)
	assert.Equal(t, []string{"org/llama", "plain"}, sdk(node.RouterKey, "list").Models)
	assert.Empty(t, s.PodsWithRole(llama, v1alpha1.RoleStable), "the list wakes nothing")
	chat := sdk(node.RouterKey, "org/llama")
	require.Empty(t, chat.Error)
	assert.Greater(t, chat.Chunks, 1)
	assert.Equal(t, 16, chat.Output)
	s.Await("the token counter", func(c *assert.CollectT) {
		page, err := node.Get("http://" + s.RouterPods()[0].Status.PodIP + ":8081/metrics")
		require.NoError(c, err)
		for kind, count := range map[string]int{"input": chat.Input, "output": chat.Output} {
			assert.Contains(c, page, fmt.Sprintf(`modelkeel_router_tokens_total{caller="app",model="org/llama",type=%q} %d`+"\n", kind, count))
		}
	})

	assert.Equal(t, "AuthenticationError invalid_api_key", sdk("wrong", "list").Error)
	assert.Equal(t, "NotFoundError model_not_found", sdk(node.RouterKey, "absent").Error)
	m.Flip(model.Weights)
	s.AwaitBlocked(plain, v1alpha1.ReasonModelTampered)
	assert.Equal(t, "InternalServerError ModelTampered", sdk(node.RouterKey, "plain").Error)

	t.Log("a new key needs no restart")
	pod, keys := s.RouterPods()[0], &corev1.Secret{ObjectMeta: kube.Named("router-keys")}
	s.Edit(keys, func() { keys.Data["second"] = []byte("another") })
	s.Kubectl("annotate", "pod", pod.Name, "test=now") // The kubelet then updates the volume at once.
	s.Await("the new key", func(c *assert.CollectT) {
		_, err := node.Send(s.Context(), http.MethodGet, router+"/v1/models", "", "another")
		assert.NoError(c, err)
	})
}

func TestAnUpgradeOfTheRouterCutsNoStream(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	server := s.Server("llm", s.NewModel())
	server.Spec.ServedModels = []string{"llm"}
	node.Main(server).Args = append(node.Main(server).Args, "--stream-until", "/models/ended")
	s.Serve(server, model.Answer)
	router := s.NewRouter()
	awaitRouted(s, router, "llm")
	var streams []io.ReadCloser
	for range 200 {
		response, err := node.Begin(t.Context(), http.MethodPost, router+"/v1/responses", `{"model": "llm"}`, node.RouterKey)
		require.NoError(t, err)
		defer response.Body.Close()
		streams = append(streams, response.Body)
	}
	old := s.RouterPods()[0]
	s.ApplyRouter("--set=image.tag=next")
	s.Await("the old pod to take no more connections", func(c *assert.CollectT) {
		_, err := node.Send(t.Context(), http.MethodGet, "http://"+old.Status.PodIP+":8080/v1/models", "", node.RouterKey)
		assert.ErrorIs(c, err, syscall.ECONNREFUSED)
	})
	awaitRouted(s, router, "llm")
	require.NoError(t, os.WriteFile(s.Dir+"/ended", nil, 0o644))
	for _, stream := range streams {
		text, err := io.ReadAll(stream)
		require.NoError(t, err)
		require.True(t, strings.HasSuffix(string(text), "data: [DONE]\n\n"))
	}
	s.AwaitGone(&old)
}

// It does not run in parallel, since it stops the controller and the API server.
func TestTheRouterGoesOnWithoutTheControllerAndTheAPIServer(t *testing.T) {
	s := node.NewSpace(t, nil)
	server := s.Server("llm", s.NewModel())
	server.Spec.ServedModels = []string{"llm"}
	s.Serve(server, model.Answer)
	router := s.NewRouter()
	t.Log("a new pod starts although it may not read one of its namespaces, as after that was deleted")
	s.Kubectl("patch", "deployment", "modelkeel-router-main", "--type=json", "--patch",
		fmt.Sprintf(`[{"op": "replace", "path": "/spec/template/spec/containers/0/args/0", "value": "--namespaces={\"gone\": [\"x\"], \"%s\": [\"*\"]}"}]`, s.Namespace))
	s.Await("the new pod alone", func(c *assert.CollectT) {
		pods := s.RouterPods()
		require.Len(c, pods, 1)
		assert.Contains(c, pods[0].Spec.Containers[0].Args[0], "gone")
	})
	s.StopController()
	s.Edit(server, func() { server.Spec.ServedModels = []string{"renamed"} })
	awaitRouted(s, router, "renamed")

	apiServer := s.APIServerPID()
	require.NoError(t, syscall.Kill(apiServer, syscall.SIGSTOP))
	defer func() { assert.NoError(t, syscall.Kill(apiServer, syscall.SIGCONT)) }()
	for range 100 {
		_, err := node.Send(t.Context(), http.MethodPost, router+chatPath, `{"model": "renamed"}`, node.RouterKey)
		require.NoError(t, err)
	}
}

func TestRequestsToAnInferencePoolsPortAreCountedDrainedAndRevoked(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	s.Kubectl("apply", "--server-side", "--filename", repo.Path("dist/inference-extension"))
	m := s.NewModel()
	server := s.Server("llm", m)
	server.Spec.Replicas, server.Spec.Addons = new(int32(2)), []v1alpha1.Addon{{Name: "inferencepool", Params: map[string]string{"endpointPicker": "picker"}}}
	node.Main(server).Args = append(node.Main(server).Args, "--stream-until", "/models/ended")
	s.Serve(server, model.Answer)

	port := s.Kubectl("get", "inferencepool", "llm", "--output=jsonpath={.spec.targetPorts[0].number}")
	selector := s.Kubectl("get", "inferencepool", "llm", "--output=go-template={{range $key, $value := .spec.selector.matchLabels}}{{$key}}={{$value}},{{end}}")
	selected := s.Kubectl("get", "pods", "--selector", strings.TrimSuffix(strings.TrimSpace(selector), ","), "--output=jsonpath={..metadata.name}")
	require.ElementsMatch(t, s.PodNames(server), strings.Fields(selected))
	pods := s.Pods(server)
	at := func(i int) string { return "http://" + pods[i].Status.PodIP + ":" + strings.TrimSpace(port) }
	for i := range pods {
		assert.Contains(t, s.Kubectl("get", "pod", pods[i].Name, "--output=yaml"), `"balancing":"Off"`)
		before := counted(s, &pods[i], "2xx")
		_, err := node.Request(http.MethodPost, at(i)+chatPath, "{}")
		require.NoError(t, err)
		s.Await("the request to count", func(c *assert.CollectT) { assert.Equal(c, before+1, counted(c, &pods[i], "2xx")) })
	}

	drained := s.Stream(at(0)+"/stream", "")
	s.Delete(&pods[0])
	s.AwaitReady(server)
	require.Never(t, func() bool { return s.Refresh(&corev1.Pod{ObjectMeta: kube.Named(pods[0].Name)}) != nil }, 7*time.Second, time.Second, "an idle pod stops after 5 s")
	require.NoError(t, os.WriteFile(s.Dir+"/ended", nil, 0o644))
	drained.AssertEndsWith("[DONE]")

	require.NoError(t, os.Remove(s.Dir+"/ended"))
	revoked := s.Stream(at(1)+"/stream", "")
	m.Flip(model.Weights)
	_, err := revoked.Rest()
	require.Error(t, err)
	_, err = node.Request(http.MethodPost, at(1)+chatPath, "{}")
	require.Error(t, err)
}
