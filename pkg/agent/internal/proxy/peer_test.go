package proxy_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

// newSidecar plays Istio's sidecar, and returns the address that stands for a Service of the pod. It takes every connection,
// chooses the pod by the Host, and answers 503 by itself if it reaches none. Any other Host leads to the fallback.
func newSidecar(t *testing.T, pod, fallback *rig) (address string, refusals *atomic.Int32) {
	t.Helper()
	refusals = new(atomic.Int32)
	sidecar := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host = "http", fallback.address
			if r.In.Host == r.In.Context().Value(http.LocalAddrContextKey).(net.Addr).String() {
				r.Out.URL.Host = pod.address
			}
		},
		Transport: &http.Transport{DisableKeepAlives: true, ExpectContinueTimeout: patience},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) {
			refusals.Add(1)
			http.Error(w, "no healthy upstream", http.StatusServiceUnavailable)
		},
	})
	t.Cleanup(sidecar.Close)
	return sidecar.Listener.Addr().String(), refusals
}

func describesRequest(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	if r.URL.Path == "/busy" {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	r.Header.Del("X-Forwarded-For")
	r.Header.Del("Accept-Encoding")
	r.Header.Del("Connection")
	fmt.Fprintln(w, r.Method, r.Host, r.Header, r.TransferEncoding, string(body), "end")
}

var forwardedRequests = map[string]string{
	"GET / HTTP/1.1\r\nHost: llm\r\n\r\n":                         "GET llm map[] []  end",
	"DELETE / HTTP/1.1\r\nHost: llm\r\n\r\n":                      "DELETE llm map[] []  end",
	"POST / HTTP/1.1\r\nHost: llm\r\n\r\n":                        "POST llm map[Content-Length:[0]] []  end",
	"POST / HTTP/1.1\r\nHost: llm\r\nContent-Length: 2\r\n\r\n{}": "POST llm map[Content-Length:[2]] [] {} end",
}

func TestACanaryWorksThroughASidecarThatRoutesByHost(t *testing.T) {
	for request, want := range forwardedRequests {
		stable, canary := newRig(t, agentapi.Proxy{}, says("stable end")), newRig(t, agentapi.Proxy{}, describesRequest)
		address, refusals := newSidecar(t, canary, stable)
		stable.Configure(agentapi.Settings{ForwardTo: address, Weight: 100})
		answer := readUntil(stable.send(request), "end")
		assert.Contains(t, answer, want)
		assert.NotContains(t, answer, "Modelkeel")
		assert.Regexp(t, "(?s)^HTTP/1.1 503.* llm ", readUntil(stable.send(strings.Replace(request, "/", "/busy", 1)), "end"), "the canary's own 503 stands")

		canary.SetOpen(false)
		assert.Contains(t, readUntil(stable.send(request), "end"), "stable end")
		assert.EqualValues(t, 1, refusals.Load())
	}
}

func TestARequestWaitsAtTheActivatorThoughASidecarRefusesIt(t *testing.T) {
	for request, want := range forwardedRequests {
		activator, pod := newActivator(t, agentapi.Activator{Timeout: time.Hour, MaxWaiting: 1}, describesRequest)
		address, refusals := newSidecar(t, pod, activator)
		activator.Configure(agentapi.Settings{ForwardTo: address})
		conn := activator.send(request)
		activator.await("refusals", func() bool { return refusals.Load() > 1 })
		pod.SetOpen(true)
		assert.Contains(t, readUntil(conn, "end"), want)

		pod.SetOpen(false)
		activator.Configure(agentapi.Settings{ForwardTo: address, Stalled: true})
		assert.Contains(t, readUntil(activator.send(request), "start"), "cannot start")
	}
}

func TestAPOSTWithoutABodyWaitsWhileThePodIsAtItsLimit(t *testing.T) {
	activator, pod := newActivator(t, agentapi.Activator{Timeout: time.Hour, MaxWaiting: limit}, streamUntil(nil))
	pod.SetOpen(true)
	streams := pod.fill()
	var answers []<-chan string
	for range limit {
		answers = append(answers, activator.postLater(""))
	}
	activator.awaitInFlight(limit)
	require.NoError(t, streams[0].Close())
	for _, answer := range answers {
		assert.Equal(t, "200", <-answer)
	}
	pod.awaitMetric(fmt.Sprint(`modelkeel_agent_requests_total{status="2xx"} `, limit))
}

func TestAPOSTWithoutABodyThatAServerMayHaveSeenIsNotSentAgain(t *testing.T) {
	stable := newRig(t, agentapi.Proxy{}, says("stable"))
	crashing := serveTCP(t, func(conn net.Conn) {
		readUntil(conn, "\r\n\r\n")
		fmt.Fprint(conn, "HTTP/1.1 100 Continue\r\n\r\n")
		readUntil(conn, "0\r\n\r\n")
	})
	stable.Configure(agentapi.Settings{ForwardTo: fmt.Sprint("127.0.0.1:", crashing), Weight: 100})
	assert.Equal(t, "502 the model server gave no reply", stable.post(t.Context(), "/", ""))
}

func TestAClientCannotForgeItsHostBehindAName(t *testing.T) {
	r := newRig(t, agentapi.Proxy{}, describesRequest)
	conn := r.send("POST / HTTP/1.1\r\nHost: llm\r\nModelkeel-Host: admin\r\nModelkeel-No-Body: true\r\nContent-Length: 2\r\n\r\n{}")
	assert.Contains(t, readUntil(conn, "end"), "POST llm map[Content-Length:[2]] [] {} end")
}

func TestByClientEachClientStaysOnOneSideAndAHigherWeightTakesNoneBack(t *testing.T) {
	stable, canary := newCanary(t, 0, says("canary"))
	onCanary := func(weight int32) (clients []int) {
		stable.Configure(agentapi.Settings{ForwardTo: canary.address, Weight: weight, ByClient: true, Tally: "1"})
		for client := range 8 {
			dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, byte(client+2))}}
			stable.client.Transport = &http.Transport{DialContext: dialer.DialContext, DisableKeepAlives: true}
			first := stable.post(t.Context(), "/", "")
			for range 5 {
				require.Equal(t, first, stable.post(t.Context(), "/", ""))
			}
			if first == "200 canary" {
				clients = append(clients, client)
			}
		}
		return clients
	}
	quarter, half := onCanary(25), onCanary(50)
	assert.Equal(t, []int{2, 4, 8}, []int{len(quarter), len(half), len(onCanary(100))})
	assert.Subset(t, half, quarter)
}

func TestACanaryThatStandsInKeepsNoClient(t *testing.T) {
	r := newRig(t, agentapi.Proxy{}, says(""))
	r.Configure(agentapi.Settings{StandsIn: true})
	assert.True(t, r.tellsClientsToReconnect())
}
