package node

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// Stream is a reply that is being read slowly.
type Stream struct {
	space   *Space
	hurry   chan struct{}
	ended   chan struct{}
	content strings.Builder
	err     error
}

// Stream sends a request, with a POST if there is a body, and returns once the reply has begun. It then reads a line each tenth of a
// second into a small buffer, so that the server cannot be done with a reply of a megabyte. It lasts for five minutes at most.
func (s *Space) Stream(url, body string) *Stream {
	s.Helper()
	request, err := http.NewRequestWithContext(s.Context(), map[bool]string{true: http.MethodGet, false: http.MethodPost}[body == ""], url, strings.NewReader(body))
	require.NoError(s, err)
	dialer := net.Dialer{Control: func(_, _ string, socket syscall.RawConn) error {
		return socket.Control(func(fd uintptr) { _ = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVBUF, 16<<10) })
	}}
	client := http.Client{Transport: &http.Transport{DialContext: dialer.DialContext, DisableKeepAlives: true}, Timeout: 5 * time.Minute}
	response, err := client.Do(request) //nolint:bodyclose // The goroutine below closes it.
	require.NoError(s, err)
	require.Equal(s, http.StatusOK, response.StatusCode)
	stream := &Stream{space: s, hurry: make(chan struct{}), ended: make(chan struct{})}
	go func() {
		defer close(stream.ended)
		defer response.Body.Close()
		for lines, pace := bufio.NewReader(response.Body), time.Tick(100*time.Millisecond); stream.err == nil; {
			var line string
			line, stream.err = lines.ReadString('\n')
			stream.content.WriteString(line)
			select {
			case <-pace:
			case <-stream.hurry:
			}
		}
	}()
	return stream
}

// Rest reads on at full speed, and returns the whole reply, or the error that cut it.
func (s *Stream) Rest() (string, error) {
	close(s.hurry)
	<-s.ended
	if !errors.Is(s.err, io.EOF) {
		return s.content.String(), s.err
	}
	return s.content.String(), nil
}

// AssertEndsWith reads the rest, and fails the test unless the reply is complete and has the part near its end.
func (s *Stream) AssertEndsWith(part string) {
	s.space.Helper()
	content, err := s.Rest()
	assert.NoError(s.space, err, "after %d bytes", len(content))
	assert.Contains(s.space, content[max(0, len(content)-20_000):], part)
}

// KeepAliveTraffic is [Space.Traffic] for a client that keeps its connection for as long as it may. It sends a POST, which Go never repeats.
func (s *Space) KeepAliveTraffic(url string) (stop func()) {
	client := &http.Client{Transport: &http.Transport{}, Timeout: kube.Patience}
	s.Cleanup(client.CloseIdleConnections)
	return s.traffic(func() (string, error) { return RequestWith(client, http.MethodPost, url, "{}") })
}

// PodsWithRole returns the server's pods that have the role and are not being deleted.
func (s *Space) PodsWithRole(server *v1alpha1.ModelServer, role string) []corev1.Pod {
	s.Helper()
	return slices.DeleteFunc(s.Pods(server), func(pod corev1.Pod) bool { return pod.Labels[v1alpha1.LabelRole] != role })
}

// AwaitAsleep waits until the server is at zero with a ready activator, and its last pod is gone.
func (s *Space) AwaitAsleep(server *v1alpha1.ModelServer) {
	s.Helper()
	s.AwaitCondition(server, v1alpha1.ConditionReady, metav1.ConditionTrue, v1alpha1.ReasonScaledToZero)
	s.AwaitDrained()
	s.AwaitAnswer(s.URL(server.Name)+"/health", "")
}

// Waker returns an Autoscaler that runs one pod of the server while there is any load, and none otherwise.
func (s *Space) Waker(server *v1alpha1.ModelServer, interval, delay string) *v1alpha1.Autoscaler {
	return kube.Parse[v1alpha1.Autoscaler](s, fmt.Sprintf(`{metadata: {name: %s}, spec: {minReplicas: 0, maxReplicas: 1, interval: %s, scaleDownDelay: %s,
  scaleTargetRef: {apiVersion: modelkeel.dev/v1alpha1, kind: ModelServer, name: %[1]s},
  load: {capacityPerReplica: 10}, policy: {type: Counter, counter: {bufferSize: 0}}}}`, server.Name, interval, delay))
}

// WithoutProxy turns the proxy off. The server's ports then have gates, or are reached directly.
func WithoutProxy(server *v1alpha1.ModelServer, gates bool) *v1alpha1.ModelServer {
	server.Spec.Proxy.Enabled, server.Spec.ContinuousValidation.CutConnections = new(false), &gates
	return server
}

// WithActivator gives the server an activator.
func WithActivator(server *v1alpha1.ModelServer) *v1alpha1.ModelServer {
	server.Spec.Proxy.Activator.Enabled = true
	return server
}

// Patient gives each request a connection of its own, and waits for a server to wake.
var Patient = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: kube.Patience}
