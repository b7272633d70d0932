package proxy_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/pkg/agent/internal/gate"
	"github.com/modelkeel/modelkeel/pkg/agent/internal/proxy"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

const (
	patience = time.Minute
	limit    = 8
)

// rig is an open proxy on loopback.
type rig struct {
	*testing.T
	*proxy.Proxy
	address  string
	hold     *gate.Hold
	registry *prometheus.Registry
	client   *http.Client
	// digests are those of the pod's models.
	digests atomic.Pointer[[]string]
	// log has the lines of the access log.
	log logLines
}

type logLines chan string

func (l logLines) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

func listen(t *testing.T) (net.Listener, int32) {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener, int32(listener.Addr().(*net.TCPAddr).Port)
}

// newRig puts a proxy in front of a server, which may be nil.
func newRig(t *testing.T, config agentapi.Proxy, server http.HandlerFunc) *rig {
	t.Helper()
	return newRigWithLimit(t, config, limit, server)
}

func newRigWithLimit(t *testing.T, config agentapi.Proxy, limit int, server http.HandlerFunc) *rig {
	t.Helper()
	if server != nil {
		var behind net.Listener
		behind, config.Target = listen(t)
		s := &http.Server{Handler: server, Protocols: new(http.Protocols)}
		s.Protocols.SetHTTP1(true)
		s.Protocols.SetUnencryptedHTTP2(true)
		go func() { _ = s.Serve(behind) }()
		t.Cleanup(func() { _ = s.Close() })
	}
	free, port := listen(t)
	require.NoError(t, free.Close())
	config.Port, config.IgnorePaths = port, []string{"/health"}
	r := &rig{T: t, address: free.Addr().String(), hold: new(gate.Hold), registry: prometheus.NewRegistry(), log: make(logLines, 100)}
	r.digests.Store(new([]string))
	r.client = &http.Client{Transport: &http.Transport{}, Timeout: patience}
	var err error
	r.Proxy, err = proxy.New(proxy.Options{
		StateDir: t.TempDir(), Proxy: config, Metrics: r.registry,
		Options: gate.Options{Host: "127.0.0.1", MaxConnections: limit, Hold: r.hold, OnError: func(err error) { t.Error(err) }},
		Digests: func() []string { return *r.digests.Load() }, Log: slog.New(slog.NewJSONHandler(r.log, nil)),
	})
	require.NoError(t, err)
	r.SetOpen(true)
	t.Cleanup(func() {
		r.Close(0)
		r.client.CloseIdleConnections()
	})
	return r
}

func says(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprint(w, text, string(body))
	}
}

// post returns "<status> <body>", or the error.
func (r *rig) post(ctx context.Context, path, body string) string {
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+r.address+path, strings.NewReader(body))
	response, err := r.client.Do(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil {
		return err.Error()
	}
	return strings.TrimSpace(fmt.Sprint(response.StatusCode, " ", string(answer)))
}

func (r *rig) postLater(body string) <-chan string {
	answer := make(chan string, 1)
	go func() { answer <- r.post(r.Context(), "/", body) }()
	return answer
}

// send opens a connection, and writes the text to it.
func (r *rig) send(text string) net.Conn {
	r.Helper()
	conn, err := new(net.Dialer).DialContext(r.Context(), "tcp", r.address)
	require.NoError(r, err)
	r.Cleanup(func() { _ = conn.Close() })
	require.NoError(r, conn.SetDeadline(time.Now().Add(patience)))
	_, err = io.WriteString(conn, text)
	require.NoError(r, err)
	return conn
}

// readUntil returns what the connection has sent, as soon as that has the part or the connection has ended.
func readUntil(conn net.Conn, part string) (text string) {
	for chunk := make([]byte, 4096); !strings.Contains(text, part); {
		n, err := conn.Read(chunk)
		text += string(chunk[:n])
		if err != nil {
			break
		}
	}
	return text
}

func (r *rig) await(what string, done func() bool) {
	r.Helper()
	require.Eventually(r, done, patience, 2*time.Millisecond, what)
}

func (r *rig) awaitInFlight(count int64) {
	r.Helper()
	r.await(fmt.Sprint(count, " in flight"), func() bool { return r.Load().InFlight == count })
}

// awaitMetric waits for a line of the metrics page.
func (r *rig) awaitMetric(line string) {
	r.Helper()
	require.EventuallyWithT(r, func(c *assert.CollectT) {
		page := httptest.NewRecorder()
		promhttp.HandlerFor(r.registry, promhttp.HandlerOpts{}).ServeHTTP(page, httptest.NewRequestWithContext(r.Context(), http.MethodGet, "/", nil))
		assert.Contains(c, page.Body.String(), line+"\n")
	}, patience, 2*time.Millisecond)
}

// streamUntil sends a first chunk, and the last once the channel is closed.
func streamUntil(end <-chan struct{}) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/stream" {
			return
		}
		fmt.Fprint(w, "first")
		_ = http.NewResponseController(w).Flush()
		select {
		case <-end:
			fmt.Fprint(w, "last")
		case <-r.Context().Done():
		}
	}
}

// fill takes up the proxy's connections with streams. Its server must be [streamUntil].
func (r *rig) fill() (streams []net.Conn) {
	r.Helper()
	for range limit {
		streams = append(streams, r.send(getStream))
		require.Contains(r, readUntil(streams[len(streams)-1], "first"), "first")
	}
	return streams
}

const getStream = "GET /stream HTTP/1.1\r\nHost: llm\r\n\r\n"
