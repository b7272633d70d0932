package autoscaler

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/autoscaler/decide"
)

// fakeCluster is a cluster with one Service and one Secret, whatever their names.
type fakeCluster struct {
	client.Reader
	service corev1.Service
	secret  corev1.Secret
}

func (h *fakeCluster) Get(_ context.Context, _ client.ObjectKey, object client.Object, _ ...client.GetOption) error {
	switch object := object.(type) {
	case *corev1.Service:
		*object = h.service
	case *corev1.Secret:
		*object = h.secret
	}
	return nil
}

var patient = metav1.Duration{Duration: 30 * time.Second}

func portOf(mock *httptest.Server) int32 { return int32(mock.Listener.Addr().(*net.TCPAddr).Port) }

func podServing(t *testing.T, serve http.HandlerFunc) corev1.Pod {
	mock := httptest.NewServer(serve)
	t.Cleanup(mock.Close)
	pod := corev1.Pod{Status: corev1.PodStatus{PodIP: "127.0.0.1"}}
	pod.Spec.Containers = []corev1.Container{{Ports: []corev1.ContainerPort{{ContainerPort: portOf(mock), Protocol: corev1.ProtocolTCP}}}}
	return pod
}

func page(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) }
}

func loadSpec() *v1alpha1.Load {
	return &v1alpha1.Load{Metrics: []string{"llm:running", "llm:waiting"}, Path: "/metrics", Timeout: patient}
}

const goodPage = "llm:running 1\nllm:waiting 2\n"

func padding(bytes int) string { return "# " + strings.Repeat("x", bytes-3) + "\n" }

func TestEverySeriesOfTheNamedMetricsIsSummedOrThePageFails(t *testing.T) {
	read := func(text string) decide.Load {
		return loadOf(t, new(caller), "team", loadSpec(), []corev1.Pod{podServing(t, page(text))})
	}
	for _, text := range []string{
		"# TYPE llm:running gauge\nllm:running{model=\"a} b\"} 0.5\nllm:running{model=\"c\"} 1.5 1700000000\nllm:running_total 9\nnonsense\n llm:waiting 1e0",
		"llm:running 1\r\nllm:waiting 2\r\n",
		padding(maxPageBytes-len(goodPage)) + goodPage,
		strings.Repeat("x", maxLineBytes) + "llm:running 9\n" + goodPage,
	} {
		assert.Equal(t, decide.Load{Sum: 3, PodsRead: 1}, read(text))
	}
	for _, test := range [][2]string{
		{"llm:running 1\n", `no metric "llm:waiting"`}, {"", "no metric"}, {"llm:running secret\n", "not in Prometheus' text format"},
		{goodPage + "llm:running{a=\"b\"} -1\n", "negative"}, {goodPage + padding(maxPageBytes), "over 16 MiB"},
		{strings.Repeat(goodPage, 50_000), "take over 1 MiB"},
	} {
		load := read(test[0])
		assert.Contains(t, load.Failure, test[1])
		assert.NotContains(t, load.Failure, "secret")
		assert.Zero(t, load.PodsRead)
	}
}

func TestAPodOnTheHostsNetworkIsNotScraped(t *testing.T) {
	pod := podServing(t, func(http.ResponseWriter, *http.Request) { t.Error("it was scraped") })
	pod.Spec.HostNetwork = true
	assert.Contains(t, loadOf(t, new(caller), "team", loadSpec(), []corev1.Pod{pod}).Failure, "host's network")
}

func TestTheDefaultPortIsNeverASidecarsButANameMayBe(t *testing.T) {
	declaring := func(name string, port int32) []corev1.Container {
		return []corev1.Container{{}, {Ports: []corev1.ContainerPort{{Name: name, ContainerPort: port, Protocol: corev1.ProtocolTCP}}}}
	}
	pod := &corev1.PodSpec{InitContainers: declaring("sidecar", 1), Containers: declaring("http", 2)}
	for want, port := range map[int32]*intstr.IntOrString{2: nil, 1: new(intstr.FromString("sidecar")), 3: new(intstr.FromInt(3)), 0: new(intstr.FromString("absent"))} {
		got, err := metricsPort(pod, port)
		assert.Equal(t, want, got)
		assert.Equal(t, want == 0, err != nil)
	}
}

func TestTheTokenIsSentWithoutItsNewline(t *testing.T) {
	pods := []corev1.Pod{podServing(t, func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "Bearer abc", r.Header.Get("Authorization"))
		page(goodPage)(w, r)
	})}
	c, spec := &caller{uncached: &fakeCluster{secret: corev1.Secret{Data: map[string][]byte{"token": []byte("abc\n")}}}}, loadSpec()
	spec.BearerTokenSecret = &v1alpha1.SecretKey{Name: "key", Key: "token"}
	assert.Empty(t, loadOf(t, c, "team", spec, pods).Failure)
	spec.BearerTokenSecret.Key = "other"
	assert.Contains(t, loadOf(t, c, "team", spec, pods).Failure, `has no key "other"`)
}

func TestOneNamespacesLargePagesHoldUpOnlyItsOwnLargePages(t *testing.T) {
	var c caller
	limiter, release := c.limiters.acquire("greedy")
	require.True(t, limiter.largeBodies.TryAcquire(maxConcurrentLargeBodies))
	small, large := []corev1.Pod{podServing(t, page(goodPage))}, []corev1.Pod{podServing(t, page(padding(1<<20)+goodPage))}
	spec := loadSpec()
	assert.Empty(t, loadOf(t, &c, "other", spec, large).Failure)
	assert.Empty(t, loadOf(t, &c, "greedy", spec, small).Failure)
	spec.Timeout.Duration = 200 * time.Millisecond
	assert.Contains(t, loadOf(t, &c, "greedy", spec, large).Failure, "no answer in 200ms")
	release()
	assert.Empty(t, c.limiters.byNamespace)
}

func loadOf(t *testing.T, c *caller, namespace string, spec *v1alpha1.Load, pods []corev1.Pod) decide.Load {
	t.Helper()
	load, _ := c.scrapeLoad(t.Context(), namespace, spec, pods, nil)
	return load
}
