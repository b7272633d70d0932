//go:build e2e

package e2e

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/node"
	"github.com/modelkeel/modelkeel/internal/test/repo"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

var traefikPath = flag.String("traefik", "", "the program traefik")

const gatewayPort = 18080

// startGateway runs Traefik on the node's loopback address, as the Gateway "gateway" of the test's namespace.
func startGateway(s *node.Space) {
	s.Helper()
	manifest := s.Dir + "/gateway.yaml"
	require.NoError(s, os.WriteFile(manifest, fmt.Appendf(nil, `
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: traefik}
spec: {controllerName: traefik.io/gateway-controller}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: gateway}
spec: {gatewayClassName: traefik, listeners: [{name: web, protocol: HTTP, port: %d}]}`, gatewayPort), 0o644))
	// The CRDs stay, since removing a kind can hold up the garbage collector for the other tests.
	crds := repo.Path("dist/gateway-api")
	s.Kubectl("apply", "--server-side", "--filename", crds)
	s.Kubectl("wait", "--for=condition=Established", "--timeout", kube.Patience.String(), "--filename", crds)
	s.Kubectl("apply", "--filename", manifest)

	traefik := exec.CommandContext(s.Context(), *traefikPath,
		"--global.checkNewVersion=false", "--global.sendAnonymousUsage=false",
		fmt.Sprintf("--entryPoints.web.address=127.0.0.1:%d", gatewayPort),
		"--providers.kubernetesGateway.namespaces="+s.Namespace)
	traefik.Env = []string{"KUBECONFIG=" + os.Getenv("KUBECONFIG"), "AWS_EC2_METADATA_DISABLED=true"}
	log := s.Output()
	traefik.Dir, traefik.Stdout, traefik.Stderr = s.Dir, log, log
	require.NoError(s, traefik.Start())
	s.Cleanup(func() { _ = traefik.Wait() }) // The end of the test's context kills it.
}

func getThroughGateway(ctx context.Context, host, path string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprintf("http://127.0.0.1:%d%s", gatewayPort, path), nil)
	if err != nil {
		return nil, err
	}
	request.Host = host
	return (&http.Client{Timeout: kube.Patience}).Do(request)
}

func awaitGatewayStatus(s *node.Space, host string, status int) {
	s.Helper()
	s.Await(fmt.Sprintf("the gateway to answer %d for %s", status, host), func(c *assert.CollectT) {
		response, err := getThroughGateway(s.Context(), host, "/")
		require.NoError(c, err)
		defer response.Body.Close()
		assert.Equal(c, status, response.StatusCode)
	})
}

// assertStreams reads three seconds of a reply. The server ends the reply only after that, so a gateway that buffered it would fail.
func assertStreams(s *node.Space, host string) {
	s.Helper()
	response, err := getThroughGateway(s.Context(), host, "/stream")
	require.NoError(s, err)
	defer response.Body.Close()
	events := bufio.NewReader(response.Body)
	const event = "data: " + model.Answer + "\n\n"
	for range 30 {
		got := make([]byte, len(event))
		_, err := io.ReadFull(events, got)
		require.NoError(s, err)
		require.Equal(s, event, string(got))
	}
	require.NoError(s, os.WriteFile(s.Dir+"/"+host, nil, 0o644))
	rest, err := io.ReadAll(events)
	require.NoError(s, err)
	assert.Regexp(s, `data: \[DONE\]\n\n$`, string(rest))
}

func TestAStreamPassesThroughARealGateway(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	startGateway(s)
	m := s.NewModel()
	route := func(name, timeout string) *v1alpha1.ModelServer {
		host := name + ".example.com"
		server := s.Server(name, m)
		node.Main(server).Args = append(node.Main(server).Args, "--stream-until", "/models/"+host)
		server.Spec.Addons = []v1alpha1.Addon{{Name: "httproute", Params: map[string]string{"hostname": host, "timeout": timeout}}}
		s.Create(server)
		return server
	}
	unlimited, limited := route("unlimited", "0s"), route("limited", "1s")
	s.AwaitReady(unlimited)
	s.AwaitReady(limited)
	assert.Equal(t, "1s 0s", s.Kubectl("get", "httproute", "limited", "unlimited", "-o", "jsonpath={.items[*].spec.rules[0].timeouts.request}"))

	awaitGatewayStatus(s, "unlimited.example.com", http.StatusOK)
	assertStreams(s, "unlimited.example.com")

	// The manual says that Traefik ignores timeouts.request. If a later Traefik cuts this stream, correct the manual.
	awaitGatewayStatus(s, "limited.example.com", http.StatusOK)
	assertStreams(s, "limited.example.com")

	m.Flip(model.Weights)
	awaitGatewayStatus(s, "unlimited.example.com", http.StatusServiceUnavailable)
	wakeLlamaThroughGateway(s)
}

// wakeLlamaThroughGateway is a part of that test because a node has one gateway.
func wakeLlamaThroughGateway(s *node.Space) {
	s.Helper()
	const host = "llama.example.com"
	m := model.Of(s, s.Dir+"/llama", map[string]string{"tiny.gguf": string(model.GGUF(1))})
	server := node.WithActivator(llamaServer(s, m))
	server.Spec.Models[0].Path, node.Main(server).Args[1] = "/models/llama", "/models/llama/tiny.gguf"
	server.Spec.Replicas, server.Spec.Addons = new(int32(0)), []v1alpha1.Addon{{Name: "httproute", Params: map[string]string{"hostname": host}}}
	s.Create(server, s.Waker(server, "1m", "1m"))
	s.AwaitAsleep(server)
	assert.Equal(s, "0s", s.Kubectl("get", "httproute", "llama", "-o", "jsonpath={.spec.rules[0].timeouts.request}"))
	gateway := &http.Client{Timeout: kube.Patience, Transport: &http.Transport{DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, fmt.Sprint("127.0.0.1:", gatewayPort))
	}}}
	s.Await("the route", func(c *assert.CollectT) {
		_, err := node.RequestWith(gateway, http.MethodGet, "http://"+host+"/health", "")
		assert.NoError(c, err)
	})
	require.Empty(s, s.PodsWithRole(server, v1alpha1.RoleStable))
	reply, err := node.RequestWith(gateway, http.MethodPost, "http://"+host+"/completion", `{"prompt": "hello", "n_predict": 24, "stream": true}`)
	require.NoError(s, err)
	assert.Contains(s, reply, llamaEnd)
}
