package peers

import (
	"maps"
	"slices"
	"time"

	"github.com/modelkeel/modelkeel/pkg/agent/internal/balance"
)

// reportPeriod is the least time between two reports, unless one is flushed. Quick requests that stay then cost next to no messages.
const reportPeriod = 2 * time.Millisecond

// Pending is a request that waits for the coordinator to give it a pod.
type Pending struct {
	Granted chan balance.Grant
	ask     balance.Ask
}

// asks is what the pod has to tell its coordinator, and what it waits for.
type asks struct {
	lastID  uint64
	waiting map[uint64]*Pending
	unsent  fromMember
	// scheduled is true while a timer will send unsent.
	scheduled bool
	lastSent  time.Time
}

// sent is what the present coordinator has been told.
type sent struct {
	state         balance.State
	rosterVersion int64
	questions     uint64
}

// Ask looks for the pod for a request. The caller must either receive the grant, or call [Group.Cancel].
func (g *Group) Ask(ask balance.Ask) *Pending {
	g.mu.Lock()
	g.asks.lastID++
	ask.ID = g.asks.lastID
	p := &Pending{Granted: make(chan balance.Grant, 1), ask: ask}
	g.asks.waiting[ask.ID], g.asks.unsent.Asks = p, append(g.asks.unsent.Asks, ask)
	g.mu.Unlock()
	g.Flush()
	return p
}

// Cancel withdraws a request.
func (g *Group) Cancel(p *Pending) {
	g.tell(func(m *fromMember) {
		delete(g.asks.waiting, p.ask.ID)
		m.Cancels = append(m.Cancels, p.ask.ID)
		select {
		case grant := <-p.Granted:
			m.Report.Arrived = append(m.Report.Arrived, grant.Number)
		default:
		}
	})
}

// Taken tells of a request that the pod has given to its own server without asking.
func (g *Group) Taken(ask balance.Ask) {
	ask.Taken = true
	g.tell(func(m *fromMember) { m.Asks = append(m.Asks, ask) })
}

// Arrived tells that the pod's load includes the request with this ticket, or that the request has not reached its pod.
func (g *Group) Arrived(ticket balance.Ticket) {
	g.tell(func(m *fromMember) { m.Report.Arrived = append(m.Report.Arrived, ticket.Number) })
}

// Timed tells how long a stream took to its first token.
func (g *Group) Timed(timing balance.Timing) {
	g.tell(func(m *fromMember) { m.Report.Timings = append(m.Report.Timings, timing) })
}

// Changed tells that the pod's state may have changed.
func (g *Group) Changed() { g.tell(func(*fromMember) {}) }

// tell adds to the next message, with mu locked, and has that sent soon.
func (g *Group) tell(add func(*fromMember)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	add(&g.asks.unsent)
	g.schedule()
}

func (g *Group) schedule() {
	if !g.asks.scheduled {
		g.asks.scheduled = true
		time.AfterFunc(reportPeriod-time.Since(g.asks.lastSent), func() {
			g.mu.Lock()
			g.asks.scheduled = false
			g.mu.Unlock()
			g.Flush()
		})
	}
}

// Flush sends the next message now.
func (g *Group) Flush() {
	g.sending.Lock()
	defer g.sending.Unlock()
	g.send(false)
}

// send is called with sending locked. Unless it is the link's first message, it is left out if it has no news.
func (g *Group) send(first bool) {
	g.mu.Lock()
	m := g.asks.unsent
	g.asks.unsent, g.asks.lastSent = fromMember{}, time.Now()
	g.mu.Unlock()
	m.Report.State = g.state() // This comes second, so that the load includes each request that has arrived.
	if r := g.roster.Load(); r.Version != g.sent.rosterVersion {
		m.Roster, g.sent.rosterVersion = &r.Roster, r.Version
	}
	if slices.ContainsFunc(m.Asks, func(ask balance.Ask) bool { return !ask.Taken }) {
		g.sent.questions++
		m.Question = g.sent.questions
	}
	if first || m.Report.State != g.sent.state || m.Roster != nil || len(m.Asks)+len(m.Cancels)+len(m.Report.Arrived)+len(m.Report.Timings) > 0 {
		g.sent.state = m.Report.State
		g.link.Load().send(&m)
	}
}

// use makes a link the pod's, and asks again for the requests that wait. If onlyFor is not nil, it does so only in place of that link.
func (g *Group) use(l, onlyFor *link) {
	g.sending.Lock()
	defer g.sending.Unlock()
	if onlyFor != nil && g.link.Load() != onlyFor {
		return
	}
	g.link.Swap(l).end()
	g.sent = sent{}
	g.mu.Lock()
	g.asks.unsent = fromMember{}
	for _, id := range slices.Sorted(maps.Keys(g.asks.waiting)) {
		g.asks.unsent.Asks = append(g.asks.unsent.Asks, g.asks.waiting[id].ask)
	}
	g.mu.Unlock()
	g.send(true)
}

// receive takes a message of a coordinator.
func (g *Group) receive(from *link, m *toMember) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if from != g.link.Load() {
		return
	}
	if m.Size != 0 {
		g.size.Store(int32(m.Size)) //nolint:gosec // It counts the pods of a roster.
		g.noteIsolation()
	}
	for _, grant := range m.Grants {
		if p := g.asks.waiting[grant.ID]; p != nil {
			delete(g.asks.waiting, grant.ID)
			p.Granted <- grant
		} else {
			g.asks.unsent.Report.Arrived = append(g.asks.unsent.Report.Arrived, grant.Number)
			g.schedule()
		}
	}
}
