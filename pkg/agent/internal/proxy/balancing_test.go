package proxy_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/websocket"

	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

const chat = "/v1/chat/completions"

// fleet is a server's pods. Each answers with its number at once. If the body has the word "hold", the reply ends with a token from release.
type fleet struct {
	*testing.T
	pods    []*rig
	release chan struct{}
	served  atomic.Int32
	version int64
}

func newFleet(t *testing.T, size int, config agentapi.Proxy) *fleet {
	t.Helper()
	f := &fleet{T: t, release: make(chan struct{})}
	for range size {
		f.add(config)
	}
	f.introduce(f.pods...)
	return f
}

func (f *fleet) add(config agentapi.Proxy) *rig {
	number := len(f.pods)
	f.pods = append(f.pods, newRigWithLimit(f.T, config, 100, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Upgrade") != "" {
			websocket.Handler(func(ws *websocket.Conn) { fmt.Fprint(ws, "pod ", number) }).ServeHTTP(w, r)
			return
		}
		f.served.Add(1)
		body, _ := io.ReadAll(r.Body)
		fmt.Fprint(w, "pod ", number, ".")
		if r.URL.RawQuery == "echo" {
			fmt.Fprint(w, r.Host, r.Header["X-Forwarded-For"], r.Header["Modelkeel-Ticket"], string(body))
		}
		if strings.Contains(string(body), "hold") {
			_ = http.NewResponseController(w).Flush()
			select {
			case <-f.release:
				fmt.Fprint(w, "last")
			case <-r.Context().Done():
			}
		}
	}))
	return f.pods[number]
}

func (f *fleet) roster() agentapi.Roster {
	f.version++
	roster := agentapi.Roster{Version: f.version}
	for _, pod := range f.pods {
		key, _ := pod.Membership()
		roster.Members = append(roster.Members, agentapi.Member{Key: key, Address: pod.address})
	}
	return roster
}

// introduce gives a new roster to some pods, and waits until all are linked.
func (f *fleet) introduce(to ...*rig) {
	roster := f.roster()
	for _, pod := range to {
		pod.Configure(agentapi.Settings{Roster: roster})
	}
	f.awaitLinked(f.pods...)
}

func (f *fleet) awaitLinked(pods ...*rig) {
	f.Helper()
	pods[0].await("the links", func() bool {
		return !slices.ContainsFunc(pods, func(pod *rig) bool { return pod.Peers() != len(pods) })
	})
}

func request(path, headers, body string) string {
	return fmt.Sprintf("POST %s HTTP/1.1\r\nHost: llm\r\n%sContent-Length: %d\r\n\r\n%s", path, headers, len(body), body)
}

// answeredBy returns the number of the pod whose reply begins on the connection.
func answeredBy(conn net.Conn) int {
	_, rest, _ := strings.Cut(readUntil(conn, "."), "pod ")
	number := -1
	_, _ = fmt.Sscanf(rest, "%d.", &number)
	return number
}

// busy gives a pod a request that cannot be passed on.
func (r *rig) busy() { readUntil(r.send(request("/stateful", "", "hold")), ".") }

// awaitPassing waits until the coordinator knows enough to pass a request on from a busy pod.
func (r *rig) awaitPassing(to int) {
	r.Helper()
	r.await("a request to be passed on", func() bool { return r.post(r.Context(), chat, "{}") == fmt.Sprintf("200 pod %d.", to) })
}

func (f *fleet) loads() (loads []int64) {
	for _, pod := range f.pods {
		loads = append(loads, pod.Load().InFlight)
	}
	return loads
}

func TestRequestsThatReachOnePodAreSpreadOverAll(t *testing.T) {
	f := newFleet(t, 3, agentapi.Proxy{})
	for range 12 {
		answeredBy(f.pods[2].send(request(chat, "", "hold")))
	}
	loads := f.loads()
	assert.LessOrEqual(t, slices.Max(loads)-slices.Min(loads), int64(2), loads)
	assert.EqualValues(t, 12, loads[0]+loads[1]+loads[2], "each is load in one pod")
}

