// Package peers joins the proxies of one server's pods, so that each can pass a request to the pod that will answer it soonest.
//
// One of the pods is the coordinator. The others keep a link to it, on which they report their load and ask where a request is to go.
// So one scheduler has the whole picture, and a request costs the same few messages among any number of pods. Only hashes of
// a prompt go to the coordinator. The request itself goes straight to the chosen pod.
//
// The controller only lists the pods and their keys, in a roster. While it is down, the pods go on with the last one.
package peers

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelkeel/modelkeel/pkg/agent/internal/balance"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

// isolationDelay is how long a pod must have failed to reach its peers before it says so.
const isolationDelay = 10 * time.Second

// Group is one pod's part among its peers. Without a roster, the pod is a group of one.
type Group struct {
	identity    identity
	state       func() balance.State
	coordinator *coordinator
	stop        context.CancelFunc

	roster atomic.Pointer[roster]
	link   atomic.Pointer[link]
	// open is true while peers can connect to this pod.
	open atomic.Bool
	// size is how many pods are linked to this pod's coordinator.
	size atomic.Int32
	// changed tells the election to look again.
	changed chan struct{}

	// sending keeps the messages in order. It is locked before the coordinator, and that before mu.
	sending sync.Mutex
	sent    sent

	mu sync.Mutex
	// listed is true while the pod's own settings have a roster. Only then does it take one from a peer.
	listed bool
	// grewAt is when the roster last gained a ready pod. isolatedSince is zero unless the pod is ready, and is linked to none of the others.
	grewAt, isolatedSince time.Time
	asks                  asks
}

// New returns a group of one. state returns the pod's load, and must not block.
func New(stateDir string, state func() balance.State) (*Group, error) {
	id, err := loadIdentity(stateDir)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	g := &Group{identity: id, state: state, stop: stop, changed: make(chan struct{}, 1), asks: asks{waiting: map[uint64]*Pending{}}}
	g.roster.Store(newRoster(agentapi.Roster{}))
	g.coordinator = newCoordinator(g)
	g.link.Store(g.linkToSelf())
	g.size.Store(1)
	g.send(true)
	go g.keepLinked(ctx)
	return g, nil
}

// Close leaves the group.
func (g *Group) Close() {
	g.stop()
	g.SetRoster(agentapi.Roster{})
	g.useSelf()
}

// Key is what the pod's peers know it by.
func (g *Group) Key() string { return g.identity.key }

// Size returns how many pods balance their requests together, with this one.
func (g *Group) Size() int { return int(g.size.Load()) }

// HasPeers reports whether the roster lists other pods, linked or not.
func (g *Group) HasPeers() bool { return len(g.roster.Load().Members) > 1 }

// SetOpen says whether peers can connect to this pod.
func (g *Group) SetOpen(open bool) {
	if g.open.Swap(open) != open {
		g.coordinator.refresh()
		g.signalChange()
		g.Changed()
	}
}

// SetRoster takes the roster in the pod's settings. A peer may have brought a newer one. An empty one ends the group.
func (g *Group) SetRoster(listed agentapi.Roster) {
	g.mu.Lock()
	g.listed = len(listed.Members) > 0
	g.mu.Unlock()
	g.adopt(listed)
}

func (g *Group) adopt(listed agentapi.Roster) {
	g.mu.Lock()
	before := g.roster.Load()
	isNews := g.listed && listed.Version > before.Version || !g.listed && len(listed.Members) == 0 && len(before.Members) > 0
	if isNews {
		after := newRoster(listed)
		if after.followUp(before) {
			g.grewAt = time.Now()
		}
		g.roster.Store(after)
		g.noteIsolation()
	}
	g.mu.Unlock()
	if isNews {
		g.coordinator.refresh()
		g.signalChange()
		g.Changed()
	}
}

// GrewAt returns when the server last gained a ready pod, or the zero time.
func (g *Group) GrewAt() time.Time {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.grewAt
}

// noteIsolation is called with mu locked.
func (g *Group) noteIsolation() {
	if len(g.roster.Load().ready) < 2 || g.Size() > 1 {
		g.isolatedSince = time.Time{}
	} else if g.isolatedSince.IsZero() {
		g.isolatedSince = time.Now()
	}
}

// IsIsolated reports whether the pod has had peers for a while, and has been linked to none of them.
func (g *Group) IsIsolated() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return !g.isolatedSince.IsZero() && time.Since(g.isolatedSince) >= isolationDelay
}
