package proxy_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

// emptySettings is a frame of HTTP/2, which each side sends first.
const emptySettings = "\x00\x00\x00\x04\x00\x00\x00\x00\x00"

// serveTCP runs a server that closes each connection when serve returns.
func serveTCP(t *testing.T, serve func(net.Conn)) (port int32) {
	t.Helper()
	listener, port := listen(t)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func(conn net.Conn) {
				defer conn.Close()
				serve(conn)
			}(conn)
		}
	}()
	return port
}

// echoes greets, sends back what it gets, and says goodbye once the client has finished.
func echoes(t *testing.T, greeting string) (port int32) {
	t.Helper()
	return serveTCP(t, func(conn net.Conn) {
		fmt.Fprint(conn, greeting)
		_, _ = io.Copy(conn, conn)
		fmt.Fprint(conn, "bye")
	})
}

func TestAServerThatSpeaksTLSWorks(t *testing.T) {
	server := httptest.NewTLSServer(says("secret"))
	defer server.Close()
	r := newRig(t, agentapi.Proxy{Target: int32(server.Listener.Addr().(*net.TCPAddr).Port)}, nil)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "https://"+r.address, nil)
	require.NoError(t, err)
	response, err := server.Client().Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	assert.Equal(t, "secret", string(body))
}

func TestWhatDoesNotBeginLikeHTTPIsRelayedUnchangedAndIsLoad(t *testing.T) {
	t.Parallel()
	r := newRig(t, agentapi.Proxy{Target: echoes(t, ""), HangTimeout: time.Nanosecond}, nil)
	for _, opening := range []string{
		"\x16\x03\x01", "*1\r\n$4\r\nPING\r\n", "GET key\r\n", "GET /key\r\n", `{"prompt": 1}`, "OPTIONS * RTSP/1.0\r\n\r\n",
		"PROXY TCP4 192.0.2.1 192.0.2.2 1 2\r\n", "CONNECT /_goRPC_ HTTP/1.0\n\n",
		"PING", // It could become a request line, but the client waits for an answer.
	} {
		conn := r.send(opening)
		require.Equal(t, opening, readUntil(conn, opening))
		r.awaitInFlight(1)
		assert.False(t, r.Hung())
		require.NoError(t, conn.(*net.TCPConn).CloseWrite())
		rest, err := io.ReadAll(conn)
		assert.NoError(t, err)
		assert.Equal(t, "bye", string(rest))
		r.awaitInFlight(0)
	}
	r.awaitMetric("modelkeel_agent_proxy_relayed_connections_total 9")
	r.await("the connections' end", func() bool { return r.Connections() == 0 })
}

func TestARequestLineThatComesInPiecesIsHTTP(t *testing.T) {
	r := newRig(t, agentapi.Proxy{}, says("fine"))
	conn, pace := r.send(""), time.Tick(time.Millisecond)
	for _, letter := range "GET /a HTTP/1.1\r\nHost: llm\r\n\r\n" {
		<-pace
		fmt.Fprintf(conn, "%c", letter)
	}
	assert.Contains(t, readUntil(conn, "fine"), "fine")
	r.awaitMetric(`modelkeel_agent_requests_total{status="2xx"} 1`)
}

func TestAServerMaySpeakFirst(t *testing.T) {
	r := newRig(t, agentapi.Proxy{Target: echoes(t, "220 ready")}, nil)
	conn := r.send("")
	require.Equal(t, "220 ready", readUntil(conn, "ready"))
	fmt.Fprint(conn, getStream)
	assert.Equal(t, getStream, readUntil(conn, getStream))
}

func TestASilentClientOfAnHTTPServerIsNotRelayed(t *testing.T) {
	for _, greeting := range []string{"", emptySettings, "HTTP/1.1 408 Request Timeout\r\n\r\n"} {
		dialled, dropped := make(chan struct{}, 2), make(chan struct{}, 2)
		r := newRig(t, agentapi.Proxy{Target: serveTCP(t, func(conn net.Conn) {
			fmt.Fprint(conn, greeting)
			dialled <- struct{}{}
			readUntil(conn, "\r\n\r\n")
			dropped <- struct{}{}
		})}, nil)
		conn := r.send("")
		<-dialled
		if greeting != "" {
			<-dropped
		}
		assert.Zero(t, r.Load().BusyMicroseconds)
		fmt.Fprint(conn, getStream)
		assert.Contains(t, readUntil(conn, "\r\n"), "HTTP/1.1 ")
		r.awaitMetric("modelkeel_agent_proxy_relayed_connections_total 0")
		if greeting == "" {
			<-dropped
			<-dropped
		}
	}
}

