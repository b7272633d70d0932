// Package group makes the pods of a LeaderWorkerSet's group verify as one, with no API credentials and no controller.
//
// A leader keeps asking its workers for their reports, and each worker asks its leader. No server starts until all pods have verified the same
// digests. From then on the leader serves only while those very workers answer, and have those digests. decide.go has the rules.
package group

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

const (
	// askPeriod bounds how long a leader goes on answering after a worker has been revoked.
	askPeriod = 200 * time.Millisecond
	// retryPeriod is longer, since each question to a pod that is not there yet asks DNS too.
	retryPeriod   = 500 * time.Millisecond
	agreementFile = "group.json"
)

// Options are what a [Group] is made from.
type Options struct {
	agentapi.Group
	// LeaderName is the leader's DNS name, and Index is this pod's in the group.
	LeaderName string
	Index      int
	PodUID     string
	// Port is that of every agent in the group. Dial is nil outside tests.
	Port     int32
	Dial     func(ctx context.Context, network, address string) (net.Conn, error)
	StateDir string
	Log      *slog.Logger
	// Own must not call the Group.
	Own func() Own
	// SetOpen and SetHeld are told of each change for a leader's traffic. It begins closed, and not held.
	SetOpen, SetHeld func(bool)
	// Drain returns once a leader's requests have ended, and it takes no more.
	Drain func(context.Context)
}

// Group is one pod's view of its group.
type Group struct {
	opts Options

	mu sync.Mutex
	// others are a leader's workers, or a worker's leader.
	others            []heard
	decided           decision
	draining, drained bool
}

// Start asks the other pods until ctx ends.
func Start(ctx context.Context, opts Options) *Group {
	g := &Group{opts: opts, decided: decision{verdict: waiting("the pods of the group have not heard from each other yet")}}
	if stored, err := os.ReadFile(filepath.Join(opts.StateDir, agreementFile)); err == nil && json.Unmarshal(stored, &g.decided.agreement) != nil {
		g.decided.Broken = "its agent has lost its state"
	}
	askers := g.askers()
	g.others = make([]heard, len(askers))
	for i, a := range askers {
		go g.keepAsking(ctx, i, a)
	}
	go func() { // A question may hang, and silence must count all the same.
		for tick := time.Tick(askPeriod); ctx.Err() == nil; <-tick {
			g.Reconsider(ctx)
		}
	}()
	return g
}

// askers knows the others by the names that LeaderWorkerSet gives them: the leader llm-0.llm.team has the worker llm-0-1.llm.team.
func (g *Group) askers() (askers []*asker) {
	add := func(index int, host string) {
		askers = append(askers, &asker{
			transport: &http.Transport{DialContext: g.opts.Dial}, key: g.opts.Key, group: g.opts.LeaderName, index: index,
			name: net.JoinHostPort(host, strconv.Itoa(int(g.opts.Port))),
		})
	}
	if g.opts.Index > 0 {
		add(0, g.opts.LeaderName)
		return askers
	}
	pod, domain, _ := strings.Cut(g.opts.LeaderName, ".")
	for index := 1; index < int(g.opts.Size); index++ {
		add(index, fmt.Sprintf("%s-%d.%s", pod, index, domain))
	}
	return askers
}

func (g *Group) keepAsking(ctx context.Context, i int, a *asker) {
	defer a.transport.CloseIdleConnections()
	for ctx.Err() == nil {
		asked, pause := time.Now(), askPeriod
		answer, err := a.ask(ctx)
		g.update(ctx, func() {
			if err != nil {
				g.others[i].failure, pause = err.Error(), retryPeriod
			} else {
				g.others[i] = heard{report: answer, at: asked}
			}
		})
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

// Reconsider acts at once on a change in the pod's own state. The Group may be nil.
func (g *Group) Reconsider(ctx context.Context) {
	if g != nil {
		g.update(ctx, func() {})
	}
}

// update makes a change, decides anew, and acts on that.
func (g *Group) update(ctx context.Context, change func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	change()
	self, before := g.ownReport(), g.decided
	if g.opts.Index == 0 {
		g.decided = lead(self, g.others, time.Now())
	} else {
		g.decided = follow(self, g.others[0], time.Now())
	}
	if !reflect.DeepEqual(g.decided.agreement, before.agreement) {
		g.store()
	}
	if g.decided.verdict != before.verdict {
		g.opts.Log.Info("the group's verdict has changed", "objection", g.decided.verdict.Message)
	}
	// Closing comes first, so that the bytes which were held for a revoked worker are never sent.
	if g.decided.open != before.open {
		g.opts.SetOpen(g.decided.open)
	}
	if g.decided.held != before.held {
		g.opts.SetHeld(g.decided.held)
	}
	if g.opts.Index == 0 && !g.draining && (self.Stopping || g.decided.Broken != "") {
		g.draining = true
		go func() {
			g.opts.Drain(ctx)
			g.update(ctx, func() { g.drained = true })
		}()
	}
}

// store replaces the file in one step, since the agent may be killed at any moment.
func (g *Group) store() {
	text, _ := json.Marshal(g.decided.agreement) // It has only strings.
	path := filepath.Join(g.opts.StateDir, agreementFile)
	if err := errors.Join(os.WriteFile(path+".new", text, 0o600), os.Rename(path+".new", path)); err != nil {
		g.opts.Log.Error("cannot store the group's members, so a restart of the agent would forget them", "error", err)
	}
}

func (g *Group) ownReport() report {
	return report{
		Group: g.opts.LeaderName, Index: g.opts.Index, UID: g.opts.PodUID, Own: g.opts.Own(),
		agreement: g.decided.agreement, Agreed: g.decided.mayStart, Drained: g.drained,
	}
}

func (g *Group) report() report {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.ownReport()
}

func (g *Group) decision() decision {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.decided
}

// AddTo completes the verdict on a pod's own models. The Group may be nil.
func (g *Group) AddTo(v agentapi.Verdict) agentapi.Verdict {
	if g == nil {
		return v
	}
	d := g.decision()
	v.Group, v.Ready, v.Retire = d.verdict, v.Ready && d.Workers != nil && d.verdict.Message == "", cmp.Or(v.Retire, d.retire)
	return v
}

// AwaitStart reports whether the group lets the server start before ctx ends. The Group may be nil.
func (g *Group) AwaitStart(ctx context.Context) bool {
	return g == nil || g.await(ctx, func(d decision) bool { return d.mayStart })
}

// AwaitLeader is a worker's drain. It returns once the leader has finished its requests or is gone, or after the drain timeout.
func (g *Group) AwaitLeader(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, g.opts.DrainTimeout)
	defer cancel()
	g.await(ctx, func(d decision) bool { return d.leaderIsDone })
}

func (g *Group) await(ctx context.Context, done func(decision) bool) bool {
	for tick := time.Tick(askPeriod / 4); !done(g.decision()); {
		select {
		case <-ctx.Done():
			return false
		case <-tick:
		}
	}
	return true
}
