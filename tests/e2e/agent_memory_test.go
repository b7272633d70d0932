//go:build e2e

package e2e

import (
	"fmt"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/node"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

func TestAnAgentOutlastsThousandsOfClientsThatReadNothing(t *testing.T) {
	t.Parallel()
	const clients, limitAt128Mi = 5000, 455
	s := node.NewSpace(t, nil)
	server := node.WithoutProxy(s.Server("llm", s.NewModel()), true)
	node.Main(server).Resources.Limits = corev1.ResourceList{"cpu": resource.MustParse("1"), "memory": resource.MustParse("1Gi")}
	s.Serve(server, model.Answer)
	pod := s.Pod(server)
	require.Equal(t, "128Mi", pod.Spec.InitContainers[0].Resources.Limits.Memory().String())
	awaitMetric := func(name string, value int) {
		t.Helper()
		s.Await(name, func(c *assert.CollectT) {
			page, err := node.Get("http://" + pod.Status.PodIP + ":9913/metrics")
			require.NoError(c, err)
			assert.Contains(c, page, fmt.Sprintf("\nmodelkeel_agent_gate_%s %d\n", name, value))
		})
	}
	awaitMetric("connection_limit", limitAt128Mi)
	awaitMetric("connections", 0)
	gate := pod.Status.PodIP + ":9914"
	early := s.Dial(gate)
	require.NoError(t, early.Get("/", io.Discard))

	var stalled []net.Conn
	closeAll := func() {
		for _, conn := range stalled {
			_ = conn.Close()
		}
	}
	defer closeAll()
	for range clients {
		// A connection past the limit is reset, which the dial or the write may notice.
		if conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", gate); err == nil {
			stalled = append(stalled, conn)
			_, _ = io.WriteString(conn, "GET /large HTTP/1.1\r\nHost: llm\r\n\r\n")
		}
	}
	awaitMetric("refused_connections_total", clients+1-limitAt128Mi)
	awaitMetric("connections", limitAt128Mi)
	var reply strings.Builder
	require.NoError(t, early.Get("/large", &reply), "a connection that was open goes on")
	assert.Equal(t, 200_000, reply.Len())

	closeAll()
	s.AwaitAnswer("http://"+gate, model.Answer)
	assert.Zero(t, s.Pod(server).Status.InitContainerStatuses[0].RestartCount)
}

func TestAnAgentThatIsKilledForMemoryIsReportedThoughItRestarts(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	m := s.NewModel()
	server := s.Server("llm", m)
	server.Spec.ContinuousValidation.Recovery = v1alpha1.RecoveryResume
	server.Spec.Agent.Resources.Limits = corev1.ResourceList{"memory": resource.MustParse("32Mi")}
	url := s.Serve(server, model.Answer)
	pod, signature := s.Pod(server), model.Read(t, m.Path("model.sig"))
	process := fmt.Sprint("/proc/", s.AgentPID(pod))

	// The agent cannot read this signature within its limit. It is put right before the agent is back.
	m.Replace("model.sig", `{"dsseEnvelope": {"payload": "`+strings.Repeat("A", 60<<20)+`"}}`)
	s.Await("the agent to be killed", func(c *assert.CollectT) { assert.NoDirExists(c, process) })
	m.Replace("model.sig", signature)

	s.AwaitEvent(v1alpha1.ReasonOutOfMemory, "spec.agent.resources")
	s.AwaitAnswer(url, model.Answer)
	s.AwaitBlocked(server, v1alpha1.ReasonOutOfMemory, "32Mi", "spec.agent.resources")
}
