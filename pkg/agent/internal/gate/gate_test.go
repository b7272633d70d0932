package gate_test

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/modelkeel/modelkeel/pkg/agent/internal/gate"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

func listen(t *testing.T) (listener net.Listener, port int32) {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener, int32(listener.Addr().(*net.TCPAddr).Port)
}

// limit is how many connections the gates of these tests take.
const limit = 50

// rig is an open gate at address, and the listener behind it.
type rig struct {
	*testing.T
	*gate.Gate
	hold    *gate.Hold
	address string
	behind  net.Listener
}

func newRig(t *testing.T) *rig {
	t.Helper()
	behind, target := listen(t)
	free, port := listen(t)
	require.NoError(t, free.Close())
	hold := new(gate.Hold)
	g := gate.New(gate.Options{Host: "127.0.0.1", MaxConnections: limit, Hold: hold, OnError: func(err error) { t.Error(err) }}, []agentapi.Gate{{Port: port, Target: target}})
	g.SetOpen(true)
	t.Cleanup(func() { g.SetOpen(false) })
	return &rig{T: t, Gate: g, hold: hold, address: free.Addr().String(), behind: behind}
}

func (r *rig) dial() (*net.TCPConn, error) {
	conn, err := new(net.Dialer).DialContext(r.Context(), "tcp", r.address)
	if err != nil {
		return nil, err
	}
	r.Cleanup(func() { _ = conn.Close() })
	return conn.(*net.TCPConn), conn.SetDeadline(time.Now().Add(time.Minute))
}

// connect returns both ends of a connection through the gate.
func (r *rig) connect() (client, server *net.TCPConn) {
	r.Helper()
	client, err := r.dial()
	require.NoError(r, err)
	accepted, err := r.behind.Accept()
	require.NoError(r, err)
	r.Cleanup(func() { _ = accepted.Close() })
	require.NoError(r, accepted.SetDeadline(time.Now().Add(time.Minute)))
	return client, accepted.(*net.TCPConn)
}

func (r *rig) send(conn net.Conn, text string) {
	r.Helper()
	_, err := io.WriteString(conn, text)
	require.NoError(r, err)
}

func (r *rig) expect(conn net.Conn, text string) {
	r.Helper()
	got := make([]byte, len(text))
	_, err := io.ReadFull(conn, got)
	require.NoError(r, err)
	assert.Equal(r, text, string(got))
}

func (r *rig) awaitConnections(count int) {
	r.Helper()
	require.Eventually(r, func() bool { return r.Connections() == count }, time.Minute, time.Millisecond)
}