func TestAPassedRequestArrivesAsItWasSentAndCountsWhereItIsAnswered(t *testing.T) {
	f := newFleet(t, 2, agentapi.Proxy{DigestHeader: true})
	f.pods[1].digests.Store(&[]string{"sha256:1"})
	for range 3 {
		f.pods[0].busy()
	}
	f.pods[0].awaitPassing(1)
	answer := readUntil(f.pods[0].send(request(chat+"?echo", "Modelkeel-Ticket: 1 1\r\n", "the end")), "end")
	assert.Contains(t, answer, "Modelkeel-Digest: sha256:1")
	assert.Contains(t, answer, "pod 1.llm[127.0.0.1] []the end")
	f.pods[1].awaitMetric(`modelkeel_agent_requests_total{status="2xx"} 2`)
	f.pods[0].awaitMetric(`modelkeel_agent_balanced_requests_total{destination="peer",reason="load"} 2`)
}

func TestABodyIsUnchangedHoweverLargeSlowOrOdd(t *testing.T) {
	f := newFleet(t, 2, agentapi.Proxy{})
	for _, size := range []int{0, 1, 16 << 10, 16<<10 + 1, 1 << 20, 1<<20 + 1, 5 << 20} {
		body := strings.Repeat("{\xff\"", size)[:size]
		assert.True(t, strings.HasSuffix(f.pods[1].post(t.Context(), chat+"?echo", body), "[]"+body), size)
	}
	slow := f.pods[1].send("POST " + chat + "?echo HTTP/1.1\r\nHost: llm\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nslow\r\n")
	f.pods[1].await("a pod to get the start of the body", func() bool { return slices.Max(f.loads()) == 1 })
	fmt.Fprint(slow, "4\r\n end\r\n0\r\n\r\n")
	assert.Contains(t, readUntil(slow, "end"), "slow end")
	assert.Contains(t, readUntil(f.pods[1].send("POST "+chat+" HTTP/1.1\r\nHost: llm\r\nTransfer-Encoding: chunked\r\n\r\nnonsense\r\n"), "\r\n"), "400")
}

func TestTheTurnsOfAConversationReachOnePodFromAnyOther(t *testing.T) {
	f := newFleet(t, 3, agentapi.Proxy{})
	system := `{"role": "system", "content": "` + strings.Repeat("Be brief. ", 100) + `"}`
	histories, homes := make([]string, 9), map[int]int{}
	for turn := range 4 {
		for c := range histories {
			histories[c] += fmt.Sprintf(`, {"role": "user", "content": "%d %s"}`, c, strings.Repeat("and? ", 60))
			pod := answeredBy(f.pods[(c+turn)%3].send(request(chat, "", `{"messages": [`+system+histories[c]+`], "model": "llm"}`)))
			if turn > 0 {
				assert.Equal(t, homes[c], pod, "turn %d of conversation %d", turn, c)
			}
			homes[c] = pod
		}
	}
	assert.NotEqual(t, homes[7], homes[8], "a shared system prompt does not keep all on one pod")
}

func TestOnlyWhatNeedsNoStateIsPassedOn(t *testing.T) {
	auto, least := newFleet(t, 2, agentapi.Proxy{}), newFleet(t, 2, agentapi.Proxy{Balancing: agentapi.BalancingLeastRequests})
	for range 3 {
		auto.pods[0].busy()
	}
	auto.pods[0].awaitPassing(1)
	for text, want := range map[string]int{
		request("/api/generate", "", "{}"):                                              1,
		request("/v1/responses", "", `{"store": false, "previous_response_id": null}`):  1,
		request(chat, "Content-Encoding: gzip\r\n", "\x1f\x8b"):                         1,
		request("/v1/responses", "", `{"store": false, "previous_response_id": "r-1"}`): 0,
		request("/v1/responses", "", `{"input": "it is stored"}`):                       0,
		request("/v1/responses", "", `{"store": false, "input": "cut off`):              0,
		request("/completion", "", `{"id_slot": 0}`):                                    0,
		request("/v2/models/llm/infer", "", "{}"):                                       0,
		"GET " + chat + " HTTP/1.1\r\nHost: llm\r\n\r\n":                                0,
	} {
		assert.Equal(t, want, answeredBy(auto.pods[0].send(text)), text)
	}

	require.Equal(t, 0, answeredBy(least.pods[0].send(request("/any", "", "hold"))))
	least.pods[0].await("a GET to be passed on", func() bool { return answeredBy(least.pods[0].send("GET /any HTTP/1.1\r\nHost: llm\r\n\r\n")) == 1 })
	least.pods[0].await("a WebSocket to be passed on", func() bool {
		ws, err := websocket.Dial("ws://"+least.pods[0].address, "", "http://llm")
		require.NoError(t, err)
		defer ws.Close()
		return readUntil(ws, "pod ") == "pod 1"
	})
}

