package group

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	_ "github.com/modelkeel/modelkeel/internal/test/property"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

const (
	leaderName = "llm-0.llm.team"
	workerName = "llm-0-1.llm.team"
	patience   = 20 * time.Second
)

// network is the group's DNS. Its agents listen on loopback.
type network struct {
	*testing.T
	addresses sync.Map
}

func (n *network) dial(ctx context.Context, _, address string) (net.Conn, error) {
	host, _, _ := net.SplitHostPort(address)
	if known, ok := n.addresses.Load(host); ok {
		address = known.(string)
	} else if host != "127.0.0.1" {
		return nil, &net.DNSError{IsNotFound: true}
	}
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}

func (n *network) serve(name string, handler http.Handler) *httptest.Server {
	server := httptest.NewServer(handler)
	n.Cleanup(server.Close)
	n.addresses.Store(name, server.Listener.Addr().String())
	return server
}

type pod struct {
	*Group
	own        atomic.Pointer[Own]
	open, held atomic.Bool
	// requestsEnd ends the leader's drain.
	requestsEnd chan struct{}
	stop        func()
}

func verified(digest string) *Own {
	return &Own{Ready: true, MayStart: true, Digests: []string{digest}}
}

func (n *network) start(name, uid string, own *Own, change ...func(*Options)) *pod {
	p := &pod{requestsEnd: make(chan struct{})}
	p.own.Store(own)
	opts := Options{
		Group: agentapi.Group{Size: 2, Key: "key", DrainTimeout: time.Hour}, LeaderName: leaderName, Index: strings.Count(name, "-") - 1, PodUID: uid,
		Dial: n.dial, StateDir: n.TempDir(), Log: slog.New(slog.DiscardHandler), Own: func() Own { return *p.own.Load() }, SetOpen: p.open.Store, SetHeld: p.held.Store,
		Drain: func(ctx context.Context) {
			select {
			case <-p.requestsEnd:
			case <-ctx.Done():
			}
		},
	}
	for _, c := range change {
		c(&opts)
	}
	ctx, cancel := context.WithCancel(n.Context())
	p.Group = Start(ctx, opts)
	server := n.serve(name, p.Group)
	p.stop = func() {
		cancel()
		server.Close()
	}
	return p
}

func (n *network) await(what string, done func() bool) {
	n.Helper()
	require.Eventually(n, done, patience, 10*time.Millisecond, what)
}

func (n *network) awaitMessage(p *pod, part string) {
	n.Helper()
	require.EventuallyWithT(n, func(c *assert.CollectT) { assert.Contains(c, p.decision().verdict.Message, part) }, patience, 10*time.Millisecond)
}

func newNetwork(t *testing.T) *network {
	t.Helper()
	t.Parallel()
	return &network{T: t}
}

func (n *network) serving() (leader, worker *pod) {
	leader, worker = n.start(leaderName, "leader", verified("a")), n.start(workerName, "worker", verified("a"))
	require.True(n, leader.AwaitStart(n.Context()) && worker.AwaitStart(n.Context()))
	require.True(n, leader.open.Load())
	return leader, worker
}

func TestNoServerStartsUntilAllHaveTheSameDigests(t *testing.T) {
	n := newNetwork(t)
	leader := n.start(leaderName, "leader", verified("a"))
	n.awaitMessage(leader, "waits for worker 1: it is not running yet")
	worker := n.start(workerName, "worker", &Own{Digests: []string{""}})
	n.awaitMessage(leader, "whose models have not verified")
	worker.own.Store(verified("b"))
	n.awaitMessage(leader, "worker 1 has b as spec.models[0], and its leader has a")
	assert.True(t, leader.decision().verdict.Failed)
	assert.False(t, leader.decision().mayStart || worker.decision().mayStart || leader.open.Load() || worker.AddTo(agentapi.Verdict{Ready: true}).Ready)

	worker.own.Store(verified("a"))
	n.await("both to start", func() bool { return leader.decision().mayStart && worker.decision().mayStart })
	assert.Equal(t, agentapi.Verdict{Ready: true}, leader.AddTo(agentapi.Verdict{Ready: true}))
}

func TestOnlyAGroupsOwnPodsCanVouchForIt(t *testing.T) {
	for name, change := range map[string]func(*Options){
		"another tenant's pod": func(o *Options) { o.Key = "guessed" },
		"another group's":      func(o *Options) { o.LeaderName = "llm-1.llm.team" },
		"another worker":       func(o *Options) { o.Index = 2 },
	} {
		t.Run(name, func(t *testing.T) {
			n := newNetwork(t)
			leader := n.start(leaderName, "leader", verified("a"))
			n.start(workerName, "stranger", verified("a"), change)
			n.awaitMessage(leader, errStranger.Error())
			assert.False(t, leader.decision().mayStart)
		})
	}
}

func TestARecordedAnswerIsNotBelieved(t *testing.T) {
	n := newNetwork(t)
	_, worker := n.serving()
	recorded := httptest.NewRecorder()
	worker.ServeHTTP(recorded, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/?earlier", nil))
	replay := n.serve("replay", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set(macHeader, recorded.Header().Get(macHeader))
		_, _ = w.Write(recorded.Body.Bytes())
	}))
	_, err := (&asker{transport: &http.Transport{}, key: "key", group: leaderName, index: 1}).askAt(t.Context(), replay.Listener.Addr().String())
	assert.ErrorIs(t, err, errStranger)
}