func TestEitherSideMayFinishFirstAndEveryByteArrives(t *testing.T) {
	r := newRig(t)
	data := make([]byte, 8<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	// The first connections get the large buffers.
	var pairs [][2]*net.TCPConn
	for range limit/16 + 2 {
		client, server := r.connect()
		pairs = append(pairs, [2]*net.TCPConn{client, server})
	}
	for i, pair := range pairs {
		first, second := pair[i%2], pair[1-i%2]
		for _, way := range [][2]*net.TCPConn{{first, second}, {second, first}} {
			var writing sync.WaitGroup
			writing.Go(func() {
				_, err := way[0].Write(data)
				assert.NoError(t, err)
				assert.NoError(t, way[0].CloseWrite())
			})
			got, err := io.ReadAll(way[1])
			writing.Wait()
			require.NoError(t, err)
			assert.True(t, bytes.Equal(data, got))
		}
	}
	r.awaitConnections(0)
}

func TestClosingResetsBothEndsAndRefusesUntilItOpens(t *testing.T) {
	r := newRig(t)
	idleClient, idleServer := r.connect()
	halfClosed, server := r.connect()
	require.NoError(t, halfClosed.CloseWrite())
	_, err := io.ReadAll(server)
	require.NoError(t, err)
	r.awaitConnections(2)

	r.SetOpen(false)
	for _, conn := range []net.Conn{idleClient, idleServer, halfClosed} {
		_, err := conn.Read(make([]byte, 1))
		assert.ErrorIs(t, err, syscall.ECONNRESET)
	}
	_, err = r.dial()
	assert.ErrorIs(t, err, syscall.ECONNREFUSED)

	r.SetOpen(true)
	client, server := r.connect()
	r.send(server, "hello")
	r.expect(client, "hello")
}

func TestHeldBytesArriveOnReleaseAndNeverAfterACut(t *testing.T) {
	r := newRig(t)
	client, server := r.connect()
	silent := func(conn net.Conn) {
		t.Helper()
		require.NoError(t, conn.SetReadDeadline(time.Now().Add(50*time.Millisecond)))
		_, err := conn.Read(make([]byte, 1))
		assert.ErrorContains(t, err, "timeout")
		require.NoError(t, conn.SetReadDeadline(time.Now().Add(time.Minute)))
	}
	r.hold.Set(true)
	r.hold.Set(true) // for a second model
	r.send(client, "question")
	r.send(server, "answer")
	r.hold.Set(false)
	silent(client)
	silent(server)
	r.hold.Set(false)
	r.expect(server, "question")
	r.expect(client, "answer")

	r.hold.Set(true)
	r.send(server, "tainted")
	require.NoError(t, server.Close())
	silent(client)
	r.SetOpen(false)
	r.hold.Set(false)
	got, err := io.ReadAll(client)
	assert.Empty(t, got)
	assert.ErrorIs(t, err, syscall.ECONNRESET)
}

func TestAConnectionFlowsUntilItHasBeenSilentForAWhile(t *testing.T) {
	r := newRig(t)
	assert.False(t, r.HasFlowingRelays(time.Hour))
	client, server := r.connect()
	for range 2 {
		r.send(server, "token")
		r.expect(client, "token")
		assert.True(t, r.HasFlowingRelays(time.Hour))
		r.Age(time.Hour)
		assert.False(t, r.HasFlowingRelays(time.Hour))
	}
}

func TestAResetIsPassedOn(t *testing.T) {
	r := newRig(t)
	for _, clientResets := range []bool{true, false} {
		one, other := r.connect()
		if !clientResets {
			one, other = other, one
		}
		r.send(one, "!")
		r.expect(other, "!")
		require.NoError(t, one.SetLinger(0))
		require.NoError(t, one.Close())
		_, err := io.ReadAll(other)
		assert.ErrorIs(t, err, syscall.ECONNRESET)
	}
	r.awaitConnections(0)

	require.NoError(t, r.behind.Close())
	client, err := r.dial()
	if err == nil {
		_, err = io.ReadAll(client)
	}
	assert.ErrorIs(t, err, syscall.ECONNRESET, "nothing listens behind the gate")
}

func TestAStreamedReplyArrivesPieceByPieceAndACutIsAnError(t *testing.T) {
	r := newRig(t)
	tokens := make(chan string)
	defer close(tokens)
	go http.Serve(r.behind, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { //nolint:errcheck // It ends with the listener.
		for w.(http.Flusher).Flush(); ; w.(http.Flusher).Flush() {
			token, more := <-tokens
			if !more {
				return
			}
			fmt.Fprintln(w, token)
		}
	}))
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+r.address, strings.NewReader("prompt"))
	require.NoError(t, err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	lines := bufio.NewScanner(response.Body)
	for _, token := range []string{"one", "two"} {
		tokens <- token
		require.True(t, lines.Scan())
		assert.Equal(t, token, lines.Text())
	}
	r.SetOpen(false)
	assert.False(t, lines.Scan())
	assert.Error(t, lines.Err())
}

