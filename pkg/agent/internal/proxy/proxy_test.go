package proxy_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/http2"
	"golang.org/x/net/websocket"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

func TestARequestArrivesAsItWasSent(t *testing.T) {
	r := newRig(t, agentapi.Proxy{}, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintln(w, r.Host, r.RequestURI, r.Header, string(body), "end")
	})
	conn := r.send("POST /a%2Fb//c?x=1;y=%zz HTTP/1.1\r\nHost: llm.example.com\r\nX-Forwarded-For: 192.0.2.1\r\nX-Forwarded-Proto: https\r\nContent-Length: 2\r\n\r\n{}")
	assert.Contains(t, readUntil(conn, "end"),
		"llm.example.com /a%2Fb//c?x=1;y=%zz map[Content-Length:[2] X-Forwarded-For:[192.0.2.1, 127.0.0.1] X-Forwarded-Proto:[https]] {} end")
}

func TestAnOddRequestArrivesAsItWasSent(t *testing.T) {
	r := newRig(t, agentapi.Proxy{}, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintln(w, r.Method, r.RequestURI, string(body), r.Trailer, "end")
	})
	const rest = " HTTP/1.1\r\nHost: llm\r\n"
	long := "/" + strings.Repeat("x", 10_000)
	for request, want := range map[string]string{
		"GET /org%2Fmodel|v1/{é}" + rest + "\r\n":                                                           "GET /org%2Fmodel|v1/{é}  map[]",
		"GET //a/../b%2F?" + rest + "\r\n":                                                                  "GET //a/../b%2F?  map[]",
		"GET " + long + rest + "\r\n":                                                                       "xx  map[]",
		"VERSION-CONTROL / HTTP/1.0\r\n\r\n":                                                                "VERSION-CONTROL /  map[]",
		"PUT /" + rest + "Expect: 100-continue\r\nContent-Length: 2\r\n\r\n{}":                              "PUT / {} map[]",
		"PUT /" + rest + "Trailer: Sum\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\nSum: 7\r\n\r\n": "PUT / {} map[Sum:[7]]",
	} {
		assert.Contains(t, readUntil(r.send(request), "end"), want)
	}
	r.awaitMetric(`modelkeel_agent_requests_total{status="2xx"} 6`)
}

func TestAServersRefusalOfALargeBodyReachesTheClient(t *testing.T) {
	r := newRig(t, agentapi.Proxy{Target: serveTCP(t, func(conn net.Conn) {
		readUntil(conn, "\r\n\r\n")
		fmt.Fprint(conn, "HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n")
	})}, nil)
	for range limit {
		conn := r.send("POST / HTTP/1.1\r\nHost: llm\r\nContent-Length: 100000000\r\n\r\n")
		go func() { _, _ = io.Copy(conn, zeros{}) }()
		require.Contains(t, readUntil(conn, "\r\n"), "413")
		require.NoError(t, conn.Close())
	}
}

func TestOneConnectionOfHTTP2MayCarryAsManyRequestsAsThePod(t *testing.T) {
	conn := newRig(t, agentapi.Proxy{}, nil).send(http2.ClientPreface)
	frame, err := http2.NewFramer(conn, conn).ReadFrame()
	require.NoError(t, err)
	streams, _ := frame.(*http2.SettingsFrame).Value(http2.SettingMaxConcurrentStreams)
	assert.EqualValues(t, limit, streams)
}

func TestAStreamIsFlushedAndCountedAndItsClientCanCancelIt(t *testing.T) {
	canceled := make(chan struct{})
	r := newRig(t, agentapi.Proxy{}, func(w http.ResponseWriter, r *http.Request) {
		streamUntil(nil)(w, r)
		if r.URL.Path == "/stream" {
			close(canceled)
		}
	})
	conn := r.send(getStream)
	require.Contains(t, readUntil(conn, "first"), "first")
	assert.Equal(t, "200", r.post(t.Context(), "/health", ""))
	assert.Equal(t, "200", r.post(t.Context(), "/", ""))
	r.awaitInFlight(1)
	require.NoError(t, conn.Close())
	<-canceled
	r.awaitInFlight(0)
	r.awaitMetric(`modelkeel_agent_requests_total{status="canceled"} 1`)
	r.awaitMetric(`modelkeel_agent_requests_total{status="2xx"} 1`)
}

