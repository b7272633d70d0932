package proxy_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

// echoEvents answers with the request's body as a stream. On the path /open it then keeps the stream open.
func echoEvents(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	w.Header().Set("Content-Type", "text/event-stream")
	_, _ = w.Write(body)
	_ = http.NewResponseController(w).Flush()
	if r.URL.Path == "/open" {
		<-r.Context().Done()
	}
}

func TestTheMetricsTheLogAndTheTallyJudgeAStreamAlike(t *testing.T) {
	const token, failure, done = "data: {\"choices\": [{\"finish_reason\": null}]}\n\n", "data: {\"error\": \"oom\"}\n\n", "data: [DONE]\n\n"
	for _, c := range []struct {
		path, events, outcome    string
		errors, canceled, failed int64
	}{
		{"/", token + done, "2xx", 0, 0, 0},
		{"/open", token + done, "2xx", 0, 0, 0},
		{"/", token + failure + done, "error", 1, 0, 1},
		{"/open", token + failure, "error", 1, 0, 1},
		{"/", token, "broken", 1, 0, 1},
		{"/", ":\n\n", "broken", 1, 0, 1},
		{"/open", token, "canceled", 1, 1, 0},
	} {
		r := newRig(t, agentapi.Proxy{AccessLog: true}, echoEvents)
		r.Configure(agentapi.Settings{Tally: "1"})
		conn := r.send(fmt.Sprintf("POST %s HTTP/1.1\r\nHost: llm\r\nContent-Length: %d\r\n\r\n%s", c.path, len(c.events), c.events))
		require.Contains(t, readUntil(conn, c.events), c.events)
		if c.path == "/open" {
			assert.Zero(t, r.Tally().Requests, "it is still in flight")
			require.NoError(t, conn.Close())
		}
		r.awaitMetric(fmt.Sprintf("modelkeel_agent_requests_total{status=%q} 1", c.outcome))
		assert.Contains(t, <-r.log, fmt.Sprintf(`"outcome":%q`, c.outcome))
		tally := r.Tally()
		assert.Equal(t, []int64{1, c.errors, c.canceled}, []int64{tally.Requests, tally.Errors, tally.Canceled}, c)
		assert.Equal(t, c.errors == 0, r.ServesBodies(), c)
		assert.Equal(t, agentapi.Recent{WithBody: agentapi.Failures{Requests: 1, Failed: c.failed}}, r.Recent(), c)
	}
}

func TestAHugeEventPassesUnchanged(t *testing.T) {
	r := newRig(t, agentapi.Proxy{}, echoEvents)
	events := "data: {" + strings.Repeat("\xff\"error\"", 1<<20) + "\n\ndata: {\"error\": 1}"
	assert.True(t, r.post(t.Context(), "/", events) == "200 "+events) //nolint:testifylint // A diff of megabytes would help nobody.
	r.awaitMetric(`modelkeel_agent_requests_total{status="error"} 1`)
}

func TestAGRPCStatusIsAnErrorAndAHealthCheckIsAPoll(t *testing.T) {
	behind, port := listen(t)
	server := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		method, _ := grpc.MethodFromServerStream(stream)
		if !strings.HasSuffix(method, "AtOnce") {
			_ = stream.SendMsg(&healthpb.HealthCheckResponse{})
		}
		return status.Error(map[string]codes.Code{"/llm/Fail": codes.Internal, "/llm/FailAtOnce": codes.Internal, "/llm/RefuseAtOnce": codes.InvalidArgument}[method], "")
	}))
	go func() { _ = server.Serve(behind) }()
	defer server.Stop()
	stable, canary := newRig(t, agentapi.Proxy{}, nil), newRig(t, agentapi.Proxy{Target: port}, nil)
	stable.Configure(agentapi.Settings{ForwardTo: canary.address, Weight: 100})
	canary.Configure(agentapi.Settings{Tally: "1"})
	conn, err := grpc.NewClient("passthrough:///"+stable.address, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	require.NoError(t, err)
	defer conn.Close()
	for _, method := range []string{"/llm/Infer", "/llm/Fail", "/llm/FailAtOnce", "/llm/RefuseAtOnce", "/grpc.health.v1.Health/Check", "/llm/ServerReady"} {
		err := conn.Invoke(t.Context(), method, &healthpb.HealthCheckRequest{}, &healthpb.HealthCheckResponse{})
		assert.Equal(t, strings.Contains(method, "Fail"), status.Code(err) == codes.Internal, "%s: %v", method, err)
	}
	canary.awaitMetric(`modelkeel_agent_requests_total{status="error"} 2`)
	canary.awaitMetric(`modelkeel_agent_requests_total{status="4xx"} 1`)
	canary.awaitMetric(`modelkeel_agent_requests_total{status="2xx"} 3`)
	assert.EqualValues(t, 3, canary.Tally().Errors)
	assert.Equal(t, agentapi.Recent{WithBody: agentapi.Failures{Requests: 4, Failed: 2}, Polls: agentapi.Failures{Requests: 2}}, canary.Recent())
}

func TestAPodThatIsNewAtFullWeightCountsItsRequests(t *testing.T) {
	r := newRig(t, agentapi.Proxy{}, says(""))
	r.Configure(agentapi.Settings{Tally: agentapi.KeepTally})
	r.post(t.Context(), "/", "{}")
	r.await("the count", func() bool { return r.Tally().Requests == 1 })
}
