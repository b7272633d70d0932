package proxy_test

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

func newCanary(t *testing.T, weight int32, canaryServer http.HandlerFunc) (stable, canary *rig) {
	t.Helper()
	stable, canary = newRig(t, agentapi.Proxy{}, says("stable")), newRig(t, agentapi.Proxy{}, canaryServer)
	stable.Configure(agentapi.Settings{ForwardTo: canary.address, Weight: weight, Tally: "1"})
	canary.Configure(agentapi.Settings{Tally: "1"})
	return stable, canary
}

func TestTheCanaryGetsItsWeightOfEachHundredAndEachRequestCountsOnce(t *testing.T) {
	stable, canary := newCanary(t, 10, says("canary"))
	var orders []string
	for range 3 {
		var order strings.Builder
		for range 100 {
			order.WriteString(stable.post(t.Context(), "/", "!"))
			require.Equal(t, "200 stable", stable.post(t.Context(), "/health", ""))
		}
		assert.Equal(t, 10, strings.Count(order.String(), "200 canary!"))
		assert.NotContains(t, orders, order.String())
		orders = append(orders, order.String())
	}
	stable.await("the tallies", func() bool { return stable.Tally().Requests == 270 && canary.Tally().Requests == 30 })
	stable.awaitMetric(`modelkeel_agent_requests_total{status="2xx"} 270`)

	stable.Configure(agentapi.Settings{Tally: agentapi.KeepTally})
	canary.Configure(agentapi.Settings{Tally: "2"})
	assert.Equal(t, []int64{270, 0}, []int64{stable.Tally().Requests, canary.Tally().Requests})
}

func TestATallyLeavesOutTheRequestsThatBeganBeforeIt(t *testing.T) {
	end := make(chan struct{})
	r := newRig(t, agentapi.Proxy{}, streamUntil(end))
	readUntil(r.send(getStream), "first")
	r.Configure(agentapi.Settings{Tally: "1"})
	readUntil(r.send(getStream), "first")
	assert.Equal(t, agentapi.Counts{InFlight: 1, Overdue: 1}, r.Tally().Polls)
	close(end)
	r.awaitMetric(`modelkeel_agent_requests_total{status="2xx"} 2`)
	assert.Equal(t, []int64{1, 0}, []int64{r.Tally().Polls.Requests, r.Tally().Polls.InFlight})
}

func TestOneSlowSuccessHidesNoOverdueRequest(t *testing.T) {
	end := make(chan struct{})
	r := newRig(t, agentapi.Proxy{}, func(w http.ResponseWriter, r *http.Request) {
		streamUntil(map[string]chan struct{}{"slow": end}[r.URL.RawQuery])(w, r)
	})
	r.Configure(agentapi.Settings{Tally: "1"})
	readUntil(r.send("GET /stream?slow HTTP/1.1\r\nHost: llm\r\n\r\n"), "first")
	readUntil(r.send(getStream), "first")
	for range 100 {
		r.post(t.Context(), "/", "")
	}
	close(end)
	r.awaitMetric(`modelkeel_agent_requests_total{status="2xx"} 101`)
	assert.EqualValues(t, 1, r.Tally().Polls.Overdue)
}

func TestTheStablePodServesWhileTheCanaryIsAtItsLimit(t *testing.T) {
	for _, request := range []string{"GET / HTTP/1.1\r\nHost: llm\r\n\r\n", "POST / HTTP/1.1\r\nHost: llm\r\nContent-Length: 2\r\n\r\n{}"} {
		stable, canary := newCanary(t, 100, streamUntil(nil))
		canary.fill()
		assert.Regexp(t, "(?s)200 OK.*stable", readUntil(stable.send(request), "stable"))
	}
}