func TestASessionStaysOnOnePodAndMovesOnlyIfThatFails(t *testing.T) {
	f := newFleet(t, 3, agentapi.Proxy{AffinityHeader: "X-Session"})
	ownerOf := func(session int, through ...*rig) int {
		var owners []int
		for _, pod := range through {
			conn := pod.send(request("/any", fmt.Sprintf("x-session: %d\r\n", session), "{}"))
			owners = append(owners, answeredBy(conn))
			require.NoError(t, conn.Close())
		}
		require.Len(t, slices.Compact(owners), 1, session)
		return owners[0]
	}
	var owners []int
	for session := range 60 {
		owners = append(owners, ownerOf(session, f.pods...))
	}
	assert.Subset(t, owners, []int{0, 1, 2})
	f.pods[2].SetOpen(false)
	for session, owner := range owners {
		now := ownerOf(session, f.pods[:2]...)
		assert.True(t, now == owner || owner == 2 && now >= 0, "session %d went from %d to %d", session, owner, now)
	}
}

func TestWaitingRequestsAreLoadAndGoToThePodsThatJoin(t *testing.T) {
	config := agentapi.Proxy{MaxConcurrency: 2}
	f := newFleet(t, 1, config)
	var conns []net.Conn
	for range 9 {
		conns = append(conns, f.pods[0].send(request(chat, "", "hold")))
	}
	f.pods[0].awaitInFlight(9)
	f.pods[0].awaitMetric("modelkeel_agent_waiting_requests 7")
	assert.EqualValues(t, 2, f.served.Load())

	f.introduce(f.pods[0], f.add(config), f.add(config))
	f.pods[0].await("the spread", func() bool { return slices.Equal(f.loads(), []int64{5, 2, 2}) && f.served.Load() == 6 })
	for range conns {
		f.release <- struct{}{}
	}
	for _, conn := range conns {
		assert.Contains(t, readUntil(conn, "last"), "last")
	}
	assert.EqualValues(t, 9, f.served.Load())
}

func TestTheLimitHoldsForRequestsThatStayAndAClientThatLeavesTakesNoRoom(t *testing.T) {
	for _, mode := range []string{"", agentapi.BalancingOff} {
		f := &fleet{T: t, release: make(chan struct{})}
		pod := f.add(agentapi.Proxy{MaxConcurrency: 1, Balancing: mode})
		pod.busy()
		impatient := []net.Conn{pod.send(request("/stateful", "", "{}")), pod.send(request(chat, "", "{}"))}
		pod.awaitMetric("modelkeel_agent_waiting_requests 2")
		assert.Equal(t, "200 pod 0.", pod.post(t.Context(), "/health", ""))
		for _, conn := range impatient {
			require.NoError(t, conn.Close())
		}
		pod.awaitInFlight(1)
		patient := pod.send(request(chat, "", "{}"))
		f.release <- struct{}{}
		assert.Equal(t, 0, answeredBy(patient))
		assert.EqualValues(t, 3, f.served.Load())
	}
}

func TestARosterSpreadsAndThePodsOutliveTheirCoordinator(t *testing.T) {
	f := newFleet(t, 3, agentapi.Proxy{})
	f.introduce(f.pods[1], f.add(agentapi.Proxy{}))
	f.pods[0].Close(0)
	f.awaitLinked(f.pods[1:]...)
	f.pods[1].SetOpen(false)
	f.pods[2].busy()
	f.pods[2].awaitPassing(3)
	f.pods[1].SetOpen(true)
	f.pods[3].busy()
	f.pods[2].awaitPassing(1)

	f.pods[2].Configure(agentapi.Settings{})
	f.awaitLinked(f.pods[2])
	f.awaitLinked(f.pods[1], f.pods[3])
}

