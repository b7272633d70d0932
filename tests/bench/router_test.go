//go:build e2e

package bench

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/node"
)

const forLLM = `{"model": "llm", "messages": [{"role": "user", "content": "Hello"}]}`

// BenchmarkRouter has three open connections take turns: to a server's Service, through the router, and through Traefik.
// Then it times new names, and measures the router's memory with 1,000 ModelServers and 1,000 streams.
func BenchmarkRouter(b *testing.B) {
	s := node.NewSpace(b, nil)
	server := s.Server("llm", s.NewModel())
	server.Spec.ServedModels = []string{"llm"}
	service := s.Serve(server, model.Answer)
	router := s.NewRouter(server.Name)
	s.Await("the router", func(c *assert.CollectT) {
		_, err := node.Send(b.Context(), http.MethodGet, router+"/v1/models/llm", "", node.RouterKey)
		assert.NoError(c, err)
	})
	conns := []*node.Connection{s.Dial(service), s.Dial(router), s.Dial(startTraefik(s, service))}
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