func TestTheStablePodServesWhatTheCanaryCannotTake(t *testing.T) {
	for name, fail := range map[string]func(canary *rig){"it is out of service": func(canary *rig) { canary.SetOpen(false) }, "its server is down": func(*rig) {}} {
		for _, body := range []string{"", " with a body"} {
			down, port := listen(t)
			require.NoError(t, down.Close())
			stable, canary := newRig(t, agentapi.Proxy{}, says("stable")), newRig(t, agentapi.Proxy{Target: port}, nil)
			stable.Configure(agentapi.Settings{ForwardTo: canary.address, Weight: 100})
			fail(canary)
			assert.Equal(t, "200 stable"+body, stable.post(t.Context(), "/", body), name)
			stable.awaitMetric("modelkeel_agent_canary_fallbacks_total 1")
		}
	}
}

func TestARequestThatTheCanarysServerHasSeenIsNotSentAgain(t *testing.T) {
	stable, canary := newCanary(t, 100, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/crash" {
			panic(http.ErrAbortHandler)
		}
		w.Header().Set("Modelkeel-Not-Sent", "true")
		w.WriteHeader(http.StatusBadRequest)
	})
	assert.Equal(t, "400", stable.post(t.Context(), "/", ""))
	assert.Equal(t, "502 the model server gave no reply", stable.post(t.Context(), "/crash", "{}"))
	stable.await("the errors", func() bool { return canary.Tally().Errors == 1 && canary.Tally().Polls.Errors == 1 })
}

// newActivator returns an activator, and the closed proxy of the pod that it waits for.
func newActivator(t *testing.T, limits agentapi.Activator, server http.HandlerFunc) (activator, pod *rig) {
	t.Helper()
	activator, pod = newRig(t, agentapi.Proxy{Activator: &limits}, nil), newRig(t, agentapi.Proxy{}, server)
	pod.SetOpen(false)
	activator.Configure(agentapi.Settings{ForwardTo: pod.address})
	return activator, pod
}

func TestARequestWaitsForAPodUnlessItsClientGivesUp(t *testing.T) {
	var served atomic.Int32
	activator, pod := newActivator(t, agentapi.Activator{Timeout: time.Hour, MaxWaiting: 2}, func(w http.ResponseWriter, r *http.Request) {
		served.Add(1)
		says("")(w, r)
	})
	assert.Equal(t, "200", activator.post(t.Context(), "/health", ""))
	assert.Zero(t, activator.Load().BusyMicroseconds, "a health check wakes nothing")

	large := strings.Repeat("x", 1<<20)
	patient := activator.postLater(large)
	activator.AwaitWaiting(t.Context())
	impatient := activator.send("POST / HTTP/1.1\r\nHost: llm\r\nContent-Length: 2\r\n\r\n{}")
	activator.awaitInFlight(2)
	refusal := readUntil(activator.send("GET / HTTP/1.1\r\nHost: llm\r\n\r\n"), "to start")
	assert.Regexp(t, `(?s)^HTTP/1.1 503.*Retry-After: 5.*too many requests are waiting`, refusal)

	require.NoError(t, impatient.Close())
	pod.SetOpen(true)
	assert.Equal(t, "200 "+large, <-patient)
	assert.Equal(t, "200 next", activator.post(t.Context(), "/", "next"))
	activator.awaitMetric(`modelkeel_agent_requests_total{status="canceled"} 1`)
	assert.EqualValues(t, 2, served.Load())
}

func TestAWaitEndsWith503AfterTheTimeoutOrOnceTheServerIsStalled(t *testing.T) {
	activator, _ := newActivator(t, agentapi.Activator{Timeout: 50 * time.Millisecond, MaxWaiting: 1}, says(""))
	assert.Equal(t, "503 the model server did not start in time", activator.post(t.Context(), "/", "{}"))

	activator, pod := newActivator(t, agentapi.Activator{Timeout: time.Hour, MaxWaiting: 1}, says(""))
	answer := activator.postLater("{}")
	activator.awaitInFlight(1)
	activator.Configure(agentapi.Settings{ForwardTo: pod.address, Stalled: true})
	assert.Equal(t, "503 the model server cannot start", <-answer)
}