func TestAListenerAtADeadPeersAddressGetsNoByteOfARequest(t *testing.T) {
	f := newFleet(t, 3, agentapi.Proxy{AffinityHeader: "X-Session"})
	f.pods[0].Close(0)
	stranger, err := new(net.ListenConfig).Listen(t.Context(), "tcp", f.pods[0].address)
	require.NoError(t, err)
	defer stranger.Close()
	// It is another tenant's proxy, which would take any peer.
	other := newFleet(t, 1, agentapi.Proxy{})
	roster := f.roster()
	roster.Members[0].Key, _ = other.pods[0].Membership()
	other.pods[0].Configure(agentapi.Settings{Roster: roster})
	heard := make(chan string, 1000)
	go func() {
		for conn, err := stranger.Accept(); err == nil; conn, err = stranger.Accept() {
			var text strings.Builder
			behind, _ := new(net.Dialer).DialContext(context.Background(), "tcp", other.pods[0].address)
			go func() { _, _ = io.Copy(conn, behind) }()
			_, _ = io.Copy(io.MultiWriter(&text, behind), conn)
			_, _ = conn.Close(), behind.Close()
			heard <- text.String()
		}
	}()
	f.awaitLinked(f.pods[1:]...)
	for session := range 60 {
		assert.Contains(t, []int{1, 2}, answeredBy(f.pods[1].send(request(chat, fmt.Sprintf("X-Session: %d\r\n", session), "secret"))))
	}
	for text := ""; !strings.Contains(text, "requests"); {
		text = <-heard
		assert.Less(t, len(text), 600, "a greeting, the start of a handshake and its refusal")
		assert.NotContains(t, text, "secret")
	}
	assert.Zero(t, other.served.Load())
}

func TestAStrangerCannotJoinOrPassRequestsOn(t *testing.T) {
	f := newFleet(t, 2, agentapi.Proxy{})
	roster := f.roster()
	stranger := f.add(agentapi.Proxy{})
	stranger.Configure(agentapi.Settings{Roster: f.roster()})
	assert.Never(t, func() bool { return stranger.Peers() > 1 }, 300*time.Millisecond, 5*time.Millisecond)
	f.pods[0].Configure(agentapi.Settings{Roster: roster})
	assert.Equal(t, 2, f.pods[0].Peers())
	assert.Equal(t, 2, answeredBy(stranger.send(request(chat, "", "{}"))), "it serves its own requests")
}

func TestARequestThatAPeerCannotTakeIsServedOnceElsewhere(t *testing.T) {
	for name, fail := range map[string]func(*rig){
		"revoked": func(r *rig) { r.SetOpen(false) }, "held": func(r *rig) { r.hold.Set(true) }, "not ready": func(r *rig) { r.SetProbeFails(true) },
		"draining": func(r *rig) {
			r.drain(r.Context(), false)
			r.await("the drain", r.tellsClientsToReconnect)
		},
		"gone": func(r *rig) { r.Close(0) },
	} {
		for failing := range 2 { // The coordinator, or a member.
			t.Run(fmt.Sprint(name, failing), func(t *testing.T) {
				t.Parallel()
				f := newFleet(t, 2, agentapi.Proxy{CutConnections: true, DrainTimeout: time.Hour})
				entry := f.pods[1-failing]
				entry.busy()
				entry.awaitPassing(failing)
				f.pods[failing].awaitInFlight(0)
				fail(f.pods[failing])
				before := f.served.Load()
				for _, body := range []string{"{}", "", "{}"} {
					assert.Equal(t, fmt.Sprintf("200 pod %d.", 1-failing), entry.post(t.Context(), chat, body))
				}
				assert.Equal(t, before+3, f.served.Load())
			})
		}
	}
}

func TestAPodThatFailsQuicklyDoesNotDrawAllRequests(t *testing.T) {
	f := newFleet(t, 1, agentapi.Proxy{})
	f.pods = append(f.pods, newRig(t, agentapi.Proxy{}, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) }))
	f.introduce(f.pods...)
	f.pods[0].busy()
	f.pods[0].await("three failures", func() bool {
		f.pods[0].post(t.Context(), chat, "{}")
		return f.pods[1].Recent().WithBody.Failed >= 3
	})
	f.pods[0].awaitPassing(0)
	var failures int
	for range 100 {
		if f.pods[0].post(t.Context(), chat, "{}") == "500" {
			failures++
		}
	}
	assert.Less(t, failures, 10)
}

