//go:build e2e

package e2e

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/node"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

func TestWithNoSwitchARestartFailsNoStreamAndNoKeepAliveClient(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	server, endStreams := streamingServer(s)
	url := s.Serve(server, model.Answer)
	pod, stream := s.Pod(server), s.Stream(url+"/stream", "")
	stopOne, stopOther := s.KeepAliveTraffic(url), s.KeepAliveTraffic(url)
	s.Edit(server, func() {
		metav1.SetMetaDataAnnotation(&server.ObjectMeta, v1alpha1.AnnotationRestartedAt, time.Now().Format(time.RFC3339))
	})
	awaitLongPastGrace(s, pod)
	endStreams()
	stream.AssertEndsWith("[DONE]")
	s.AwaitGone(pod)
	stopOne()
	stopOther()
}

func TestWithNoSwitchAStreamOnASecondPortOutlastsItsPodsDeletion(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	server, endStreams := streamingServer(s)
	server.Spec.Service.Ports = *kube.Parse[[]v1alpha1.ServicePort](t, "[{name: metrics, port: 9000, targetPort: 9000}, {name: http, port: 8000}]")
	s.Create(server)
	s.AwaitReady(server)
	url := strings.Replace(s.URL(server.Name), ":9000", ":8000", 1)
	s.AwaitAnswer(url, model.Answer)
	pod, stream := s.Pod(server), s.Stream(url+"/stream", "")

	s.Delete(pod)
	awaitLongPastGrace(s, pod)
	endStreams()
	stream.AssertEndsWith("[DONE]")
}

func TestWithNoSwitchAServerThatSpeaksTLSIsServedAndCut(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	m := s.NewModel()
	server := s.Server("llm", m)
	main := node.Main(server)
	main.Args, main.ReadinessProbe.HTTPGet.Scheme = append(main.Args, "--tls"), corev1.URISchemeHTTPS
	s.Create(server)
	s.AwaitReady(server)
	url := strings.Replace(s.URL(server.Name), "http:", "https:", 1)
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}, Timeout: kube.Patience}
	s.Await("an answer", func(c *assert.CollectT) {
		answer, err := node.RequestWith(client, http.MethodGet, url, "")
		assert.NoError(c, err)
		assert.Contains(c, answer, model.Answer)
	})
	page, err := node.Get("http://" + s.Pod(server).Status.PodIP + ":9913/metrics")
	require.NoError(t, err)
	assert.Regexp(t, "modelkeel_agent_proxy_relayed_connections_total [1-9]", page)

	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url+"/stream", nil)
	require.NoError(t, err)
	stream, err := client.Do(request)
	require.NoError(t, err)
	defer stream.Body.Close()
	m.Flip(model.Weights)
	_, err = io.Copy(io.Discard, stream.Body)
	assert.ErrorIs(t, err, syscall.ECONNRESET)
}

func TestIdleClientsAtTheProxysLimitKeepNoNewClientOut(t *testing.T) {
	t.Parallel()
	const limit = 1024
	s := node.NewSpace(t, nil)
	server := s.Server("llm", s.NewModel())
	node.Main(server).Resources.Limits = corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("1Gi")}
	url := s.Serve(server, model.Answer)
	for range limit + 10 {
		require.NoError(t, s.Dial(url).Get("/", io.Discard))
	}
	page, err := node.Get("http://" + s.Pod(server).Status.PodIP + ":9913/metrics")
	require.NoError(t, err)
	assert.Contains(t, page, fmt.Sprintln("modelkeel_agent_proxy_connections", limit))
	assert.Contains(t, page, "modelkeel_agent_proxy_refused_total 0")
}

func TestAPodAnswersForItsStopDelayAndNamesItsModel(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	m := s.NewModel()
	server := s.Server("llm", m)
	server.Spec.Proxy = *kube.Parse[v1alpha1.Proxy](t, "{stopDelay: 30s, digestHeader: true, accessLog: true}")
	s.Serve(server, model.Answer)
	pod := s.Pod(server)
	s.Delete(pod)
	awaitLongPastGrace(s, pod)

	// A cloud load balancer sends straight to the pod, until it has learnt of the deletion.
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+pod.Status.PodIP+":9914/late", nil)
	require.NoError(t, err)
	response, err := node.Patient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	assert.Equal(t, http.StatusOK, response.StatusCode)
	digest := response.Header.Get("Modelkeel-Digest")
	assert.Equal(t, m.Digest, digest)
	s.Await("the access log", func(c *assert.CollectT) {
		assert.Regexp(c, `"path":"/late",.*"digests":\["`+digest+`"\]`, s.Kubectl("logs", pod.Name, "-c", v1alpha1.AgentName))
	})
}