func TestGRPCPassesAndItsSilentStreamIsLoadButNoHang(t *testing.T) {
	behind, port := listen(t)
	server, states := grpc.NewServer(), health.NewServer()
	healthpb.RegisterHealthServer(server, states)
	go func() { _ = server.Serve(behind) }()
	defer server.Stop()
	r := newRig(t, agentapi.Proxy{Target: port, HangTimeout: time.Nanosecond}, nil)
	conn, err := grpc.NewClient("passthrough:///"+r.address, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	require.NoError(t, err)
	defer conn.Close()
	calls := healthpb.NewHealthClient(conn)

	_, err = calls.Check(t.Context(), &healthpb.HealthCheckRequest{Service: "absent"})
	assert.Equal(t, codes.NotFound, status.Code(err), "%v", err)
	watch, err := calls.Watch(t.Context(), &healthpb.HealthCheckRequest{})
	require.NoError(t, err)
	for _, want := range []healthpb.HealthCheckResponse_ServingStatus{healthpb.HealthCheckResponse_SERVING, healthpb.HealthCheckResponse_NOT_SERVING} {
		got, err := watch.Recv()
		require.NoError(t, err)
		assert.Equal(t, want, got.GetStatus())
		r.awaitInFlight(1)
		assert.False(t, r.Hung())
		states.Shutdown()
	}
	server.Stop()
	_, err = watch.Recv()
	assert.NotErrorIs(t, err, io.EOF, "a broken stream must not look complete")
}

func TestAWebSocketPassesAndItsSilenceIsLoadButNoHang(t *testing.T) {
	r := newRig(t, agentapi.Proxy{HangTimeout: hangTimeout}, websocket.Handler(func(ws *websocket.Conn) { _, _ = io.Copy(ws, ws) }).ServeHTTP)
	ws, err := websocket.Dial("ws://"+r.address, "", "http://llm")
	require.NoError(t, err)
	_, err = io.WriteString(ws, "hello")
	require.NoError(t, err)
	assert.Equal(t, "hello", readUntil(ws, "hello"))
	r.awaitInFlight(1)
	assert.Never(t, r.Hung, hangTimeout*3/2, 10*time.Millisecond)
	require.NoError(t, ws.Close())
	r.awaitInFlight(0)
}

func TestBadInputAffectsOnlyItsOwnRequest(t *testing.T) {
	r := newRig(t, agentapi.Proxy{}, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/endless":
			for chunk := make([]byte, 1<<16); r.Context().Err() == nil; {
				_, _ = w.Write(chunk)
			}
		case "/silent":
			panic(http.ErrAbortHandler)
		}
		says("fine")(w, r)
	})
	r.send("")
	r.send("GET /endless HTTP/1.1\r\nHost: llm\r\n\r\n")
	for request, want := range map[string]string{
		"GET / HTTP/1.1\r\nthis is nonsense\r\n\r\n":                                        "400 Bad Request",
		"GET / HTTP/1.1\r\nHost: llm\r\nLarge: " + strings.Repeat("x", 80<<10) + "\r\n\r\n": "431 Request Header Fields Too Large",
		"POST / HTTP/1.1\r\nHost: llm\r\nTransfer-Encoding: chunked\r\n\r\nnonsense\r\n":    "400 Bad Request",
		"POST /silent HTTP/1.1\r\nHost: llm\r\n\r\n":                                        "502 Bad Gateway",
	} {
		conn := r.send(request)
		assert.Contains(t, readUntil(conn, "\r\n"), want)
		require.NoError(t, conn.Close())
		assert.Equal(t, "200 fine", r.post(t.Context(), "/", ""))
	}
}

func TestAReplyThatTheServerBreaksOffNeverLooksComplete(t *testing.T) {
	r := newRig(t, agentapi.Proxy{}, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "half")
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	})
	r.Configure(agentapi.Settings{Tally: "on"})
	assert.Equal(t, "unexpected EOF", r.post(t.Context(), "/", ""))
	_, err := io.ReadAll(r.send("GET / HTTP/1.0\r\n\r\n"))
	assert.ErrorIs(t, err, syscall.ECONNRESET)
	r.awaitMetric(`modelkeel_agent_requests_total{status="broken"} 2`)
	assert.EqualValues(t, 2, r.Tally().Polls.Errors)
}

type zeros struct{}

func (zeros) Read(data []byte) (int, error) { return len(data), nil }

// The server echoes while the client is still sending, and the client sends on only while it gets answers. So a proxy that kept either body whole would stall.
func TestBodiesPassInBothDirectionsAtOnce(t *testing.T) {
	const chunk, chunks = 1 << 20, 64
	r := newRig(t, agentapi.Proxy{}, func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex()
		for range chunks {
			_, _ = io.CopyN(w, r.Body, chunk)
			_ = http.NewResponseController(w).Flush()
		}
	})
	upload, writer := io.Pipe()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+r.address, upload)
	require.NoError(t, err)
	sendChunk := func() { _, _ = io.CopyN(writer, zeros{}, chunk) }
	go sendChunk()
	response, err := r.client.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	defer writer.Close()
	for range chunks - 1 {
		_, err := io.CopyN(io.Discard, response.Body, chunk)
		require.NoError(t, err)
		go sendChunk()
	}
}