func TestARevokedPodCutsOnlyItsOwnRepliesAndDrainsTheOthers(t *testing.T) {
	for _, http2 := range []bool{false, true} {
		f := newFleet(t, 2, agentapi.Proxy{CutConnections: true, DrainTimeout: time.Hour})
		pod, protocols := f.pods[0], new(http.Protocols)
		protocols.SetUnencryptedHTTP2(http2)
		protocols.SetHTTP1(!http2)
		client := &http.Client{Transport: &http.Transport{Protocols: protocols}, Timeout: patience}
		begin := func(path, want string) <-chan string {
			request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+pod.address+path, strings.NewReader("hold"))
			response, err := client.Do(request) //nolint:bodyclose // The goroutine closes it.
			require.NoError(t, err)
			start, rest := make([]byte, len(want)), make(chan string, 1)
			_, _ = io.ReadFull(response.Body, start)
			require.Equal(t, want, string(start))
			go func() {
				defer response.Body.Close()
				text, err := io.ReadAll(response.Body)
				rest <- fmt.Sprint(string(text), " ", err == nil)
			}()
			return rest
		}
		own := []<-chan string{begin("/stateful", "pod 0."), begin("/stateful", "pod 0.")}
		pod.awaitPassing(1)
		passed := begin(chat, "pod 1.")

		pod.hold.Set(true)
		pod.SetOpen(false)
		for _, rest := range own {
			assert.Equal(t, " false", <-rest)
		}
		pod.awaitInFlight(0)
		<-pod.drain(t.Context(), true)
		assert.True(t, pod.PassesOn())
		var closing sync.WaitGroup
		closing.Go(func() { pod.Close(0) })
		assert.Never(t, func() bool { return len(passed) > 0 }, 200*time.Millisecond, 5*time.Millisecond)
		f.release <- struct{}{}
		assert.Equal(t, "last true", <-passed)
		closing.Wait()
	}
}

func TestAfterAScaleUpAnOlderConnectionWhoseRequestsStayIsToldToReconnect(t *testing.T) {
	f := newFleet(t, 1, agentapi.Proxy{})
	stays, balanced := request("/stateful", "", "{}"), request(chat, "", "{}")
	conn := f.pods[0].send(stays)
	assert.NotContains(t, readUntil(conn, "."), "Connection: close")
	f.introduce(f.pods[0], f.add(agentapi.Proxy{}))
	fmt.Fprint(conn, balanced)
	assert.NotContains(t, readUntil(conn, "."), "Connection: close")
	fmt.Fprint(conn, stays)
	assert.Contains(t, readUntil(conn, "."), "Connection: close")
	conn = f.pods[0].send(stays)
	assert.NotContains(t, readUntil(conn, "."), "Connection: close")

	flapping := f.roster()
	flapping.Members[1].Unready = true
	f.pods[0].Configure(agentapi.Settings{Roster: flapping})
	f.introduce(f.pods[0])
	fmt.Fprint(conn, stays)
	assert.NotContains(t, readUntil(conn, "."), "Connection: close", "a pod that is ready again is no scale-up")
}

func TestAPassedRequestIsNotOfferedToTheCanaryAgainAndASessionStaysOnOneSide(t *testing.T) {
	f := newFleet(t, 2, agentapi.Proxy{AffinityHeader: "X-Session"})
	canary, roster := newRig(t, agentapi.Proxy{}, says("pod 9.")), f.roster()
	for _, pod := range f.pods {
		pod.Configure(agentapi.Settings{Roster: roster, ForwardTo: canary.address, Weight: 50})
	}
	seen := map[int]bool{}
	for session := range 60 {
		text := request("/", fmt.Sprintf("X-Session: %d\r\nConnection: close\r\n", session), "")
		owner := answeredBy(f.pods[0].send(text))
		assert.Equal(t, owner, answeredBy(f.pods[1].send(text)))
		seen[owner] = true
	}
	assert.Equal(t, map[int]bool{0: true, 1: true, 9: true}, seen)

	f.pods[0].Configure(agentapi.Settings{Roster: roster})
	f.pods[1].Configure(agentapi.Settings{Roster: roster, ForwardTo: canary.address, Weight: 100})
	f.pods[0].busy()
	f.pods[0].awaitPassing(1)
}