func TestGRPCStreamsPassAndAreCut(t *testing.T) {
	r := newRig(t)
	server, state := grpc.NewServer(), health.NewServer()
	healthpb.RegisterHealthServer(server, state)
	go server.Serve(r.behind) //nolint:errcheck // It ends with the test.
	defer server.Stop()
	conn, err := grpc.NewClient("passthrough:///"+r.address, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	require.NoError(t, err)
	defer conn.Close()
	stream, err := healthpb.NewHealthClient(conn).Watch(t.Context(), &healthpb.HealthCheckRequest{})
	require.NoError(t, err)
	for _, want := range []string{"SERVING", "NOT_SERVING"} {
		got, err := stream.Recv()
		require.NoError(t, err)
		assert.Equal(t, want, got.GetStatus().String())
		state.Shutdown()
	}
	r.SetOpen(false)
	_, err = stream.Recv()
	assert.Equal(t, codes.Unavailable, status.Code(err))
}

func TestDrainingLetsAReplyFinishButDoesNotWaitForEver(t *testing.T) {
	r := newRig(t)
	client, server := r.connect()
	r.awaitConnections(1)
	var draining sync.WaitGroup
	draining.Go(func() { r.Drain(time.Hour) })
	r.send(server, "the last bytes")
	require.NoError(t, server.Close())
	got, err := io.ReadAll(client)
	require.NoError(t, err)
	assert.Equal(t, "the last bytes", string(got))
	require.NoError(t, client.Close())
	draining.Wait()

	r.SetOpen(true)
	_, err = r.dial()
	assert.ErrorIs(t, err, syscall.ECONNREFUSED, "a drained gate stays closed")

	r = newRig(t)
	idle, _ := r.connect()
	r.Drain(time.Millisecond)
	_, err = io.ReadAll(idle)
	assert.ErrorIs(t, err, syscall.ECONNRESET)
}

func TestConnectionsPastTheLimitAreRefusedAndCountedAndOpenOnesGoOn(t *testing.T) {
	r := newRig(t)
	var client, server *net.TCPConn
	for range limit {
		client, server = r.connect()
	}
	for range 3 {
		late, err := r.dial()
		if err == nil {
			_, err = io.ReadAll(late)
		}
		assert.ErrorIs(t, err, syscall.ECONNRESET)
	}
	assert.EqualValues(t, 3, r.Refused())
	r.send(server, "still here")
	r.expect(client, "still here")

	require.NoError(t, errors.Join(client.Close(), server.Close()))
	r.awaitConnections(limit - 1)
	client, server = r.connect()
	r.send(client, "room again")
	r.expect(server, "room again")

	r.SetOpen(false)
	r.awaitConnections(0)
}

func TestAtTheLimitANewClientReplacesTheOneThatHasBeenSilentLongest(t *testing.T) {
	r := newRig(t)
	var clients, servers []*net.TCPConn
	for range limit {
		client, server := r.connect()
		r.send(client, "hello")
		r.expect(server, "hello")
		clients, servers = append(clients, client), append(servers, server)
	}
	r.send(servers[0], "still here")
	r.expect(clients[0], "still here")
	r.Age(2 * time.Minute)

	r.connect()
	_, err := io.ReadAll(clients[1])
	assert.ErrorIs(t, err, syscall.ECONNRESET)
	r.send(servers[0], "still here")
	r.expect(clients[0], "still here")
	assert.Equal(t, limit, r.Connections())
	assert.Zero(t, r.Refused())
	r.SetOpen(false)
	r.awaitConnections(0)
}

func TestAnAnswerGetsThroughThoughTheServerLeavesTheRequestUnread(t *testing.T) {
	r := newRig(t)
	client, server := r.connect()
	r.hold.Set(true)
	r.send(client, "the rest of a request that is too large")
	r.send(server, "413")
	require.NoError(t, server.Close())
	r.hold.Set(false)
	r.expect(client, "413")
}

func TestAPortThatIsTakenIsReported(t *testing.T) {
	_, port := listen(t)
	var failure error
	gate.New(gate.Options{Host: "127.0.0.1", OnError: func(err error) { failure = err }}, []agentapi.Gate{{Port: port}}).SetOpen(true)
	assert.ErrorIs(t, failure, syscall.EADDRINUSE)
}