func TestARelayedConnectionIsHeldAndCut(t *testing.T) {
	r := newRig(t, agentapi.Proxy{Target: echoes(t, ""), CutConnections: true}, nil)
	conn := r.send("one\n")
	readUntil(conn, "one\n")
	r.hold.Set(true)
	fmt.Fprint(conn, "two\n")
	require.NoError(t, conn.SetReadDeadline(time.Now().Add(200*time.Millisecond)))
	assert.Empty(t, readUntil(conn, "two"))
	r.SetOpen(false)
	r.awaitInFlight(0)
	require.NoError(t, conn.SetReadDeadline(time.Now().Add(patience)))
	rest, err := io.ReadAll(conn)
	assert.Empty(t, rest)
	assert.ErrorIs(t, err, syscall.ECONNRESET)
}

func TestARevokedPodBeginsNoRelayOnAConnectionThatWasOpen(t *testing.T) {
	r := newRig(t, agentapi.Proxy{Target: echoes(t, "")}, nil)
	conn := r.send("")
	r.await("the connection", func() bool { return r.Connections() == 1 })
	r.SetOpen(false)
	fmt.Fprint(conn, "one\n")
	rest, err := io.ReadAll(conn)
	assert.Empty(t, rest)
	assert.ErrorIs(t, err, syscall.ECONNRESET)
}

func TestARelayedConnectionDelaysADrainOnlyWhileBytesFlow(t *testing.T) {
	t.Parallel()
	r := newRig(t, agentapi.Proxy{Target: echoes(t, ""), DrainTimeout: time.Hour, StopDelay: time.Millisecond}, nil)
	conn := r.send("one\n")
	readUntil(conn, "one\n")
	drained := r.drain(t.Context(), true)
	for range 6 {
		select {
		case <-drained:
			t.Fatal("the drain did not wait")
		case <-time.After(time.Second):
			fmt.Fprint(conn, "more\n")
			require.Equal(t, "more\n", readUntil(conn, "\n"))
		}
	}
	select {
	case <-drained:
	case <-time.After(patience):
		t.Fatal("the drain waits for a silent connection")
	}
}

func TestACanaryGetsItsShareOfRelayedConnectionsAndCountsThem(t *testing.T) {
	stable, canary := newRig(t, agentapi.Proxy{Target: echoes(t, "stable ")}, nil), newRig(t, agentapi.Proxy{Target: echoes(t, "canary ")}, nil)
	stable.Configure(agentapi.Settings{ForwardTo: canary.address, Weight: 100, Tally: "1"})
	assert.Equal(t, "canary one\n", readUntil(stable.send("one\n"), "\n"))
	assert.Equal(t, "canary ", readUntil(stable.send(""), " "))
	canary.Configure(agentapi.Settings{Tally: "1"})
	assert.Equal(t, agentapi.Tally{Name: "1", Relayed: 2, Judged: true}, canary.Tally())
	assert.Zero(t, stable.Load().InFlight)

	canary.SetOpen(false)
	assert.Equal(t, "stable two\n", readUntil(stable.send("two\n"), "\n"))
	assert.Equal(t, agentapi.Tally{Name: "1", Relayed: 1, Judged: true}, stable.Tally())
}

func TestAConnectionThatIsNotHTTPWaitsAtTheActivatorAndASilentOneWakesNothing(t *testing.T) {
	activator := newRig(t, agentapi.Proxy{Activator: &agentapi.Activator{Timeout: time.Hour, MaxWaiting: 1}}, nil)
	pod := newRig(t, agentapi.Proxy{Target: echoes(t, "")}, nil)
	pod.SetOpen(false)
	activator.Configure(agentapi.Settings{ForwardTo: pod.address})
	activator.send("")
	activator.await("the silent client", func() bool { return activator.IdleConnections() == 1 })
	assert.Zero(t, activator.Load().BusyMicroseconds)

	conn := activator.send("one\n")
	activator.awaitInFlight(1)
	_, err := io.ReadAll(activator.send("one too many\n"))
	assert.ErrorIs(t, err, syscall.ECONNRESET)
	pod.SetOpen(true)
	assert.Equal(t, "one\n", readUntil(conn, "\n"))
	activator.awaitInFlight(0)
	pod.awaitInFlight(1)
}