func TestTheNextLeaderDoesNotGetTheLastOnesWorker(t *testing.T) {
	n := newNetwork(t)
	old, worker := n.serving()
	old.stop()
	next := n.start(leaderName, "next", verified("a"))
	n.awaitMessage(next, "has not reached its leader")
	worker.AwaitLeader(t.Context())
	assert.False(t, next.decision().mayStart)
}

func TestALeaderFollowsItsWorkersHoldAndRevocation(t *testing.T) {
	n := newNetwork(t)
	leader, worker := n.serving()
	n.addresses.Clear() // A running group needs no DNS.
	worker.own.Store(&Own{Ready: true, Digests: []string{"a"}, Held: true})
	n.await("the hold", leader.held.Load)
	assert.True(t, leader.open.Load())
	worker.own.Store(&Own{Digests: []string{""}})
	n.await("the leader to close", func() bool { return !leader.open.Load() && !leader.held.Load() })
	worker.own.Store(verified("a"))
	n.await("the leader to open", leader.open.Load)

	worker.own.Store(&Own{Spoiled: true, Digests: []string{""}})
	n.awaitMessage(leader, "worker 1 has been revoked")
	assert.Equal(t, agentapi.GroupVerdict{Message: "worker 1 has been revoked for changed files", Broken: true, Revoked: true}, leader.decision().verdict)
	assert.False(t, leader.open.Load())
}

func TestALeaderThatHasHashedAnotherModelIsClosedBeforeItsHoldEnds(t *testing.T) {
	n := newNetwork(t)
	leader, _ := n.serving()
	leader.own.Store(&Own{Ready: true, Digests: []string{"a"}, Held: true})
	leader.Reconsider(t.Context())
	assert.True(t, leader.open.Load())
	leader.own.Store(verified("b"))
	leader.Reconsider(t.Context())
	assert.False(t, leader.open.Load())
}

func TestARestartedLeaderStillRefusesAReplacedWorker(t *testing.T) {
	n := newNetwork(t)
	leader, worker := n.serving()
	leader.stop()
	worker.stop()
	n.start(workerName, "another", verified("a"))
	restarted := n.start(leaderName, "leader", verified("a"), func(o *Options) { o.StateDir = leader.opts.StateDir })
	n.awaitMessage(restarted, "worker 1 has been replaced")
	assert.False(t, restarted.open.Load())
}

func TestAStoppingWorkerWaitsForItsLeadersDrain(t *testing.T) {
	n := newNetwork(t)
	leader, worker := n.serving()
	worker.own.Store(&Own{Ready: true, MayStart: true, Digests: []string{"a"}, Stopping: true})
	n.awaitMessage(leader, "worker 1 is stopping")
	assert.True(t, leader.open.Load() && leader.decision().verdict.Draining)
	assert.False(t, leader.AddTo(agentapi.Verdict{Ready: true}).Ready || worker.decision().leaderIsDone)
	close(leader.requestsEnd)
	n.await("the worker to be let go", func() bool { return worker.decision().leaderIsDone })
}

func TestASilentWorkerTakesItsLeaderOutUntilItAnswersAgain(t *testing.T) {
	now := time.Now()
	self := report{UID: "leader", Own: *verified("a"), agreement: agreement{Workers: []string{"worker"}}}
	worker := heard{report: report{UID: "worker", Own: *verified("a"), agreement: agreement{Leader: "leader"}}, at: now, failure: "refused"}
	assert.True(t, lead(self, []heard{worker}, now.Add(silenceLimit)).open)
	late := lead(self, []heard{worker}, now.Add(silenceLimit+time.Millisecond))
	assert.False(t, late.open)
	assert.Equal(t, agentapi.GroupVerdict{Message: "worker 1 does not answer its leader: refused", Failed: true, Silent: true}, late.verdict)
	assert.Empty(t, late.Broken)
}

func TestALeaderIsOpenOnlyWhileEachOfItsWorkersVouches(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		now, pick := time.Now(), func(label string, from ...string) string { return rapid.SampledFrom(from).Draw(t, label) }
		rarely := func(label string) bool { return rapid.IntRange(0, 5).Draw(t, label) == 5 }
		self, workers := report{UID: "leader", Own: *verified("a")}, make([]heard, 2)
		for range 8 {
			for i := range workers {
				own := Own{Ready: !rarely("revoked"), Held: rarely("held"), Stopping: rarely("stopping"), Digests: []string{pick("digest", "a", "a", "a", "b")}}
				own.MayStart = own.Ready
				workers[i] = heard{report: report{UID: pick("uid", "w", "w", "w", "x"), Own: own, agreement: agreement{Leader: "leader"}}, at: now}
				if rarely("silent") {
					workers[i].at = now.Add(-time.Minute)
				}
			}
			d := lead(self, workers, now)
			for i, w := range workers {
				vouches := w.Ready && !w.isSilent(now) && (w.Digests[0] == "a" || w.Held && d.held)
				require.True(t, !d.open || vouches && d.Workers[i] == w.UID)
				require.True(t, !d.mayStart || vouches && !w.Held && !w.Stopping)
			}
			require.True(t, self.Workers == nil || slices.Equal(self.Workers, d.Workers))
			require.True(t, self.Broken == "" || d.Broken == self.Broken && !d.mayStart)
			self.agreement = d.agreement
		}
	})
}