// sessionOn returns a request with a session that the pod owns.
func (f *fleet) sessionOn(pod int, body string) string {
	for session := 0; ; session++ {
		header := fmt.Sprintf("X-Session: %d\r\n", session)
		if answeredBy(f.pods[0].send(request("/", header, "{}"))) == pod {
			return request("/", header, body)
		}
	}
}

func TestARequestThatWasTakenBackFromAHeldPeerNeverReachesItsServer(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 2, agentapi.Proxy{CutConnections: true, AffinityHeader: "X-Session"})
	text := f.sessionOn(1, "{}")
	before := f.served.Load()
	f.pods[1].hold.Set(true)
	assert.Equal(t, 0, answeredBy(f.pods[0].send(text)))
	f.pods[1].hold.Set(false)
	assert.Never(t, func() bool { return f.served.Load() > before+1 }, 300*time.Millisecond, 5*time.Millisecond)
}

func TestTheRequestsThatWaitInARevokedPodGoToAnother(t *testing.T) {
	t.Parallel()
	for revoked := range 2 { // The coordinator, or a member.
		f := newFleet(t, 2, agentapi.Proxy{CutConnections: true, MaxConcurrency: 1, AffinityHeader: "X-Session"})
		session := f.sessionOn(revoked, "{}")
		f.pods[0].busy()
		f.pods[1].busy()
		waiting := []net.Conn{f.pods[revoked].send(request(chat, "", "{}")), f.pods[1-revoked].send(session)}
		f.pods[revoked].await("both to wait", func() bool { return f.loads()[0]+f.loads()[1] == 4 && f.loads()[revoked] >= 2 })
		loads := f.loads()
		assert.Never(t, func() bool { return f.loads()[revoked] < loads[revoked] }, 1200*time.Millisecond, 5*time.Millisecond, "a peer that queues a request keeps it")
		answered := f.pods[revoked].Recent().WithBody.Requests
		f.pods[revoked].SetOpen(false)
		f.pods[1-revoked].await("the session to move", func() bool { return f.pods[1-revoked].Load().InFlight >= 2 })
		f.pods[revoked].await("its own reply to be cut", func() bool { return f.pods[revoked].Recent().WithBody.Requests == answered+1 })
		close(f.release)
		for _, conn := range waiting {
			assert.Equal(t, 1-revoked, answeredBy(conn))
		}
	}
}

func TestRequestsThatMustStayDoNotStarveTheOthers(t *testing.T) {
	f := newFleet(t, 1, agentapi.Proxy{MaxConcurrency: 1})
	pod := f.pods[0]
	for range 3 {
		pod.send(request("/stateful", "", "hold"))
	}
	pod.awaitInFlight(3)
	answer := make(chan string, 1)
	go func() { answer <- pod.post(t.Context(), chat, "{}") }()
	for range 50 {
		select {
		case got := <-answer:
			assert.Equal(t, "200 pod 0.", got)
			return
		case f.release <- struct{}{}:
			pod.send(request("/stateful", "", "hold"))
			pod.await("a queue", func() bool { return pod.Load().InFlight >= 3 })
		}
	}
	t.Error("it was overtaken by 50 requests")
}

func TestARevokedPodClosesAnIdleConnectionWhoseLastRequestWasPassedOn(t *testing.T) {
	f := newFleet(t, 2, agentapi.Proxy{CutConnections: true, AffinityHeader: "X-Session"})
	conn := f.pods[0].send(f.sessionOn(1, "{}"))
	require.Equal(t, 1, answeredBy(conn))
	f.pods[0].await("the connection to be closed", func() bool {
		f.pods[0].SetOpen(false)
		return f.pods[0].Connections() == 0
	})
	rest, err := io.ReadAll(conn)
	assert.NoError(t, err)
	assert.Empty(t, rest)
}
