//go:build e2e

package bench

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/node"
	"github.com/modelkeel/modelkeel/internal/test/repo"
)

const forLLM = `{"model": "llm", "messages": [{"role": "user", "content": "Hello"}]}`

// traefikInPod runs Traefik in front of one URL, behind a Service and with no agent, and returns its own.
func traefikInPod(s *node.Space, backend string) string {
	s.Helper()
	tools, err := repo.Tool("traefik")
	require.NoError(s, err)
	require.NoError(s, os.WriteFile(s.Dir+"/traefik.yaml", traefikRoutes(backend), 0o644))
	server := s.Server("traefik", nil)
	withoutAgentInFront(server)
	pod, main := &server.Spec.Template.Spec, node.Main(server)
	for name, path := range map[string]string{"program": tools, "lib": "/lib/", "lib64": "/lib64/"} {
		pod.Volumes = append(pod.Volumes, node.HostPath(name, path))
		main.VolumeMounts = append(main.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: "/" + name, ReadOnly: true})
	}
	main.Command, main.Resources.Requests = []string{"/program/traefik"}, corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("10m")}
	main.Args = []string{"--global.checkNewVersion=false", "--global.sendAnonymousUsage=false", "--entryPoints.web.address=:8000", "--providers.file.filename=/models/traefik.yaml"}
	return s.Serve(server, model.Answer)
}

// BenchmarkRouter has three open connections take turns: to a server's Service, through the router, and through Traefik in a pod like the router's.
// Then it times new names, and measures the router's memory with 1,000 ModelServers and 1,000 streams.
func BenchmarkRouter(b *testing.B) {
	s := node.NewSpace(b, nil)
	server := s.Server("llm", s.NewModel())
	server.Spec.ServedModels = []string{"llm"}
	service := s.Serve(server, model.Answer)
	router, traefikURL := s.NewRouter(), traefikInPod(s, service)
	s.Await("the router", func(c *assert.CollectT) {
		_, err := node.Send(b.Context(), http.MethodGet, router+"/v1/models/llm", "", node.RouterKey)
		assert.NoError(c, err)
	})
	conns := []*node.Connection{s.Dial(service), s.Dial(router), s.Dial(traefikURL)}
	var requests [3][]float64
	var tokens [3]tokenDelays
	for turn := range 90 {
		way := turn % 3
		for range 400 {
			start := time.Now()
			require.NoError(b, conns[way].Post("/v1/embeddings", forLLM, node.RouterKey, io.Discard))
			requests[way] = append(requests[way], milliseconds(time.Since(start)))
		}
		require.NoError(b, conns[way].Post("/v1/completions?count=100&period=2ms", forLLM, node.RouterKey, &tokens[way]))
	}
	b.ReportMetric(0, "ns/op")
	added := func(what string, times [3][]float64) (ours, traefik float64) {
		direct := median(times[0])
		ours, traefik = median(times[1])-direct, median(times[2])-direct
		b.Logf("a %s takes %.3f ms; the router adds %.3f ms, and Traefik %.3f ms", what, direct, ours, traefik)
		return ours, traefik
	}
	toRequest, _ := added("request", requests)
	toToken, traefik := added("token", [3][]float64{tokens[0], tokens[1], tokens[2]})
	assert.LessOrEqual(b, toRequest, 0.5)
	assert.LessOrEqual(b, toToken, 1.2*traefik)

	// The controller would make each server's objects, which only takes time.
	s.StopController()
	for i := range 999 {
		other := s.Server(fmt.Sprint("other-", i), nil)
		other.Spec.Replicas, other.Spec.ServedModels = new(int32(0)), []string{other.Name}
		s.Create(other)
	}
	var delays []float64
	for i := range 20 {
		name, start := fmt.Sprint("new-", i), time.Now()
		s.Edit(server, func() { server.Spec.ServedModels = []string{"llm", name} })
		require.Eventually(b, func() bool {
			_, err := node.Send(b.Context(), http.MethodPost, router+"/v1/embeddings", fmt.Sprintf(`{"model": %q}`, name), node.RouterKey)
			return err == nil
		}, time.Minute, 5*time.Millisecond)
		delays = append(delays, time.Since(start).Seconds())
	}
	pid := s.PIDWithArg("--keys=/etc/modelkeel/keys")
	idle := peakSoFar(s, pid)
	var streams []io.Reader
	for range 1000 {
		response, err := node.Begin(b.Context(), http.MethodPost, router+"/v1/completions?count=100&period=200ms", forLLM, node.RouterKey)
		require.NoError(b, err)
		defer response.Body.Close()
		streams = append(streams, response.Body)
	}
	page, err := node.Get("http://" + s.RouterPods()[0].Status.PodIP + ":8081/metrics")
	require.NoError(b, err)
	assert.Contains(b, page, "modelkeel_router_requests_in_flight 1000\n")
	assert.Contains(b, page, "modelkeel_router_models 1001\n")
	var reading sync.WaitGroup
	for _, stream := range streams {
		reading.Go(func() {
			_, err := io.Copy(io.Discard, stream)
			assert.NoError(b, err)
		})
	}
	reading.Wait()
	busy := peakSoFar(s, pid)
	b.Logf("a new name is routable after %.3f s at worst; the router has %.0f MiB with 1,000 models, and %.0f MiB with 1,000 streams too", slices.Max(delays), idle, busy)
	assert.Less(b, slices.Max(delays), 2.0)
	assert.Less(b, busy, 128.0)
	s.Kubectl("delete", "--raw", "/apis/modelkeel.dev/v1alpha1/namespaces/"+s.Namespace+"/modelservers")
}