func TestConnectionsPastTheLimitAreRefusedAndCountedWhileNoneIsIdle(t *testing.T) {
	r := newRig(t, agentapi.Proxy{}, streamUntil(nil))
	streams := r.fill()
	assert.NotEqual(t, "200", r.post(t.Context(), "/", ""))
	r.awaitMetric("modelkeel_agent_proxy_refused_total 1")
	require.NoError(t, streams[0].Close())
	r.await("room", func() bool { return r.Connections() < limit })
	assert.Equal(t, "200", r.post(t.Context(), "/", ""))
}

func TestAtTheLimitANewClientReplacesTheOneThatHasBeenIdleLongest(t *testing.T) {
	const get = "GET / HTTP/1.1\r\nHost: llm\r\n\r\n"
	for name, opening := range map[string]string{"keep-alive": get, "silent": "", "HTTP/2": http2.ClientPreface + emptySettings} {
		end := make(chan struct{})
		r := newRig(t, agentapi.Proxy{}, streamUntil(end))
		stream := r.send(getStream)
		readUntil(stream, "first")
		oldest := r.send(opening)
		r.await(name, func() bool { return r.IdleConnections() == 1 })
		var newer []net.Conn
		for range limit - 1 {
			conn := r.send(get)
			require.Contains(t, readUntil(conn, "\r\n\r\n"), "200 OK", name)
			newer = append(newer, conn)
		}
		_, err := io.ReadAll(oldest)
		assert.NoError(t, err, name)
		for _, conn := range newer {
			_, _ = io.WriteString(conn, get)
			assert.Contains(t, readUntil(conn, "\r\n\r\n"), "200 OK", name)
		}
		close(end)
		assert.Contains(t, readUntil(stream, "last"), "last", name)
		r.awaitMetric("modelkeel_agent_proxy_refused_total 0")
	}
}

func TestAClosedProxyTakesNoRequestAndLetsRunningOnesEnd(t *testing.T) {
	end := make(chan struct{})
	r := newRig(t, agentapi.Proxy{}, streamUntil(end))
	stream := r.send(getStream)
	readUntil(stream, "first")
	require.Equal(t, "200", r.post(t.Context(), "/", ""))
	r.SetOpen(false)
	assert.Equal(t, "503 this pod is out of service", r.post(t.Context(), "/", ""))
	assert.Contains(t, r.post(t.Context(), "/", ""), "connection refused")
	close(end)
	assert.Contains(t, readUntil(stream, "last"), "last")
	r.SetOpen(true)
	assert.Equal(t, "200", r.post(t.Context(), "/", ""))
}

func TestWithCutConnectionsHeldBytesNeverArriveAfterARevocation(t *testing.T) {
	end := make(chan struct{})
	r := newRig(t, agentapi.Proxy{CutConnections: true}, streamUntil(end))
	stream := r.send(getStream)
	readUntil(stream, "first\r\n")
	r.hold.Set(true)
	close(end)
	require.NoError(t, stream.SetReadDeadline(time.Now().Add(200*time.Millisecond)))
	assert.Empty(t, readUntil(stream, "last"))
	r.SetOpen(false)
	r.hold.Set(false)
	require.NoError(t, stream.SetReadDeadline(time.Now().Add(patience)))
	rest, err := io.ReadAll(stream)
	assert.Empty(t, rest)
	assert.ErrorIs(t, err, syscall.ECONNRESET)
}

func TestABusyConnectionToTheServerEndsSoThatOthersGetItsThread(t *testing.T) {
	r := newRig(t, agentapi.Proxy{}, func(w http.ResponseWriter, r *http.Request) { says(r.RemoteAddr)(w, r) })
	for _, body := range []string{"", " with a body"} {
		first := r.post(t.Context(), "/", body)
		var next string
		require.Eventually(t, func() bool {
			next = r.post(t.Context(), "/", body)
			return next != first
		}, patience, 10*time.Millisecond)
		assert.Regexp(t, `^200 \S+`+body+"$", next)
	}
}

// llama.cpp offers keep-alive, and closes the connection just after each streamed reply.
func TestAConnectionToTheServerIsUsedAgainUnlessItHasCarriedAStream(t *testing.T) {
	r := newRig(t, agentapi.Proxy{}, func(w http.ResponseWriter, r *http.Request) {
		says(r.RemoteAddr)(w, r)
		if r.URL.Path == "/stream" {
			_ = http.NewResponseController(w).Flush()
		}
	})
	for _, body := range []string{"", " with a body"} {
		first := r.post(t.Context(), "/", body)
		assert.Equal(t, first, r.post(t.Context(), "/stream", body))
		next := r.post(t.Context(), "/", body)
		assert.Regexp(t, `^200 \S+`+body+"$", next)
		assert.NotEqual(t, first, next)
	}
}
